"""Install gpt2-play into .venv, unless that is done already. An argument names an extra, such as `test`.

torch is left out where there is no NVIDIA GPU for it to drive, since on Linux it brings gigabytes of CUDA.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036  (this runs before pip can say so)
    sys.exit(f"gpt2-play needs Python 3.11 or later, and this is {sys.version.split()[0]}; name another in PYTHON")

import tomllib

CHECKOUT = Path(__file__).resolve().parent.parent
PROJECT, VENV = CHECKOUT / "pyproject.toml", CHECKOUT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
LOG = VENV / "install.log"
LINES_SHOWN = 12  # of the log, after a failure


def light_requirements() -> list[str]:
    declared = tomllib.loads(PROJECT.read_text("utf-8"))["project"]["dependencies"]
    return [requirement for requirement in declared if not re.match(r"torch(?![\w.-])", requirement)]


def say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def run(*command: object) -> None:
    with LOG.open("ab") as log:
        status = subprocess.call(list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    if status:
        ending = LOG.read_text("utf-8", "replace").splitlines()[-LINES_SHOWN:]
        sys.exit("\n".join([*ending, f"Installing failed. The whole log is in {LOG}"]))


def pip_install(*arguments: object) -> None:
    run(PYTHON, "-m", "pip", "install", "--no-input", *arguments)


def compile_modules() -> None:
    """pip would do it on one core, and for the packages' own tests too. A module that fails only starts slower."""
    subprocess.run([PYTHON, "-m", "compileall", "-qq", "-j0", "-x", r"\btests\b", VENV], capture_output=True)


def install(extra: str) -> None:
    say(f"Installing gpt2-play into {VENV}")
    VENV.mkdir(exist_ok=True)
    LOG.write_bytes(b"")
    if not shutil.which("pip", path=PYTHON.parent):
        run(sys.executable, "-m", "venv", VENV)
    if extra or (sys.platform == "linux" and shutil.which("nvidia-smi")):
        say(f"With torch, for the {'tests' if extra else 'GPU'}. That can take a few minutes.")
        pip_install("--editable", f"{CHECKOUT}[{extra}]" if extra else CHECKOUT)
    else:
        say("Without torch, which the CPU does not need. That takes under a minute.")
        pip_install("--no-compile", "--only-binary", "llvmlite", *light_requirements())
        pip_install("--no-deps", "--editable", CHECKOUT)
        compile_modules()
    say("Installed.")


def main(extra: str = "") -> None:
    stamp, project = VENV / (f"installed-{extra}" if extra else "installed"), PROJECT.read_bytes()
    if not stamp.exists() or stamp.read_bytes() != project:
        install(extra)
        stamp.write_bytes(project)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
