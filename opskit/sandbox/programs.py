"""etcd, the Kubernetes servers and Prometheus: from PATH, or else fetched once from conda-forge."""

import asyncio
import shutil
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs

from opskit.errors import SandboxError

NAMES = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_PACKAGES = ("kubernetes-server 1.34.*", "etcd")
NEEDS_EXTRA = "The sandbox needs the `sandbox` extra. Install opskit with it."


def find_programs() -> dict[str, str]:
    return _find(NAMES, "kubernetes-1.34", _PACKAGES)


def find_prometheus() -> str:
    return _find(("prometheus",), "prometheus", ("prometheus >=2.34",))["prometheus"]


def _find(names: Sequence[str], folder: str, packages: Sequence[str]) -> dict[str, str]:
    prefix = platformdirs.user_cache_path("opskit") / folder
    found = {name: shutil.which(name) or str(prefix / "bin" / name) for name in names}
    if not all(Path(program).is_file() for program in found.values()):
        _fetch(prefix, names, packages)
    return found


def _fetch(prefix: Path, names: Sequence[str], packages: Sequence[str]) -> None:
    try:
        import rattler
    except ImportError:
        raise SandboxError(NEEDS_EXTRA) from None

    async def install(target: Path) -> None:
        virtual = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=virtual)
        await rattler.install(records, target, show_progress=True)

    print(f"Fetching {', '.join(names)} from conda-forge into {prefix}", file=sys.stderr)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that a cut or concurrent download never leaves half an install.
        with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
            with ThreadPoolExecutor(1) as pool:  # A notebook's own thread has a loop running.
                pool.submit(asyncio.run, install(Path(scratch, "new"))).result()
            if not all((prefix / "bin" / name).is_file() for name in names):
                shutil.rmtree(prefix, ignore_errors=True)
                Path(scratch, "new").rename(prefix)
    except Exception as error:  # rattler's errors share no base class.
        if not all((prefix / "bin" / name).is_file() for name in names):
            raise SandboxError(
                f"Could not fetch the sandbox's programs ({error}). Check the network, or put "
                f"{', '.join(names)} on PATH."
            ) from None
