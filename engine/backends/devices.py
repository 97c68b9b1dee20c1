"""What differs between CUDA and MPS, and the settings of torch that a pass runs under."""

import contextlib
import gc
import platform
import threading
import warnings
from collections.abc import Iterator
from typing import Protocol

import torch

from .base import Absent, Unusable
from .machine import free_memory

_settings_in_use = threading.Lock()


@contextlib.contextmanager
def own_settings(place: torch.device, threads: int | None) -> Iterator[None]:
    """Products at the precision that the recipe names, whatever the program around us has asked torch for.

    These settings are the whole process's, so they are put back afterwards, and passes take turns.
    """
    with _settings_in_use, contextlib.ExitStack() as restoring, torch.autocast(place.type, enabled=False):
        for matmul in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):  # type: ignore[attr-defined]
            if matmul.fp32_precision not in ("none", "ieee"):
                restoring.callback(setattr, matmul, "fp32_precision", matmul.fp32_precision)
                matmul.fp32_precision = "ieee"
        if torch.backends.cuda.matmul.allow_fp16_accumulation:
            restoring.callback(setattr, torch.backends.cuda.matmul, "allow_fp16_accumulation", True)
            torch.backends.cuda.matmul.allow_fp16_accumulation = False
        if threads and threads != torch.get_num_threads():
            restoring.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(threads)
        yield


class Device(Protocol):
    place: torch.device
    captures: bool  # whether steps are replayed as graphs
    identity: str  # all about it, beside torch's version, that could change a result

    def free_memory(self) -> int: ...

    def release(self) -> None:
        """Give back the memory that torch holds and no longer uses."""


class Cuda:
    place, captures = torch.device("cuda"), True

    def __init__(self) -> None:
        with warnings.catch_warnings(record=True) as complaints:  # torch's run to many lines, over the screen
            warnings.simplefilter("always")
            if not torch.cuda.is_available():
                if complaints:  # such as a driver that is too old
                    raise Unusable(str(complaints[0].message).partition(". ")[0])
                raise Absent("torch finds no CUDA device here")
            name = torch.cuda.get_device_name()
            major, minor = torch.cuda.get_device_capability()
        try:
            torch.ones(1, device=self.place).item()
        except RuntimeError as error:
            if "no kernel image" in str(error):
                raise Unusable(f"torch {torch.__version__} is not built for the {name} (sm_{major}{minor})") from error
            raise
        self.identity = f"{name} sm_{major}{minor} CUDA {torch.version.cuda}"

    def free_memory(self) -> int:
        return torch.cuda.mem_get_info()[0]

    def release(self) -> None:
        gc.collect()
        torch.cuda.empty_cache()


class Mps:
    place, captures = torch.device("mps"), False

    def __init__(self) -> None:
        if not torch.backends.mps.is_available():
            raise Absent("torch finds no MPS device here")
        self.identity = f"{torch.backends.mps.get_name()} {platform.platform()}"  # the kernels are in part macOS's

    def free_memory(self) -> int:
        return min(free_memory(), torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory())

    def release(self) -> None:
        gc.collect()
        torch.mps.empty_cache()


DEVICES: dict[str, type[Device]] = {"cuda": Cuda, "mps": Mps}
