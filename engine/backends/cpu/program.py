"""Recording the forward pass as a table of steps, which `team.py` then runs: a CUDA graph for the CPU."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import MAX_TOKENS, PAGE
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.forward import Before
from gpt2_play.engine.transformer.taps import Site, Taps

from . import layout
from .attention import QUERIES_PER_TASK
from .layout import FULL_BLOCK, GROUP, PANEL, aligned, whole_groups
from .packing import Arrays, bits_of
from .products import any_tile
from .tuning import ABREAST, STREAMS, TALLEST

ACTIVATIONS = {"gelu_tanh": layout.GELU_TANH, "gelu_erf": layout.GELU_ERF, "relu": layout.RELU, "silu": layout.SILU}
PREPARATIONS = {None: layout.QUANTISE, "norm": layout.NORMALISE, "activation": layout.ACTIVATE, "gate": layout.GATE}
TASKS_PER_THREAD = 4  # so that a fast core takes over from a slow one

Watch = Callable[[str, Floats], None]  # is shown a matrix's name, and its inputs [rows, inputs] as they are multiplied


class Workspace:
    """The buffers that steps point into, for texts of up to `pages` pages."""

    def __init__(self, config: Config, vocabulary: int, threads: int, pages: int) -> None:
        sizes = {"residual": config.width, "normalised": config.width, "attended": config.heads * config.head_size}
        sizes |= {name.rpartition(".")[2]: outputs for name, (outputs, _) in config.matrices().items()}
        sizes["head"] = 0  # each pass brings its own logits, which spares copying them
        self.rows: dict[str, Floats] = {
            name: aligned((MAX_TOKENS, whole_groups(size)), np.float32) for name, size in sizes.items()
        }
        head_width = whole_groups(config.head_size)
        widest = whole_groups(max(config.width, config.hidden, config.heads * head_width))
        self.integers = aligned((MAX_TOKENS, widest), np.int16)
        self.scales = aligned((MAX_TOKENS, widest // GROUP), np.float32)
        self.positions = np.zeros(MAX_TOKENS, np.int64)
        self.pages = np.zeros((MAX_TOKENS, pages), np.int64)
        self.scores = np.zeros((config.heads, pages * PAGE), np.float32)
        self.rotations = {rope: rope.rotations(pages * PAGE) for rope in config.ropes}
        for_attention = 4 * TALLEST * (pages * PAGE + head_width + 2 * PAGE)
        for_wide_panels = ABREAST * widest // GROUP * FULL_BLOCK
        for_likely_tokens = 8 * (whole_groups(vocabulary) + 1)
        scratch_bytes = max(for_attention, for_wide_panels, for_likely_tokens)
        self.scratch = aligned((threads, whole_groups(scratch_bytes)), np.uint8)

    def prepared(self, rows: int, inputs: int) -> Floats:
        """What `integers` and `scales` stand for, before a product."""
        groups = rows * whole_groups(inputs) // GROUP
        integers = self.integers.reshape(-1, GROUP)[:groups]
        values: Floats = integers * self.scales.reshape(-1, 1)[:groups]
        return values.reshape(rows, -1)


class Pause(NamedTuple):
    """Work for Python, between two steps."""

    before_step: int
    work: Callable[[Taps], None]


class Program:
    def __init__(self, steps: NDArray[np.void], first_of_head: int, pauses: list[Pause]) -> None:
        self._head_targets = steps["target"][first_of_head:]
        cuts = [0, *(pause.before_step for pause in pauses)]
        self.stretches = [
            (steps[start : pause.before_step], pause.work) for start, pause in zip(cuts, pauses, strict=False)
        ]
        self.last_steps = steps[cuts[-1] :]  # all of them, in a pass with no taps

    def aim_at(self, logits: Floats) -> None:
        self._head_targets.fill(logits.ctypes.data)


@dataclass
class Recorder:
    """The transformer's operations on rows of a workspace. Each notes what to do, and computes nothing."""

    config: Config
    arrays: Arrays
    space: Workspace
    sequences: int
    length: int
    wanted_tokens: int
    sites: frozenset[Site]
    watch: Watch | None = None
    runners_up: int = 0

    def __post_init__(self) -> None:
        self._steps = 0
        self._fields: defaultdict[str, dict[int, float]] = defaultdict(dict)  # by name, and then by step
        self._pauses: list[Pause] = []
        self._last_product = 0  # where its steps begin
        self._shapes = self.config.matrices()
        self._threads = len(self.space.scratch)
        self._most_tasks = min(self._threads * TASKS_PER_THREAD, layout.MOST_TASKS)

    def program(self) -> Program:
        space, steps = self.space, np.zeros(self._steps, layout.STEP)
        for name, values in self._fields.items():
            steps[name][list(values)] = list(values.values())
        for name in ("integers", "scales", "scratch"):
            steps[name] = getattr(space, name).ctypes.data
        steps["scratch_bytes"] = space.scratch.shape[1]
        return Program(steps, self._last_product, self._pauses)

    def _record(self, operation: int, tasks: int, **fields: Any) -> None:
        if tasks and fields["rows"]:
            fields |= {"operation": operation, "tasks": min(tasks, layout.MOST_TASKS)}
            for name, value in fields.items():
                self._fields[name][self._steps] = value.ctypes.data if isinstance(value, np.ndarray) else value
            self._steps += 1

    def embed(self) -> Floats:
        return self.space.rows["residual"][: self.sequences * (self.length + self.runners_up)]

    def _pause(self, work: Callable[[Taps], None]) -> None:
        self._pauses.append(Pause(self._steps, work))

    def wanted(self, rows: Floats) -> Floats:
        last = rows[len(rows) - self.sequences * (self.wanted_tokens + self.runners_up) :]
        if self.sequences > 1 and 0 < self.wanted_tokens < self.length:  # they lie apart, and steps need them together
            apart = rows.reshape(self.sequences, self.length, -1)[:, -self.wanted_tokens :]
            self._pause(lambda _: np.copyto(last.reshape(apart.shape), apart.copy()))
        return last

    def tap(self, site: Site, rows: Floats) -> Floats:
        if site in self.sites and len(rows):
            channels = self.config.heads * self.config.head_size if site.name == "z" else self.config.width
            by_sequence = rows.reshape(self.sequences, -1, rows.shape[1])[..., :channels]
            self._pause(lambda taps: taps.apply(site, by_sequence))
        return rows

    def project(self, name: str, rows: Floats, before: Before = None, onto: Floats | None = None) -> Floats:
        count, bias = len(rows), self.arrays[f"{name}.bias"]
        target = self.space.rows[name.rpartition(".")[2]][:count] if onto is None else onto
        bits = bits_of(self.arrays, name)
        shape = {"rows": count, "inputs": self._shapes[name][1], "outputs": len(bias), "bits": bits}
        self._prepare(name, rows, before, shape)
        if watch := self.watch:
            self._pause(lambda _: watch(name, self.space.prepared(count, shape["inputs"])))
        self._last_product = self._steps
        product = shape | {"target": target, "bias": bias, "tile": any_tile()}
        tasks = min(len(bias) // (PANEL * STREAMS), self._most_tasks)
        weights = self.arrays[f"{name}.weights"]
        self._record(layout.MULTIPLY, tasks, **product, weights=weights, accumulates=onto is not None)
        if name == "head" and bits < 16:
            self._refine(product | {"bias": self.arrays["table.head.bias"]})
        return target

    def _prepare(self, name: str, rows: Floats, before: Before, shape: dict[str, int]) -> None:
        self._record(
            PREPARATIONS[before],
            min(len(rows), self._most_tasks),
            **shape,
            source=rows,
            target=self.space.rows["normalised"],
            centres=self.config.norm == "layer",
            epsilon=self.config.epsilon,
            activation=ACTIVATIONS[self.config.activation],
            balance=self.arrays[f"{name}.balance"],
            centre=self.arrays[f"{name}.centre"],
        )

    def _refine(self, product: dict[str, Any]) -> None:
        """A narrow head is only a first look. The tokens that hold nearly all of the odds are scored again."""
        threshold = self.arrays["head.refined_above"].item()
        self._record(layout.FIND_THRESHOLD, product["rows"], **product, threshold=threshold)
        self._record(
            layout.REFINE,
            self._threads,
            **product,
            source=self.space.rows["normalised"],
            weights=self.arrays["table.head"],
            weight_scales=self.arrays["table.head.scales"],
        )

    def add_normalised(self, name: str, rows: Floats, onto: Floats) -> Floats:
        self._record(
            layout.ADD_NORMALISED,
            min(len(rows), self._most_tasks),
            rows=len(rows),
            inputs=self.config.width,
            source=rows,
            target=onto,
            epsilon=self.config.epsilon,
            gains=self.arrays[f"{name}.gains"],
        )
        return onto

    def attend(self, layer: int, qkv: Floats, only_wanted: bool) -> Floats:
        in_line = slice(0, self.sequences * self.length)
        if self.runners_up:
            self._write_kv(layer, qkv, in_line)
        # A runner-up overwrites the slot of the token whose place it takes, so the furthest comes first.
        for first in reversed(range(in_line.stop, len(qkv), self.sequences)):
            self._write_kv(layer, qkv, slice(first, first + self.sequences))
            self._attend(layer, slice(first, first + self.sequences), attending=1)
        self._write_kv(layer, qkv, in_line)
        self._attend(layer, in_line, self.wanted_tokens if only_wanted else self.length)
        target = self.space.rows["attended"][: len(qkv)]
        return self.wanted(target) if only_wanted else target

    def _attention_fields(self, layer: int, rows: slice) -> dict[str, Any]:
        config, space = self.config, self.space
        return {
            "rows": rows.stop - rows.start,
            "layer": layer,
            "length": (rows.stop - rows.start) // self.sequences,
            "heads": config.heads,
            "kv_heads": config.kv_heads,
            "head_size": config.head_size,
            "positions": space.positions[rows],
            "pages": space.pages,
            "page_columns": space.pages.shape[1],
        }

    def _write_kv(self, layer: int, qkv: Floats, rows: slice) -> None:
        fields = self._attention_fields(layer, rows) | self._norm_and_rope(layer)
        self._record(layout.WRITE_KV, self.config.kv_heads, **fields, source=qkv[rows], inputs=qkv.shape[1])

    def _attend(self, layer: int, rows: slice, attending: int) -> None:
        config, space = self.config, self.space
        target = space.rows["attended"][rows]
        of_scores = Site(layer, "attn_scores")
        window = config.layer(layer).window or space.pages.shape[1] * PAGE
        blocks = -(-attending * (config.heads // config.kv_heads) // QUERIES_PER_TASK)
        pieces = self.sequences * config.kv_heads * blocks
        self._record(
            layout.ATTEND,
            pieces if blocks > 1 else min(pieces, max(config.kv_heads, self._most_tasks)),
            **self._attention_fields(layer, rows),
            target=target,
            outputs=target.shape[1],
            attending=attending,
            window=window,
            scores=space.scores if of_scores in self.sites else 0,
        )
        if of_scores in self.sites:
            assert len(target) == 1
            self._pause(
                lambda taps: taps.apply(of_scores, space.scores[None, :, : min(space.positions[0] + 1, window)])
            )

    def _norm_and_rope(self, index: int) -> dict[str, Any]:
        layer = self.config.layer(index)
        fields: dict[str, Any] = {}
        if layer.qk_norm:
            fields["epsilon"] = self.config.epsilon
            fields["query_gains"] = self.arrays[f"{index}.query_norm.gains"]
            fields["key_gains"] = self.arrays[f"{index}.key_norm.gains"]
        if layer.rope:
            fields["turned"] = layer.rope.channels
            fields["rotations"] = self.space.rotations[layer.rope]
        return fields
