"""Files that torch saved, read without running any code from them."""

import struct
import zipfile
from functools import partial
from pathlib import Path
from typing import Any

from gpt2_play.engine.errors import PlayError, describe
from gpt2_play.engine.optional import require_torch
from gpt2_play.engine.transformer.checkpoint import Tensor

from . import flat

SIGNATURES = (b"PK\x03\x04", b"\x80\x02\x8a\x0a")  # a zip file, and the format before it
ZIP_HEADER = struct.Struct("<26xHH")  # it ends in the lengths of a name and an extra field, which the content follows


def _first_storage_offset(path: Path) -> int:
    with path.open("rb") as file, zipfile.ZipFile(file) as archive:
        storages = [entry for entry in archive.infolist() if "/data/" in entry.filename and entry.file_size]
        if any(entry.compress_type != zipfile.ZIP_STORED for entry in storages):
            raise PlayError(f"{path.name} was compressed after torch saved it; load it and save it again")
        if any(name.endswith("/byteorder") and archive.read(name) == b"big" for name in archive.namelist()):
            raise PlayError(f"{path.name} was saved on a big-endian machine; load it here and save it again")
        header = min(entry.header_offset for entry in storages)
        file.seek(header)
        lengths: tuple[int, int] = ZIP_HEADER.unpack(file.read(ZIP_HEADER.size))
        return header + ZIP_HEADER.size + sum(lengths)


class TorchFile:
    """torch maps a zip file, which spares reading an optimiser's state. The mapping only tells where a tensor lies.

    Its values are read from the file, because touching the mapping of a file that was overwritten ends the process.
    """

    def __init__(self, path: Path) -> None:
        require_torch(f"Reading {path.name}")
        import torch  # takes seconds, and nothing else on the CPU needs it

        addresses: list[int] = []

        def keep(storage: Any, device: str) -> Any:
            if storage.nbytes():
                addresses.append(storage.data_ptr())
            return storage

        is_mapped = zipfile.is_zipfile(path)
        try:
            content = torch.load(path, keep, weights_only=True, mmap=is_mapped)
            self._mapped_at = min(addresses) - _first_storage_offset(path) if is_mapped and addresses else None
        except PlayError:
            raise
        except Exception as error:  # torch raises whatever its parsers meet
            if "Unsupported global" in str(error):
                raise PlayError("it holds Python objects besides tensors, and loading those could run code") from error
            # Its own words for a broken pickle are advice to switch the safety off.
            cause = "" if "weights_only" in str(error) else f" ({describe(error)})"
            raise PlayError(f"{path.name} is cut off or damaged{cause}") from error
        if not isinstance(content, dict):
            raise PlayError(f"{path.name} holds no weights")
        self.content: dict[str, Any] = content
        self._path = path

    def tensors(self, state: dict[str, Any]) -> dict[str, Tensor]:
        """`state` is `content`, or a part of it."""
        return {str(name): self._tensor(value) for name, value in state.items() if hasattr(value, "shape")}

    def _tensor(self, value: Any) -> Tensor:
        shape, dtype = tuple(value.shape), str(value.dtype).removeprefix("torch.")
        if self._mapped_at is None or value.is_meta or value.is_sparse:
            return Tensor(shape, lambda: value.detach().float().numpy(), dtype)
        offset = value.data_ptr() - self._mapped_at
        return Tensor(shape, partial(_read, self._path, offset, value.dtype, shape, value.stride()), dtype)


def _read(path: Path, offset: int, dtype: Any, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
    import torch

    last = sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    content = flat.read_bytes(path, offset, (last + 1) * dtype.itemsize)
    return torch.from_numpy(content).view(dtype).as_strided(shape, strides).float().numpy()
