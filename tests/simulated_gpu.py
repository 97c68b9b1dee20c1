"""A stand-in for `torch.cuda` that computes on the CPU, and is as strict as CUDA about graphs."""

import contextlib
import itertools
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gpt2_play.engine.backends import cuda_graphs, devices
from gpt2_play.engine.loading import choice

HOST_OPERATIONS = ("_local_scalar_dense", "lift_fresh", "nonzero")


class Recording(TorchDispatchMode):
    def __init__(self, calls):
        super().__init__()
        self.calls = calls

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        assert operation.overloadpacket.__name__ not in HOST_OPERATIONS, "a capture cannot involve the host"
        result = operation(*arguments, **keywords or {})
        if not operation.is_view:
            self.calls.append((operation, arguments, keywords or {}, result))
        return result


class Stream:
    def __init__(self):
        self.workspace = 0  # counts up when it is freed

    def wait_stream(self, other):
        pass


class Graph:
    """A replay runs no Python of ours: only the recorded operations, on the tensors that they had then."""

    stream = None

    def replay(self):
        assert self.workspace == self.stream.workspace, "another graph of this stream freed its workspace"
        for operation, arguments, keywords, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*arguments, **keywords)), strict=True):
                old.copy_(new)

    def __del__(self):
        if self.stream:
            self.stream.workspace += 1
            self.pool["graphs"] -= 1


class SimulatedGpu:
    def __init__(self, patch):
        self.name, self.free, self.captures = "Simulated", 10**10, 0
        self.capture_error = None
        streams = itertools.cycle([Stream() for _ in range(4)])  # torch has 32
        to_host = torch.Tensor.cpu
        patch.setattr(torch.Tensor, "cpu", lambda tensor: to_host(tensor).clone())
        patch.setattr(choice, "_has_cuda_driver", lambda: True)
        patch.setattr(devices.Cuda, "place", torch.device("cpu"))
        patch.setattr(cuda_graphs, "_idle_streams", [])
        replacements = {
            "is_available": lambda: True,
            "get_device_name": lambda: self.name,
            "get_device_capability": lambda: (6, 1),
            "mem_get_info": lambda: (self.free, 10**10),
            "empty_cache": lambda: None,
            "current_stream": Stream,
            "Stream": lambda: next(streams),
            "stream": lambda stream: contextlib.nullcontext(),
            "graph_pool_handle": dict,
            "CUDAGraph": Graph,
            "graph": self._capturing,
        }
        self.cuda = SimpleNamespace(**replacements)
        self.torch = SimpleNamespace(**vars(torch) | {"cuda": self.cuda})  # other libraries keep the real one
        for module in (devices, cuda_graphs):
            patch.setattr(module, "torch", self.torch)

    @contextlib.contextmanager
    def _capturing(self, graph, pool, stream, capture_error_mode):
        assert pool.get("graphs") != 0, "this pool's graphs are gone"
        pool["graphs"] = pool.get("graphs", 0) + 1
        graph.calls, graph.pool, graph.stream, graph.workspace = [], pool, stream, stream.workspace
        self.captures += 1
        if self.capture_error:
            raise self.capture_error()
        with Recording(graph.calls):
            yield
