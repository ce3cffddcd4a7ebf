"""Run the unit and cluster tiers with each dependency at its lower bound. See `make test-oldest`.

Arguments go to pytest, in place of those two tiers.
"""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
FOLDER = ROOT / "build" / "oldest"
TIERS = ["--numprocesses=2", "--dist=loadgroup", "-m", "(unit or cluster) and not soak"]
# From click 8.5, a typer older than 0.26 shows no help for a command's arguments.
OF_THEIR_TIME = ["click==8.3.1"]


def lower_bounds():
    """As exact requirements."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = (each for extra in project["optional-dependencies"].values() for each in extra)
    bounded = (each for each in (*project["dependencies"], *extras) if ">=" in each)
    return [re.sub(r"(\[.*\])?>=([\d.]+).*", r"==\2", each) for each in bounded]


if __name__ == "__main__":
    uv = [sys.executable, "-m", "uv", "--quiet"]
    subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, FOLDER], check=True)
    (constraints := FOLDER / "bounds.txt").write_text("\n".join([*lower_bounds(), *OF_THEIR_TIME]))
    install = ["pip", "install", "--python", FOLDER, "--constraint", constraints]
    subprocess.run([*uv, *install, "--editable", f"{ROOT}[dev]"], check=True)
    tests = subprocess.run(
        [FOLDER / "bin" / "pytest", *(sys.argv[1:] or TIERS)], cwd=ROOT, check=False
    )
    sys.exit(tests.returncode)
