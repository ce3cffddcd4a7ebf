"""The background process of `opskit sandbox up`."""

import os
import signal
import sys

from opskit.errors import OpskitError
from opskit.sandbox.sandbox import Sandbox

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        with Sandbox(sys.argv[1], janitor="janitor" in sys.argv[2:]) as sandbox:
            print("ready", flush=True)
            with (sandbox.folder / "state" / "sandbox.log").open("w") as log:
                os.dup2(log.fileno(), sys.stdout.fileno())
                os.dup2(log.fileno(), sys.stderr.fileno())
            while True:
                signal.pause()
    except OpskitError as error:
        sys.exit(str(error))
