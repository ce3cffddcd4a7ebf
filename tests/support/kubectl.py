"""A real kubectl, fetched once as the sandbox's servers are."""

import subprocess

import platformdirs

from opskit.sandbox.programs import _fetch


def kubectl(bed, *words):
    """Never the one on PATH, which may be too old for the server or for the manifests."""
    prefix = platformdirs.user_cache_path("opskit") / "kubectl-1.34"
    if not (program := prefix / "bin" / "kubectl").is_file():
        _fetch(prefix, ("kubectl",), ("kubernetes-client 1.34.*",))
    environment = {"HOME": str(bed.folder), "KUBECONFIG": str(bed.sandbox.kubeconfig)}
    done = subprocess.run([program, *words], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
