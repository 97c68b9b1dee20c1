"""The torch backend: for GPUs, and in float32 on the CPU, where it is the reference.

A small model on a GPU is bound by launches. So a decode step has static shapes, rounded up to a few buckets, and on
CUDA each bucket is captured once as a graph. The same step runs uncaptured on other devices.
"""

import contextlib
import math
from collections.abc import Iterator

import torch
from torch import Tensor

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.forward import Before, blocks, forward
from gpt2_play.engine.transformer.rope import Rope
from gpt2_play.engine.transformer.taps import Taps

from .base import PAGE, Batch, Pending, bucket, working_bytes
from .cuda_graphs import StepGraphs
from .devices import own_settings
from .recipes import Recipe
from .torch_pass import Cache, Pass, project
from .torch_weights import Weights, weight_bytes


def _cache_shape(config: Config, pages: int) -> tuple[int, ...]:
    return config.layers, pages, PAGE, 2 * config.kv_heads, config.head_size


def _page_bytes(config: Config, recipe: Recipe) -> int:
    return math.prod(_cache_shape(config, 1)) * recipe.dtype("qkv").itemsize


def needed_bytes(config: Config, recipe: Recipe) -> int:
    """The memory that a model takes on its device, with a text to work on."""
    return weight_bytes(config, recipe) + working_bytes(config, _page_bytes(config, recipe))


def _inputs(batch: Batch, columns: int) -> Tensor:
    """As `Pass` reads them. The last row is repeated to fill its bucket, and only writes the same again."""
    rows = []
    for tokens, start, pages in zip(batch.tokens, batch.starts, batch.pages, strict=True):
        unread = [0] * (columns - len(pages))
        rows.append([*tokens, *range(start, start + batch.length), *pages, *unread])
    return torch.tensor(rows + rows[-1:] * (bucket(len(rows)) - len(rows)))


@contextlib.contextmanager
def _explaining_full_memory() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise PlayError("The GPU's memory is full; make fewer samples at once, or use --device cpu") from error


class TorchBackend:
    notes: tuple[str, ...] = ()

    def __init__(self, weights: Weights, captures: bool = False, threads: int | None = None) -> None:
        """`threads` is for its own passes, in place of torch's number."""
        self.config = weights.config
        self._threads = threads
        self._weights, self._device, self._captures = weights, weights.embedding.device, captures
        self.description = f"torch {self._device.type} {weights.recipe.name}"
        self.page_bytes = _page_bytes(weights.config, weights.recipe)
        shape = _cache_shape(weights.config, 0)
        self._cache = torch.empty(shape, dtype=weights.recipe.dtype("qkv"), device=self._device)
        self._rotations: dict[Rope, Tensor] = {}
        self._graphs: StepGraphs | None = None

    def begin(self, batch: Batch) -> Pending:
        self.reserve(max(map(max, batch.pages)) + 1)
        is_step = batch.length == batch.wanted == 1
        columns = max(map(len, batch.pages))
        inputs = _inputs(batch, bucket(columns) if is_step else columns)
        taps = batch.taps(self.config)
        with _explaining_full_memory(), own_settings(self._device, self._threads):
            if is_step and self._captures and not taps.sites:
                logits = self._replay(inputs)
            else:
                wanted = max(batch.wanted, 1)  # not every GPU kernel takes an empty tensor
                logits = self._run(inputs.to(self._device), batch.length, wanted, taps)
        return lambda: logits[: len(batch.tokens)].cpu()[:, : batch.wanted].flatten(0, 1).numpy()

    def run_blocks(self, batch: Batch, layers: range, residual: Floats | None, taps: Taps) -> Floats:
        self.reserve(max(map(max, batch.pages)) + 1)
        inputs = _inputs(batch, max(map(len, batch.pages)))[: len(batch.tokens)].to(self._device)
        with _explaining_full_memory(), own_settings(self._device, self._threads):
            operations = self._pass(inputs, batch.length, max(batch.wanted, 1), taps)
            rows = operations.embed() if residual is None else torch.tensor(residual, device=self._device)
            return blocks(operations, self.config, layers, rows)[:, : batch.wanted].cpu().numpy()

    def product(self, name: str, rows: Floats, before: Before = None) -> Floats:
        with _explaining_full_memory(), own_settings(self._device, self._threads):
            return project(self._weights, name, torch.tensor(rows, device=self._device), before).float().cpu().numpy()

    def head_row(self, token: int) -> Floats:
        return self._weights.matrix("head").weight[token].cpu().numpy()

    def head_bias(self) -> Floats:
        return self._weights.matrix("head").bias.cpu().numpy()

    def gains(self, name: str) -> Floats:
        return self._weights.gains[name].cpu().numpy()

    def copy_page(self, source: int, target: int) -> None:
        self.reserve(target + 1)
        self._cache[:, target] = self._cache[:, source]

    def reserve(self, pages: int) -> None:
        """Make room for at least this many pages."""
        held = self._cache.shape[1]
        if pages <= held:
            return
        self._graphs = None  # they point into the old cache
        config = self._weights.config
        reach = min(bucket(pages) * PAGE, config.context)  # no text has more positions than the cache
        with _explaining_full_memory():
            rotations = {rope: torch.tensor(rope.rotations(reach), device=self._device) for rope in config.ropes}
            grown = self._cache.new_empty(_cache_shape(config, bucket(pages)))
        if held:
            grown[:, :held] = self._cache
        self._cache, self._rotations = grown, rotations

    def _pass(self, inputs: Tensor, length: int, wanted: int, taps: Taps | None) -> Pass:
        return Pass(self._weights, Cache(self._cache, self._rotations), inputs, length, wanted, taps)

    def _run(self, inputs: Tensor, length: int = 1, wanted: int = 1, taps: Taps | None = None) -> Tensor:
        return forward(self._pass(inputs, length, wanted, taps), self.config)

    def _replay(self, inputs: Tensor) -> Tensor:
        self._graphs = self._graphs or StepGraphs(self._device)
        try:
            return self._graphs.run(self._run, inputs)
        except BaseException:
            self._graphs = None  # a failed capture leaves a graph to be destroyed, and the others must go with it
            raise
