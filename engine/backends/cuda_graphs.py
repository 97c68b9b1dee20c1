"""Decode steps as CUDA graphs, each captured the first time that its shape comes up."""

import contextlib
import gc
import weakref
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

Step = Callable[[Tensor], Tensor]

# torch deals out the same 32 streams in turn, so a new one may be in use. Ours are therefore used again.
_idle_streams: list[torch.cuda.Stream] = []


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: Tensor
    logits: Tensor


@contextlib.contextmanager
def _without_collection() -> Iterator[None]:
    """Collecting a dead model would destroy its graphs, which a capture forbids."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class StepGraphs:
    """Graphs that share a stream and a pool of memory with each other alone, and must be dropped all at once.

    Destroying one graph frees cuBLAS's workspace for every graph of its stream (pytorch #193402), and a pool whose
    graphs are gone cannot be captured into again.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = _idle_streams.pop() if _idle_streams else torch.cuda.Stream()  # type: ignore[no-untyped-call]
        weakref.finalize(self, _idle_streams.append, self._stream)
        self._by_shape: dict[torch.Size, _Captured] = {}

    def run(self, step: Step, inputs: Tensor) -> Tensor:
        """The step's logits, which the next run may overwrite."""
        if inputs.shape not in self._by_shape:
            self._by_shape[inputs.shape] = self._capture(step, inputs.to(self._device))
        captured = self._by_shape[inputs.shape]
        captured.inputs.copy_(inputs)
        captured.graph.replay()
        return captured.logits

    def _capture(self, step: Step, inputs: Tensor) -> _Captured:
        graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream), _without_collection():  # a failed capture would stay on its stream
            step(inputs)  # libraries set up on first use, which a capture forbids; a repeated step writes the same
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                logits = step(inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return _Captured(graph, inputs, logits)
