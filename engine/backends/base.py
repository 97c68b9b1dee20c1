"""What the rest of the engine asks of a backend."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.forward import Before
from gpt2_play.engine.transformer.taps import UNEDITED, Edit, Site, Taps

Pending = Callable[[], Floats]  # waits for a pass, and gives its logits

PAGE = 64  # positions in a page of the KV cache
MAX_TOKENS = 256  # in one pass; a longer prefill goes in chunks, between which it can be cancelled
WORKING_PAGES = 16  # a model is loaded only where there is room for a text of this many, or for its whole context


def bucket(size: int) -> int:
    """The next power of two. What is sized by it is seldom made again."""
    return 1 << (size - 1).bit_length()


def working_pages(config: Config) -> int:
    return min(-(-config.context // PAGE), WORKING_PAGES)


def working_bytes(config: Config, page_bytes: int) -> int:
    """The memory that a model needs beside its weights: the pages of a text, and the rows of one pass."""
    widest = config.vocabulary + 4 * (config.width + config.hidden)
    return working_pages(config) * page_bytes + 4 * MAX_TOKENS * widest


class RunnerUp(NamedTuple):
    """A token to try in place of the one at `offset` among each sequence's new ones. It stays out of the cache."""

    offset: int
    token: int


@dataclass(frozen=True)
class Batch:
    """New tokens for one pass: as many for each sequence."""

    tokens: Sequence[Sequence[int]]  # [sequences, length]
    starts: Sequence[int]  # the position of each sequence's first new token
    pages: Sequence[Sequence[int]]  # each sequence's pages, from position 0 to its last new token
    wanted: int  # logits are computed for this many of each sequence's last tokens
    edits: Sequence[Edit] = ()  # one for each sequence, or none at all
    # Only on the CPU kernels, with every token wanted and one edit for all. Each adds a last row for each sequence.
    runners_up: Sequence[RunnerUp] = ()  # by offset

    @property
    def length(self) -> int:
        return len(self.tokens[0])

    def positions(self) -> list[int]:
        return [start + offset for start in self.starts for offset in range(self.length)]

    def taps(self, config: Config, captures: Collection[Site] = ()) -> Taps:
        ends = [start + self.length + len(self.runners_up) for start in self.starts]
        return Taps(config, self.edits or [UNEDITED] * len(ends), ends, captures)


class Unusable(Exception):
    """The GPU cannot run this model. The message is a clause that says why."""


class Absent(Unusable):
    """There is no such GPU, which is nothing to remark on unless it was asked for."""


class Backend(Protocol):
    config: Config
    description: str
    page_bytes: int
    notes: tuple[str, ...]  # why it is not the one that was hoped for

    def begin(self, batch: Batch) -> Pending:
        """Start to fill the KV cache and compute logits [sequences * wanted, vocabulary padded with impossible tokens].

        The caller must wait for them before it asks anything else of this backend.
        """

    def copy_page(self, source: int, target: int) -> None: ...

    # The rest is for looking inside.

    def run_blocks(self, batch: Batch, layers: range, residual: Floats | None, taps: Taps) -> Floats:
        """A part of a pass: [sequences, wanted, width], from a residual [sequences, length, width] or the tokens."""

    def product(self, name: str, rows: Floats, before: Before = None) -> Floats:
        """One matrix on up to `MAX_TOKENS` rows, with its bias: [rows, outputs and perhaps padding]."""

    def head_row(self, token: int) -> Floats:
        """The weights [width] that give a token's logit from the normalised residual."""

    def head_bias(self) -> Floats: ...

    def gains(self, name: str) -> Floats:
        """One of `Config.gains`."""
