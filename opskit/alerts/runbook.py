"""Running a runbook with no person there, on a snapshot."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

import nbformat
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

from opskit.config import find_config
from opskit.errors import InvalidInput, OpskitError
from opskit.support.files import replacing
from opskit.support.strict import read_text

_SECONDS_A_CELL = 600


def execute(source: Path, target: Path, parameters: Mapping[str, str], cluster: str) -> None:
    """`target` is written even if a cell fails, and `OpskitError` is then raised."""
    notebook = _with_parameters(source, parameters, cluster)
    sockets = tempfile.TemporaryDirectory(prefix="opskit-")
    client = NotebookClient(
        notebook,
        km=_kernel(Path(sockets.name)),
        timeout=_SECONDS_A_CELL,
        store_widget_state=False,
        resources={"metadata": {"path": str(target.parent)}},
    )
    try:
        client.execute(env=_environment(), cleanup_kc=True)
    except CellExecutionError as error:
        raise OpskitError(f"A cell of {target} failed. {error.ename}: {error.evalue}") from None
    except (CellTimeoutError, DeadKernelError):
        raise OpskitError(
            f"The kernel of {target} died, or a cell took over {_SECONDS_A_CELL} s. Open it, and "
            "choose Run All."
        ) from None
    except Exception as error:  # Starting a kernel can fail in the ways of several libraries.
        raise OpskitError(
            f"No kernel could be started for {target}: {error}. Open it, and choose Run All."
        ) from None
    finally:
        sockets.cleanup()
        with replacing(target) as file:
            file.write(nbformat.writes(notebook).encode())


def _kernel(folder: Path) -> AsyncKernelManager:
    # With no folders to search, "python3" is this Python, and not some other kernel of that name.
    specs = KernelSpecManager(kernel_dirs=[])
    kernel = AsyncKernelManager(kernel_name="python3", kernel_spec_manager=specs)
    if os.name == "posix":  # Other users of the machine can reach a port, but not this folder.
        kernel.transport = "ipc"
        kernel.ip = str(folder / "kernel")
    return kernel


def _with_parameters(
    source: Path, parameters: Mapping[str, str], cluster: str
) -> nbformat.NotebookNode:
    """In a cell after the one that is tagged `parameters`, as papermill would put them."""
    try:
        notebook: nbformat.NotebookNode = nbformat.reads(read_text(source), as_version=4)
    except (ValueError, AttributeError, nbformat.ValidationError) as error:
        raise InvalidInput(f"{source} is not a notebook ({error}). Check [alerts].") from None
    tags = [cell.metadata.get("tags", ()) for cell in notebook.cells]
    places = [place for place, each in enumerate(tags) if "parameters" in each]
    if not places:
        raise InvalidInput(f"{source} has no cell that is tagged `parameters`. Tag its first one.")
    for cell in notebook.cells:
        if cell.cell_type == "code":  # Or a cell that is not reached would show another incident.
            cell.update(outputs=[], execution_count=None)
    lines = [
        "# From the alert. To see the live cluster and to act, empty `dump` and Run All.",
        f"# Then check that the header says {cluster!r}.",
    ]
    lines += (f"{name} = {value!r}" for name, value in parameters.items())
    injected = nbformat.v4.new_code_cell(
        "\n".join(lines), metadata={"tags": ["injected-parameters"]}
    )
    notebook.cells.insert(places[0] + 1, injected)
    return notebook


def _environment() -> dict[str, str]:
    """The kernel gets the team's settings, and no way to find a cluster."""
    environment = os.environ | {"KUBECONFIG": os.devnull}
    environment.pop("KUBERNETES_SERVICE_HOST", None)
    if settings := find_config():
        environment["OPSKIT_CONFIG"] = str(settings.resolve())
    if paths := environment.get("PYTHONPATH"):  # The kernel starts in another folder.
        whole = (str(Path(each).resolve()) for each in paths.split(os.pathsep))
        environment["PYTHONPATH"] = os.pathsep.join(whole)
    return environment
