"""Recording the forward pass as a table of steps, which `team.py` then runs: a CUDA graph for the CPU."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import MAX_TOKENS, PAGE
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.forward import Before

from . import layout
from .attention import QUERIES_PER_TASK
from .layout import FULL_BLOCK, GROUP, PANEL, aligned, whole_groups
from .packing import Packing
from .tuning import ABREAST, STREAMS, TALLEST
from .weight_cache import Arrays

ACTIVATIONS = {"gelu_tanh": layout.GELU_TANH, "gelu_erf": layout.GELU_ERF, "relu": layout.RELU, "swiglu": layout.SWIGLU}
TASKS_PER_THREAD = 4  # enough to even out the threads


class Workspace:
    """The buffers that steps point into. The system gives them memory only as they are used."""

    def __init__(self, config: Config, vocabulary: int, threads: int) -> None:
        matrices = config.matrices()
        sizes = {kind: matrices[f"0.{kind}"][0] for kind in ("qkv", "up")}
        sizes |= {"residual": config.width, "normalised": config.width, "attended": matrices["0.attn_out"][1]}
        sizes["head"] = 0  # each pass brings its own logits, which spares copying them
        self.rows: dict[str, Floats] = {
            name: aligned((MAX_TOKENS, whole_groups(size)), np.float32) for name, size in sizes.items()
        }
        head_width = whole_groups(config.head_size)
        widest = whole_groups(max(config.width, config.hidden, config.heads * head_width))
        self.integers = aligned((MAX_TOKENS, widest), np.int16)
        self.scales = aligned((MAX_TOKENS, widest // GROUP), np.float32)
        self.positions = np.zeros(MAX_TOKENS, np.int64)
        self.rotations = np.zeros((MAX_TOKENS, 2, config.head_size // 2), np.float32)
        self.pages = np.zeros((MAX_TOKENS, -(-config.context // PAGE)), np.int64)
        for_attention = 4 * TALLEST * (config.context + head_width + 2 * PAGE)
        scratch_bytes = max(for_attention, ABREAST * widest // GROUP * FULL_BLOCK, 8 * (whole_groups(vocabulary) + 1))
        self.scratch = aligned((threads, whole_groups(scratch_bytes)), np.uint8)


class Program:
    def __init__(self, steps: NDArray[np.void], first_of_head: int) -> None:
        self.steps = steps
        self._head_targets = steps["target"][first_of_head:]

    def aim_at(self, logits: Floats) -> None:
        self._head_targets.fill(logits.ctypes.data)


@dataclass
class Recorder:
    """The transformer's operations on rows of a workspace. Each notes what to do, and computes nothing."""

    config: Config
    arrays: Arrays
    packing: Packing
    space: Workspace
    sequences: int
    length: int
    wanted_tokens: int

    def __post_init__(self) -> None:
        self._steps: list[dict[str, Any]] = []
        self._last_product = 0  # where its steps begin
        self._shapes = self.config.matrices()
        self._most_tasks = min(len(self.space.scratch) * TASKS_PER_THREAD, layout.MOST_TASKS)

    def program(self) -> Program:
        names = layout.STEP.names or ()
        steps = np.array([tuple(step.get(name, 0) for name in names) for step in self._steps], layout.STEP)
        return Program(steps, self._last_product)

    def _record(self, operation: int, tasks: int, **fields: Any) -> None:
        if not tasks or not fields["rows"]:
            return
        space = self.space
        fields |= {"integers": space.integers, "scales": space.scales, "scratch": space.scratch}
        step = {name: value.ctypes.data if isinstance(value, np.ndarray) else value for name, value in fields.items()}
        step |= {
            "operation": operation,
            "tasks": min(tasks, layout.MOST_TASKS),
            "scratch_bytes": space.scratch.shape[1],
        }
        self._steps.append(step)

    def embed(self) -> Floats:
        return self.space.rows["residual"][: self.sequences * self.length]

    def wanted(self, rows: Floats) -> Floats:
        return rows[len(rows) - self.sequences * self.wanted_tokens :]

    def project(self, name: str, rows: Floats, before: Before = None, onto: Floats | None = None) -> Floats:
        config, count, normalised = self.config, len(rows), self.space.rows["normalised"]
        operation, mode = {
            None: (layout.QUANTISE, 0),
            "norm": (layout.NORMALISE, config.norm == "layer"),
            "activation": (layout.ACTIVATE, ACTIVATIONS[config.activation]),
        }[before]
        bias, bits = self.arrays[f"{name}.bias"], self.packing.bits(name)
        target = self.space.rows[name.rpartition(".")[2]][:count] if onto is None else onto
        shape = {"rows": count, "inputs": self._shapes[name][1], "outputs": len(bias)}
        self._record(
            operation, min(count, self._most_tasks), **shape,
            mode=mode, bits=bits, epsilon=config.epsilon, source=rows, target=normalised,
            balance=self.arrays[f"{name}.balance"],
        )  # fmt: skip
        self._last_product = len(self._steps)
        product = shape | {"target": target, "bias": bias}
        # Each task starts its streams of weights cold, so there are few while memory is the limit.
        threads = len(self.space.scratch)
        tasks = min(len(bias) // (PANEL * STREAMS), self._most_tasks if count > TALLEST or name == "head" else threads)
        weights = {"weights": self.arrays[f"{name}.weights"], "bits": bits}
        self._record(layout.MULTIPLY, tasks, **product, **weights, mode=onto is not None)
        if name == "head" and bits < 16:
            exact = {"weights": self.arrays["table.head"], "balance": self.arrays["table.head.scales"]}
            self._record(layout.FIND_THRESHOLD, count, **product, threshold=self.packing.refined_above)
            self._record(layout.REFINE, threads, **product, **exact, source=normalised)
        return target

    def attend(self, layer: int, qkv: Floats, only_wanted: bool) -> Floats:
        config, space = self.config, self.space
        target = space.rows["attended"][: len(qkv)]
        shared = {
            "rows": len(qkv), "inputs": qkv.shape[1], "outputs": target.shape[1], "source": qkv, "target": target,
            "length": self.length, "heads": config.heads, "kv_heads": config.kv_heads, "head_size": config.head_size,
            "positions": space.positions, "rotations": space.rotations if config.rope_base else 0,
            "pages": space.pages, "page_columns": space.pages.shape[1], "layer": layer,
        }  # fmt: skip
        self._record(layout.WRITE_KV, config.kv_heads, **shared)
        tokens = self.wanted_tokens if only_wanted else self.length
        blocks = -(-tokens * (config.heads // config.kv_heads) // QUERIES_PER_TASK)
        pieces = self.sequences * config.kv_heads * blocks
        tasks = pieces if blocks > 1 else min(pieces, max(config.kv_heads, self._most_tasks))
        self._record(layout.ATTEND, tasks, **shared, mode=tokens)
        return self.wanted(target) if only_wanted else target
