"""The CPU backend: fills a workspace with a batch, and has the team run the program recorded for its shape."""

import copy
import math
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import WORKING_PAGES, Batch, Pending, bucket, working_bytes, working_pages
from gpt2_play.engine.backends.machine import require_memory
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.forward import Before, blocks, forward
from gpt2_play.engine.transformer.taps import Site, Taps

from .attention import part_bytes
from .layout import aligned
from .packing import Arrays, bits_of, full_row, is_table
from .program import Program, Recorder, Watch, Workspace
from .team import Team

PROGRAMS_KEPT = 256
PAGES_AT_ONCE = 8  # large enough for huge pages; the system gives memory only to those that are written


class Packing(NamedTuple):
    bits: float  # of a weight in the layers, on average
    head_bits: int
    kl: float | None  # from the 16-bit form, if it was narrowed


def _page_bytes(config: Config) -> int:
    return config.layers * config.kv_heads * part_bytes(config.head_size)


def bytes_to_work(config: Config) -> int:
    """The memory that a model takes beside its weights, with a text to work on."""
    return working_bytes(config, _page_bytes(config))


class CpuBackend:
    notes: tuple[str, ...] = ()

    def __init__(self, config: Config, arrays: Arrays, team: Team) -> None:
        self.description = f"cpu ×{team.threads}"
        self.page_bytes = _page_bytes(config)
        self.config, self._arrays, self._team = config, arrays, team
        self._watch: Watch | None = None
        self._vocabulary = len(arrays["head.bias"])  # with its padding
        self._programs: dict[Hashable, Program] = {}
        self._make_workspace(working_pages(config))
        self._pages: list[NDArray[np.uint8]] = []
        self._addresses: list[int] = []

    @property
    def streamed_bytes(self) -> int:
        """What a step has to read, whatever its context."""
        return sum(array.nbytes for name, array in self._arrays.items() if not is_table(name))

    @property
    def packing(self) -> Packing:
        sizes = {name: math.prod(shape) for name, shape in self.config.matrices().items() if name != "head"}
        bits = sum(size * bits_of(self._arrays, name) for name, size in sizes.items()) / sum(sizes.values())
        kl = self._arrays["kl"].item() if "kl" in self._arrays else None
        return Packing(bits, bits_of(self._arrays, "head"), kl)

    def begin(self, batch: Batch) -> Pending:
        self._fill(batch)
        taps = batch.taps(self.config)
        shape = len(batch.tokens), batch.length, batch.wanted
        tried = len(batch.runners_up)
        program = self._program("forward", shape, taps.sites, lambda recorder: forward(recorder, self.config), tried)
        logits = self._new_logits(program, len(batch.tokens) * (batch.wanted + tried))
        self._start(program, taps, logits)

        def wait() -> Floats:
            self._team.finish()
            return logits

        return wait

    def with_arrays(self, arrays: Arrays, watch: Watch | None = None) -> "CpuBackend":
        """The same model with some arrays replaced. The two share their pages and workspace, so they take turns."""
        other = copy.copy(self)
        other._arrays, other._watch, other._programs = self._arrays | arrays, watch, {}
        return other

    def run_blocks(self, batch: Batch, layers: range, residual: Floats | None, taps: Taps) -> Floats:
        self._fill(batch)
        sequences, width = len(batch.tokens), self.config.width
        rows = self._space.rows["residual"][: sequences * batch.length, :width]
        if residual is not None:
            rows[:] = residual.reshape(-1, width)

        def record(recorder: Recorder) -> object:
            return blocks(recorder, self.config, layers, recorder.embed())

        self._start(self._program(layers, (sequences, batch.length, batch.wanted), taps.sites, record), taps)
        self._team.finish()
        return rows[len(rows) - sequences * batch.wanted :].reshape(sequences, batch.wanted, width).copy()

    def product(self, name: str, rows: Floats, before: Before = None) -> Floats:
        self._team.finish()
        count, channels = rows.shape
        source = self._space.rows["residual" if before == "norm" else "attended"][:count]
        source[:, :channels] = rows
        program = self._program(name, (1, count, count), frozenset(), lambda each: each.project(name, source, before))
        if name == "head":
            target = self._new_logits(program, count)
        else:
            target = self._space.rows[name.rpartition(".")[2]][:count]
        self._team.begin(program.last_steps, (self, target))
        self._team.finish()
        return target if name == "head" else target.copy()

    def head_row(self, token: int) -> Floats:
        arrays, width = self._arrays, self.config.width
        if "table.head" in arrays:
            row: Floats = arrays["table.head"][token] * arrays["table.head.scales"][token]
        else:
            row = full_row(arrays["head.weights"], token) * arrays["head.balance"]
        return row[:width]

    def head_bias(self) -> Floats:
        return self._arrays.get("table.head.bias", self._arrays["head.bias"])

    def gains(self, name: str) -> Floats:
        return self._arrays[f"{name}.gains"][: self.config.gains()[name]]

    def _fill(self, batch: Batch) -> None:
        self._team.finish()  # an interrupt can have left a pass running, in the memory that is written next
        longest = max(map(len, batch.pages))
        if longest > self._space.pages.shape[1]:
            self._make_workspace(bucket(longest))
        space, positions = self._space, batch.positions()
        tokens = [token for own in batch.tokens for token in own]
        for offset, token in batch.runners_up:
            tokens += [token] * len(batch.starts)
            positions += [start + offset for start in batch.starts]
        self._embed(tokens, positions)
        space.positions[: len(positions)] = positions
        for sequence, pages in enumerate(batch.pages):
            self._reserve(max(pages))
            space.pages[sequence, : len(pages)] = [self._addresses[page] for page in pages]

    def _new_logits(self, program: Program, rows: int) -> Floats:
        logits = aligned((rows, self._vocabulary), np.float32, np.empty)
        program.aim_at(logits)
        return logits

    def _start(self, program: Program, taps: Taps, logits: Floats | None = None) -> None:
        """Run up to the program's last pause, and set the team to work on the rest."""
        for steps, work in program.stretches:
            if len(steps):
                self._team.begin(steps, (self, logits))
                self._team.finish()
            work(taps)
        if len(program.last_steps):
            self._team.begin(program.last_steps, (self, logits))

    def copy_page(self, source: int, target: int) -> None:
        self._team.finish()
        self._reserve(target)
        self._pages[target][:] = self._pages[source]

    def _make_workspace(self, pages: int) -> None:
        """It grows with the text, so that a long context costs nothing until it is used."""
        self._programs.clear()  # they point into the old one
        self._space = Workspace(self.config, self._vocabulary, self._team.threads, pages)

    def _reserve(self, page: int) -> None:
        while len(self._pages) <= page:
            if len(self._pages) >= WORKING_PAGES:  # those before were counted when the model was loaded
                require_memory(PAGES_AT_ONCE * self.page_bytes, "more, for this much text")
            slab = list(aligned((PAGES_AT_ONCE, self.page_bytes), np.uint8))
            addresses = [each.ctypes.data for each in slab]
            self._pages += slab
            self._addresses += addresses

    def _embed(self, tokens: list[int], positions: list[int]) -> None:
        arrays, residual = self._arrays, self._space.rows["residual"][: len(tokens)]
        integers = arrays["table.embedding"].take(tokens, 0)
        scales = arrays["table.embedding.scales"].take(tokens)
        np.multiply(integers, scales[:, None], out=residual)
        if "table.positions" in arrays:
            residual[:, : self.config.width] += arrays["table.positions"].take(positions, 0)

    def _program(
        self,
        name: Hashable,
        shape: tuple[int, int, int],
        sites: frozenset[Site],
        record: Callable[[Recorder], object],
        runners_up: int = 0,
    ) -> Program:
        """`name` stands for what is recorded, and `shape` is the sequences, their length, and the wanted tokens."""
        key = name, shape, sites, runners_up
        if key not in self._programs:
            if len(self._programs) == PROGRAMS_KEPT:
                del self._programs[next(iter(self._programs))]
            recorder = Recorder(self.config, self._arrays, self._space, *shape, sites, self._watch, runners_up)
            record(recorder)
            self._programs[key] = recorder.program()
        return self._programs[key]
