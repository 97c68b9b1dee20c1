"""Choosing and building the backend for a model."""

import ctypes
import os
import sys

import psutil

from ..checkpoints.digest import Fingerprint
from ..checkpoints.model import Checkpoint
from ..errors import PlayError, Report
from ..protocol import Options
from .base import Backend

MOST_THREADS = 16  # by default; beyond them memory is the limit, and steps only get harder to share


def default_threads() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else MOST_THREADS
    return min(psutil.cpu_count(logical=False) or 1, allowed, MOST_THREADS)


def _has_cuda() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False  # without a driver, spare the seconds that importing torch takes
    import torch

    return torch.cuda.is_available()


def _check_memory(checkpoint: Checkpoint, bytes_per_weight: int, available: int, where: str) -> None:
    config = checkpoint.config
    needed = bytes_per_weight * checkpoint.parameters + 3 * 4 * config.vocabulary * config.width  # the head, unpacked
    if needed > available:
        raise PlayError(
            f"This model needs about {needed / 1e9:.1f} GB of {where}, and {available / 1e9:.1f} GB are free; "
            "choose a smaller one, or run it on a server and use --server"
        )


def _cpu_backend(
    checkpoint: Checkpoint, fingerprint: Fingerprint, vocabulary: int, options: Options, report: Report
) -> Backend:
    from .cpu import packing
    from .cpu.backend import CpuBackend
    from .cpu.team import team
    from .cpu.weight_cache import packed_weights

    _check_memory(checkpoint, 2, psutil.virtual_memory().available, "memory")
    report("Reading weights", None)
    chosen = packing.choose(options.precision, fingerprint.digest)
    arrays = packed_weights(checkpoint, fingerprint, vocabulary, chosen, report)
    report("Compiling kernels (slow only the first time)", None)
    backend = CpuBackend(checkpoint.config, arrays, chosen, team(options.threads or default_threads()))
    backend.description += " · fast (8-bit)" if options.precision == "fast" else ""
    return backend


def _torch_backend(checkpoint: Checkpoint, vocabulary: int, device: str, options: Options, report: Report) -> Backend:
    report("Starting torch", None)
    import torch

    from .torch_backend import TorchBackend

    if device != "cpu" and not getattr(torch, device).is_available():
        raise PlayError(f"torch finds no {device.upper()} device here; use --device cpu")
    if options.precision == "fast":
        raise PlayError(
            "--precision fast is a mode of the CPU kernels; add --device cpu, and leave out --backend torch"
        )
    if options.threads:
        torch.set_num_threads(options.threads)
    dtype = torch.float32 if device == "cpu" else torch.float16
    free = torch.cuda.mem_get_info()[0] if device == "cuda" else psutil.virtual_memory().available
    _check_memory(checkpoint, dtype.itemsize, free, "GPU memory" if device == "cuda" else "memory")
    return TorchBackend(checkpoint, vocabulary, device, dtype, report)


def build_backend(
    checkpoint: Checkpoint, fingerprint: Fingerprint, vocabulary: int, options: Options, report: Report
) -> Backend:
    device = options.device if options.device != "auto" else "cuda" if _has_cuda() else "cpu"
    if device != "cpu" or options.backend == "torch":
        return _torch_backend(checkpoint, vocabulary, device, options, report)
    return _cpu_backend(checkpoint, fingerprint, vocabulary, options, report)
