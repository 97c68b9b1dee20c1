"""Choosing and building the backend for a model."""

import ctypes
import sys
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Literal

from gpt2_play.engine.backends.base import Absent, Backend, Unusable
from gpt2_play.engine.backends.machine import default_threads, require_memory, usable_cores
from gpt2_play.engine.checkpoints.digest import Fingerprint
from gpt2_play.engine.errors import PlayError, Report, describe
from gpt2_play.engine.optional import require_torch
from gpt2_play.engine.protocol.models import Options
from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.folding import folding_bytes

if TYPE_CHECKING:
    from gpt2_play.engine.backends.cpu.backend import CpuBackend


def _has_cuda_driver() -> bool:
    """Without one, the seconds that importing torch takes are spared."""
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True


def cpu_kernels(
    checkpoint: Checkpoint,
    fingerprint: Fingerprint,
    vocabulary: int,
    precision: Literal["faithful", "fast", "16-bit"],
    threads: int | None,
    report: Report,
) -> "CpuBackend":
    from gpt2_play.engine.backends.cpu.backend import CpuBackend, bytes_to_work
    from gpt2_play.engine.backends.cpu.calibration import calibrated
    from gpt2_play.engine.backends.cpu.packing import pack_wide, wide_bytes
    from gpt2_play.engine.backends.cpu.team import team
    from gpt2_play.engine.backends.cpu.weight_cache import store_weights, stored_weights

    def pack() -> Iterable[tuple[str, Any]]:
        require_memory(wide_bytes(checkpoint.config) + bytes_to_work(checkpoint.config))
        if precision == "16-bit":
            return pack_wide(checkpoint, vocabulary, report)
        return calibrated(checkpoint, vocabulary, precision, workers, report).items()

    form = vocabulary, precision
    with ThreadPoolExecutor(1) as pool:
        stored = pool.submit(stored_weights, checkpoint, fingerprint, form)  # on another core, as it needs no GIL
        report("Compiling kernels (slow only the first time)", None)
        workers = team(threads or default_threads())
        report("Reading weights", None)
    arrays = stored.result() or store_weights(checkpoint, fingerprint, form, pack, report)
    return CpuBackend(checkpoint.config, arrays, workers)


def _start_torch(purpose: str, report: Report) -> None:
    require_torch(purpose)
    report("Starting torch", None)
    import torch  # noqa: F401


def _torch_on_cpu(checkpoint: Checkpoint, vocabulary: int, options: Options, report: Report) -> Backend:
    _start_torch("--backend torch", report)
    import torch

    from gpt2_play.engine.backends.recipes import FLOAT32
    from gpt2_play.engine.backends.torch_backend import TorchBackend, needed_bytes
    from gpt2_play.engine.backends.torch_weights import load_weights

    config = checkpoint.config
    require_memory(needed_bytes(config, FLOAT32) + folding_bytes(config))
    weights = load_weights(checkpoint, vocabulary, torch.device("cpu"), FLOAT32, report)
    # torch counts the host's cores, of which a container may have few.
    return TorchBackend(weights, threads=options.threads or min(torch.get_num_threads(), usable_cores()))


def _torch_on_gpu(
    checkpoint: Checkpoint, fingerprint: Fingerprint, vocabulary: int, options: Options, report: Report
) -> Backend:
    try:
        _start_torch("it", report)
    except PlayError as error:
        raise Unusable(str(error)) from error
    except (ImportError, OSError) as error:  # such as CUDA libraries that do not match
        raise Unusable(f"torch does not start ({describe(error)})") from error
    from . import gpu

    return gpu.start(options.device, checkpoint, fingerprint, vocabulary, report)


def build_backend(
    checkpoint: Checkpoint, fingerprint: Fingerprint, vocabulary: int, options: Options, report: Report
) -> Backend:
    asks_for_gpu = options.device not in ("auto", "cpu")
    if options.precision == "fast" and (asks_for_gpu or options.backend == "torch"):
        raise PlayError("--precision fast is a mode of the CPU kernels; leave out --device and --backend")
    prefers_gpu = options.device == "auto" and options.precision == "faithful"
    notes: tuple[str, ...] = ()
    if asks_for_gpu or (prefers_gpu and _has_cuda_driver()):
        try:
            return _torch_on_gpu(checkpoint, fingerprint, vocabulary, options, report)
        except Unusable as reason:
            if asks_for_gpu:
                raise PlayError(f"The GPU cannot be used: {reason}; use --device cpu") from reason
            if not isinstance(reason, Absent):
                notes = (f"Running on the CPU, as the GPU cannot be used: {reason}",)
    if options.backend == "torch":
        backend = _torch_on_cpu(checkpoint, vocabulary, options, report)
    else:
        backend = cpu_kernels(checkpoint, fingerprint, vocabulary, options.precision, options.threads, report)
        if options.precision == "fast":
            backend.description += " · fast (8-bit)"
    backend.notes = notes
    return backend
