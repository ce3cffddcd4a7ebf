"""etcd and the Kubernetes servers: from PATH, or else fetched once from conda-forge."""

import asyncio
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import platformdirs

from opskit.errors import SandboxError

NAMES = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_PACKAGES = ("kubernetes-server 1.34.*", "etcd")
NEEDS_EXTRA = "The sandbox needs the `sandbox` extra. Install opskit with it."


def find_programs() -> dict[str, str]:
    prefix = platformdirs.user_cache_path("opskit") / "kubernetes-1.34"
    found = {name: shutil.which(name) or str(prefix / "bin" / name) for name in NAMES}
    if not all(Path(program).is_file() for program in found.values()):
        _fetch(prefix)
    return found


def _fetch(prefix: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise SandboxError(NEEDS_EXTRA) from None

    async def install(target: Path) -> None:
        virtual = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], _PACKAGES, virtual_packages=virtual)
        await rattler.install(records, target, show_progress=True)

    print(f"Fetching etcd and Kubernetes from conda-forge into {prefix}", file=sys.stderr)
    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        # Renamed into place, so that a cut or concurrent download never leaves half an install.
        with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch:
            with ThreadPoolExecutor(1) as pool:  # A notebook's own thread has a loop running.
                pool.submit(asyncio.run, install(Path(scratch, "new"))).result()
            if not all((prefix / "bin" / name).is_file() for name in NAMES):
                shutil.rmtree(prefix, ignore_errors=True)
                Path(scratch, "new").rename(prefix)
    except Exception as error:  # rattler's errors share no base class.
        if not all((prefix / "bin" / name).is_file() for name in NAMES):
            raise SandboxError(
                f"Could not fetch the sandbox's programs ({error}). Check the network, or put "
                f"{', '.join(NAMES)} on PATH."
            ) from None
