"""Run each runbook on a sandbox and save its outputs, and record the demo. See `make notebooks`."""

import os
import tempfile

import nbformat
from nbclient import NotebookClient

import opskit
from opskit.cli.jupyter import RECORDING
from opskit.cli.scaffold import runbooks
from opskit.testing import Sandbox


class FirstCopies(NotebookClient):
    """nbval compares what a view first shows, and not its later copies."""

    def process_message(self, msg, cell, cell_index):
        is_later = msg["msg_type"] == "update_display_data"
        return None if is_later else super().process_message(msg, cell, cell_index)


with tempfile.TemporaryDirectory() as scratch, Sandbox(scratch) as sandbox:
    os.environ.update(sandbox.environment)
    opskit.snapshot(sandbox.connect(), RECORDING, logs=True)
    for path in runbooks():
        notebook = nbformat.read(path, as_version=4)
        client = FirstCopies(notebook, store_widget_state=False, record_timing=False)
        client.execute(cwd=scratch)
        notebook.metadata.language_info = {"name": "python"}
        for output in (output for cell in notebook.cells for output in cell.get("outputs", ())):
            # It would only say "model not found" to whoever opens the file.
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)
            output.get("metadata", {}).pop("opskit", None)
        nbformat.write(notebook, path)
        print(f"{path.name}: {path.stat().st_size // 1024} kB")
