"""The background process of `opskit sandbox up`."""

import argparse
import os
import signal
import sys

from opskit.errors import OpskitError
from opskit.sandbox.sandbox import Sandbox

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("--janitor", action="store_true")
    parser.add_argument("--settings")
    given = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    try:
        with Sandbox(given.folder, janitor=given.janitor, settings=given.settings) as sandbox:
            print("ready", flush=True)
            with (sandbox.folder / "state" / "sandbox.log").open("w") as log:
                os.dup2(log.fileno(), sys.stdout.fileno())
                os.dup2(log.fileno(), sys.stderr.fileno())
            while True:
                signal.pause()
    except OpskitError as error:
        sys.exit(str(error))
