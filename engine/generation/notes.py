"""Notes as ids, and where in a text the author's note goes.

Its place depends only on the text before it and on the text's length, so a seed gives the same text however a run is
split. It moves a stride at a time, because each move has the model read all that follows it again.
"""

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.prompts import Notes
from gpt2_play.engine.tokenizing.base import Tokenizer

from .kv_cache import Ids

if TYPE_CHECKING:
    from .history import History

STRIDE = 64  # tokens between moves; also how far back a break in the text is looked for
SENTENCE_ENDS = (b".", b"!", b"?", "…".encode())
CLOSERS = "\"')]”’".encode()
INSIDE_CHARACTER, INSIDE_WORD, BETWEEN_WORDS, BETWEEN_SENTENCES, BETWEEN_LINES = range(5)


class NoteIds(NamedTuple):
    pinned: Ids = ()  # with the blank line that follows them
    author: Ids = ()
    new_line: Ids = ()
    history: "History | None" = None  # a chat has no notes, and its window is made of whole turns

    @property
    def cost(self) -> int:
        return len(self.pinned) + len(self.author_as_line(True))

    def author_as_line(self, is_at_line_start: bool) -> Ids:
        """It costs the same wherever it stands."""
        if not self.author:
            return ()
        if is_at_line_start:
            return self.author + self.new_line * 2
        return self.new_line + self.author + self.new_line

    def room(self, context: int) -> int:
        """The tokens that are left for the text."""
        if self.cost > context // 2:
            raise PlayError(
                f"The notes take {self.cost:,} tokens, and may take at most {context // 2:,}, "
                f"which is half of this model's context; shorten them"
            )
        return context - self.cost


NO_NOTE_IDS = NoteIds()


@functools.lru_cache(maxsize=8)
def encode_notes(tokenizer: Tokenizer, notes: Notes) -> NoteIds:
    if not notes:
        return NO_NOTE_IDS
    new_line = tuple(tokenizer.encode("\n", False, False))
    pinned = tuple(tokenizer.encode(notes.pinned.strip(), True, True))
    author = tuple(tokenizer.encode(notes.author.strip(), True, False))
    return NoteIds(pinned and pinned + new_line * 2, author, new_line)


def _stride(room: int) -> int:
    return max(min(STRIDE, room // 8), 1)


def latest_place(length: int, room: int) -> int:
    """The note stands here or a little earlier. A quarter of a stride always follows, for the model to go on from."""
    stride = _stride(room)
    return max(length - stride // 4 - 1, 0) // stride * stride


def _kind_of_gap(before: bytes, after: bytes) -> int:
    if b"\x80" <= after[:1] < b"\xc0":
        return INSIDE_CHARACTER
    if before.endswith(b"\n") and not after.startswith(b"\n"):
        return BETWEEN_LINES
    if not after[:1].isspace():
        return INSIDE_WORD
    return BETWEEN_SENTENCES if before.rstrip(CLOSERS).endswith(SENTENCE_ENDS) else BETWEEN_WORDS


def place_of_note(pieces: Sequence[bytes], ids: Ids, first: int, room: int) -> tuple[int, bool]:
    """The token that the note stands before, which is `first` or later, and whether that begins a line."""
    latest = latest_place(len(ids), room)

    def kind(place: int) -> int:
        if place == first:
            return BETWEEN_LINES
        before = b"".join(pieces[token] for token in ids[max(place - 3, first) : place])  # a quote may take two
        return _kind_of_gap(before, pieces[ids[place]])

    places = range(max(latest - _stride(room) + 1, first), latest + 1)
    best, place = max(((kind(place), place) for place in places), default=(BETWEEN_LINES, first))
    return place, best == BETWEEN_LINES
