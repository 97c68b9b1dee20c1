"""torch, which `scripts/play` leaves out where there is no GPU for it."""

import importlib.util
import sys

from .errors import PlayError


def require_torch(purpose: str) -> None:
    if importlib.util.find_spec("torch") is None:
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        raise PlayError(f"{purpose} needs torch, which is not installed; add it with `{python} -m pip install torch`")
