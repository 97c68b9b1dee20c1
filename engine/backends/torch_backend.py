"""The torch backend: float16 on CUDA and MPS, and float32 on the CPU, where it is the reference.

A small model on a GPU is bound by launches. So a decode step has static shapes, rounded up to a few buckets, and on
CUDA each bucket is captured once as a graph. The same step runs uncaptured on other devices.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .. import transformer
from ..checkpoints.model import Checkpoint, Config
from ..errors import Report
from ..transformer import Before
from ..weights import folded, rotations
from .base import PAGE, Batch, Floats, Pending

FIRST_PAGES = 16


def _swiglu(rows: Tensor) -> Tensor:
    gates, values = rows.chunk(2, dim=-1)
    return functional.silu(gates) * values


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu_tanh": lambda rows: functional.gelu(rows, approximate="tanh"),
    "gelu_erf": functional.gelu,
    "relu": functional.relu,
    "swiglu": _swiglu,
}


@dataclass
class Weights:
    config: Config
    matrices: dict[str, tuple[Tensor, Tensor]]
    embedding: Tensor
    by_position: Tensor  # learnt positions [context, width], or RoPE's rotations [context, 2, head size / 2]


class Pass:
    """The transformer's operations on tensors [sequences, length, channels]. The residual stream is float32."""

    def __init__(self, weights: Weights, cache: Tensor, inputs: Tensor, length: int, wanted: int) -> None:
        self._weights, self._config, self._cache, self._first_wanted = weights, weights.config, cache, length - wanted
        self._tokens, self._positions, self._pages = inputs.tensor_split((length, 2 * length), dim=1)
        self._slots = (self._pages.gather(1, self._positions // PAGE) * PAGE + self._positions % PAGE).flatten()
        places = torch.arange(self._pages.shape[1] * PAGE, device=inputs.device)
        self._visible = (places <= self._positions[..., None])[:, None]  # [sequences, 1, length, places]
        self._by_position = weights.by_position[self._positions]

    def embed(self) -> Tensor:
        rows = self._weights.embedding[self._tokens]
        return rows + self._by_position if self._config.rope_base is None else rows

    def project(self, name: str, rows: Tensor, before: Before = None, onto: Tensor | None = None) -> Tensor:
        config, (weight, bias) = self._config, self._weights.matrices[name]
        if before == "norm":
            normalise = functional.layer_norm if config.norm == "layer" else functional.rms_norm
            rows = normalise(rows, [config.width], eps=config.epsilon)
        elif before == "activation":
            rows = ACTIVATIONS[config.activation](rows)
        product = functional.linear(rows.to(weight.dtype), weight, bias)
        return product if onto is None else onto + product

    def attend(self, layer: int, qkv: Tensor, only_wanted: bool) -> Tensor:
        config, cache = self._config, self._cache[layer]  # [pages, PAGE, keys and values, head size]
        heads = qkv.view(*qkv.shape[:2], -1, config.head_size)
        if config.rope_base is not None:
            rotated, values = heads.tensor_split([config.heads + config.kv_heads], dim=2)
            (first, second), (cosine, sine) = rotated.chunk(2, dim=-1), self._by_position.chunk(2, dim=2)
            rotated = torch.cat([first * cosine - second * sine, second * cosine + first * sine], dim=-1)
            heads = torch.cat([rotated.to(values.dtype), values], dim=2)
        cache.flatten(0, 1).index_copy_(0, self._slots, heads[:, :, config.heads :].flatten(0, 1))
        keys, values = cache[self._pages].flatten(1, 2).transpose(1, 2).chunk(2, dim=1)
        queries = heads[:, :, : config.heads].transpose(1, 2)
        mixed = functional.scaled_dot_product_attention(  # the scale is folded into the queries' weights
            queries, keys, values, self._visible, scale=1.0, enable_gqa=config.heads != config.kv_heads
        )
        attended = mixed.transpose(1, 2).flatten(2)
        return self.wanted(attended) if only_wanted else attended

    def wanted(self, rows: Tensor) -> Tensor:
        return rows[:, self._first_wanted :]


def _bucket(size: int) -> int:
    return 1 << (size - 1).bit_length()


class TorchBackend:
    notes: tuple[str, ...] = ()

    def __init__(
        self, checkpoint: Checkpoint, vocabulary: int, device: str, dtype: torch.dtype, report: Report
    ) -> None:
        config, self._device = checkpoint.config, torch.device(device)
        self.description = f"torch {device} {str(dtype).removeprefix('torch.')}"

        def placed(values: Floats, kind: torch.dtype = torch.float32) -> Tensor:
            return torch.tensor(values).to(self._device, kind)

        matrices, names = {}, list(config.matrices())
        for index, name in enumerate(names):
            report("Loading weights", index / len(names))
            kind = torch.float32 if name == "head" else dtype  # logits need more than float16's three digits
            weight, bias = folded(checkpoint, name, vocabulary)
            matrices[name] = placed(weight, kind), placed(bias, kind)
        by_position = checkpoint.read("positions") if config.rope_base is None else rotations(config, config.context)
        self._weights = Weights(config, matrices, placed(checkpoint.read("embedding")), placed(by_position))
        shape = (config.layers, FIRST_PAGES, PAGE, 2 * config.kv_heads, config.head_size)
        self._cache = torch.zeros(shape, dtype=dtype, device=self._device)
        self.page_bytes = self._cache.nbytes // FIRST_PAGES
        self._graphs: dict[tuple[int, ...], tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def begin(self, batch: Batch) -> Pending:
        self._reserve(max(map(max, batch.pages)))
        is_step = batch.length == batch.wanted == 1
        columns = max(map(len, batch.pages))
        columns = _bucket(columns) if is_step else columns
        rows = [
            [*tokens, *range(start, start + batch.length), *pages, *[pages[0]] * (columns - len(pages))]
            for tokens, start, pages in zip(batch.tokens, batch.starts, batch.pages, strict=True)
        ]
        inputs = torch.tensor(rows + rows[-1:] * (_bucket(len(rows)) - len(rows)))  # a repeated row does no harm
        with torch.no_grad():
            if is_step and self._device.type == "cuda":
                logits = self._replay(inputs)
            else:
                logits = self._run(inputs.to(self._device), batch.length, batch.wanted)
        return lambda: logits[: len(rows)].flatten(0, 1).cpu().numpy()

    def copy_page(self, source: int, target: int) -> None:
        self._reserve(target)
        self._cache[:, target] = self._cache[:, source]

    def _reserve(self, page: int) -> None:
        while page >= self._cache.shape[1]:
            self._graphs.clear()  # they point into the old cache
            self._cache = torch.cat([self._cache, torch.zeros_like(self._cache)], dim=1)

    def _run(self, inputs: Tensor, length: int, wanted: int) -> Tensor:
        return transformer.forward(
            Pass(self._weights, self._cache, inputs, length, wanted), self._weights.config.layers
        )

    def _replay(self, inputs: Tensor) -> Tensor:
        if (bucket := tuple(inputs.shape)) not in self._graphs:
            self._graphs[bucket] = self._capture(inputs.to(self._device))
        graph, static_inputs, static_logits = self._graphs[bucket]
        static_inputs.copy_(inputs)
        graph.replay()
        return static_logits

    def _capture(self, inputs: Tensor) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        # Libraries set themselves up on first use, which a capture forbids. A step that is run twice writes the same.
        side = torch.cuda.Stream()  # type: ignore[no-untyped-call]
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            self._run(inputs, 1, 1)
        torch.cuda.current_stream().wait_stream(side)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, capture_error_mode="thread_local"):
            logits = self._run(inputs, 1, 1)
        return graph, inputs, logits
