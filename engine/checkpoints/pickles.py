"""Files that torch saved, read without running any code from them."""

import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import PlayError, describe
from .model import Tensor

SIGNATURES = (b"PK\x03\x04", b"\x80\x02\x8a\x0a")  # a zip file, and the format before it


def load(path: Path) -> dict[str, Any]:
    import torch  # takes seconds, and nothing else on the CPU needs it

    try:
        content = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception as error:  # torch raises whatever its parsers meet
        if "Unsupported global" in str(error):
            raise PlayError("it holds Python objects besides tensors, and loading those could run code") from error
        raise PlayError(f"{path.name} is cut off or damaged ({describe(error)})") from error
    if not isinstance(content, dict):
        raise PlayError(f"{path.name} holds no weights")
    return content


def tensors(state: dict[str, Any]) -> dict[str, Tensor]:
    def read(value: Any) -> Any:
        return value.detach().float().numpy()

    weights = {str(name): value for name, value in state.items() if hasattr(value, "shape")}
    return {name: Tensor(tuple(value.shape), partial(read, value)) for name, value in weights.items()}
