"""Timing a model on this machine, through the same generation loop as everything else."""

import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import psutil
from numpy.typing import NDArray

from gpt2_play.engine.backends.base import Backend
from gpt2_play.engine.backends.cpu.backend import CpuBackend
from gpt2_play.engine.backends.machine import default_threads
from gpt2_play.engine.errors import PlayError, Report
from gpt2_play.engine.kernels.jit import long_kernel
from gpt2_play.engine.kernels.simd import LANES, load, splat, total
from gpt2_play.engine.loading.opening import open_model
from gpt2_play.engine.optional import require_torch
from gpt2_play.engine.protocol.events import Finished, Timing
from gpt2_play.engine.protocol.models import ModelInfo, ModelRef, Options
from gpt2_play.engine.protocol.prompts import Tokens
from gpt2_play.engine.protocol.requests import Row
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.steps import Controls

from .local import LocalRunner

RUNS, STEPS = 3, 48


@dataclass(frozen=True)
class Figures:
    model: str
    runs_on: str
    load_ms: float
    ttft_ms: dict[int, float]  # by the prompt's length
    ms_per_token: dict[int, float]  # by the prompt's length
    batch_tokens_per_second: dict[int, float]  # by the number of samples
    peak_memory_mb: float
    reached_gb_s: float | None  # weights read by one stream, without drafting
    bandwidth_gb_s: float | None
    mean_kl: float | None  # from float32, which it takes torch to compute
    worst_error: float | None  # of a probability


@long_kernel
def _read_all(values: NDArray[np.float32]) -> float:
    quarter, first, second = len(values) // (4 * LANES) * LANES, splat(0), splat(0)
    for at in range(0, quarter, LANES):  # four streams, as the kernels read
        first += load(values, at) + load(values, quarter + at)
        second += load(values, 2 * quarter + at) + load(values, 3 * quarter + at)
    return float(total(first + second))


def memory_bandwidth(size: int, threads: int) -> float:
    """The GB/s at which threads that do nothing else read `size` bytes again and again."""
    parts, rates = np.array_split(np.ones(max(size, 2**20) // 4, np.float32), threads), []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(5):
            began = time.perf_counter()
            list(pool.map(lambda part: [_read_all(part) for _ in range(8)], parts))
            rates.append(8 * sum(part.nbytes for part in parts) / (time.perf_counter() - began) / 1e9)
    return max(rates)


def _distance(model: ModelRef, backend: Backend, notes: list[str], report: Report) -> tuple[float | None, float | None]:
    try:
        require_torch("The distance from float32")
    except PlayError as error:
        notes.append(str(error))
        return None, None
    from gpt2_play.engine.loading.probe import probe

    checkpoint, tokenizer = open_model(model, report)
    return probe(backend, checkpoint, len(tokenizer.pieces), report)


def measure(model: ModelRef, options: Options, report: Report) -> tuple[ModelInfo, Figures]:
    if model.remote:
        raise PlayError("bench measures this machine; `generate --server` prints a server's timing")
    runner, process, chance = LocalRunner(model, options, report), psutil.Process(), random.Random(0)
    memory = [process.memory_info().rss]
    context, size = runner.model.context, len(runner.model.tokenizer.pieces)

    def run(length: int, tokens: int, samples: int) -> Timing:
        runner.forget()
        prompt = (Tokens(tuple(chance.randrange(min(size, 5000)) for _ in range(length))),)
        settings = Settings(seed=chance.randrange(1000), max_tokens=tokens, ignore_eos=True)
        rows = {number: Row(model, prompt, settings.seeded(number)) for number in range(samples)}
        *_, (*_, last) = runner.generate(rows, Controls(), time.perf_counter())
        assert isinstance(last, Finished)
        memory.append(process.memory_info().rss)
        return last.timing

    def median(length: int, tokens: int, samples: int = 1) -> float:
        report(f"Timing {samples} × {tokens} tokens after {length}", None)
        timings = [run(length, tokens, samples) for _ in range(RUNS)]
        return statistics.median(timing.ms_per_token or timing.ttft_ms for timing in timings)

    short, middle, long = (max(1, min(length, context - STEPS)) for length in (64, 512, 900))
    ttft = {length: median(length, 1) for length in (short, middle)}
    per_token = {length: median(length, STEPS) for length in (short, long)}
    batches = {samples: 1000 * samples / median(short, STEPS, samples) for samples in (4, 8)}
    backend, reached, bandwidth = runner.model.predictor.backend, None, None
    if isinstance(backend, CpuBackend):
        runner.model.drafter = None
        reached = backend.streamed_bytes / median(short, STEPS) / 1e6
        report("Measuring memory bandwidth", None)
        bandwidth = memory_bandwidth(backend.streamed_bytes, options.threads or default_threads())
    notes, peak = list(runner.info.notes), max(memory) / 1e6
    kl, error = _distance(model, backend, notes, report)
    info = replace(runner.info, notes=tuple(notes))
    return info, Figures(
        model.label, info.runs_on, info.load_ms, ttft, per_token, batches, peak, reached, bandwidth, kl, error
    )
