"""The CPU backend: fills a workspace with a batch, and has the team run the program recorded for its shape."""

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.backends.base import WORKING_PAGES, Batch, Pending, bucket, working_bytes, working_pages
from gpt2_play.engine.backends.machine import require_memory
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.forward import forward

from .attention import part_bytes
from .layout import aligned
from .packing import Packing, packed_bytes
from .program import Program, Recorder, Workspace
from .team import Team
from .weight_cache import Arrays, is_table

PROGRAMS_KEPT = 64
PAGES_AT_ONCE = 8  # large enough for huge pages; the system gives memory only to those that are written


def _page_bytes(config: Config) -> int:
    return config.layers * config.kv_heads * part_bytes(config.head_size)


def needed_bytes(config: Config, packing: Packing) -> int:
    """The memory that a packed model takes, with a text to work on. Its tables are mapped, and take none."""
    matrices = sum(packed_bytes(shape, packing.bits(name)) for name, shape in config.matrices().items())
    return matrices + working_bytes(config, _page_bytes(config))


class CpuBackend:
    notes: tuple[str, ...] = ()

    def __init__(self, config: Config, arrays: Arrays, packing: Packing, team: Team) -> None:
        self.description = f"cpu ×{team.threads}"
        self.page_bytes = _page_bytes(config)
        self._config, self._arrays, self._packing, self._team = config, arrays, packing, team
        self._vocabulary = len(arrays["head.bias"])  # with its padding
        self._programs: dict[tuple[int, int, int], Program] = {}
        self._make_workspace(working_pages(config))
        self._pages: list[NDArray[np.uint8]] = []
        self._addresses: list[int] = []

    @property
    def streamed_bytes(self) -> int:
        """What a step has to read, whatever its context."""
        return sum(array.nbytes for name, array in self._arrays.items() if not is_table(name))

    def begin(self, batch: Batch) -> Pending:
        self._team.finish()  # an interrupt can have left a pass running, in the memory that is written next
        longest = max(map(len, batch.pages))
        if longest > self._space.pages.shape[1]:
            self._make_workspace(bucket(longest))
        space, positions = self._space, batch.positions()
        self._embed([token for tokens in batch.tokens for token in tokens], positions)
        space.positions[: len(positions)] = positions
        for sequence, pages in enumerate(batch.pages):
            self._reserve(max(pages))
            space.pages[sequence, : len(pages)] = [self._addresses[page] for page in pages]
        program = self._program(len(batch.tokens), batch.length, batch.wanted)
        logits = aligned((len(batch.tokens) * batch.wanted, self._vocabulary), np.float32, np.empty)
        program.aim_at(logits)
        self._team.begin(program.steps, (self, logits))

        def wait() -> Floats:
            self._team.finish()
            return logits

        return wait

    def copy_page(self, source: int, target: int) -> None:
        self._team.finish()
        self._reserve(target)
        self._pages[target][:] = self._pages[source]

    def _make_workspace(self, pages: int) -> None:
        """It grows with the text, so that a long context costs nothing until it is used."""
        self._programs.clear()  # they point into the old one
        self._space = Workspace(self._config, self._vocabulary, self._team.threads, pages)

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
            residual[:, : self._config.width] += arrays["table.positions"].take(positions, 0)

    def _program(self, sequences: int, length: int, wanted: int) -> Program:
        key = (sequences, length, wanted)
        if key not in self._programs:
            if len(self._programs) == PROGRAMS_KEPT:
                del self._programs[next(iter(self._programs))]
            recorder = Recorder(self._config, self._arrays, self._packing, self._space, *key)
            forward(recorder, self._config)
            self._programs[key] = recorder.program()
        return self._programs[key]
