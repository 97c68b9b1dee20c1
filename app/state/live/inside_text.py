"""The text of the Inside tab: all that the model read, with any template and notes, and then the rest of the branch."""

from collections.abc import Sequence
from typing import NamedTuple

from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.passage import Passage
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.prefixes import common_length
from gpt2_play.engine.protocol.insides import Insides
from gpt2_play.engine.protocol.prompts import Prompt, Role, Text, Tokens, Turn, messages, split_notes
from gpt2_play.engine.protocol.tokens import Token

from .inspector import why_no_odds

AROUND = 1000  # tokens of the branch that are shown on each side of the cursor
MATCHED = 8  # tokens before the cursor that must agree, for the text on show to be kept


def _can_look_at(branch: Branch, index: int) -> bool:
    is_unpredicted = index == 0 and bool(branch.tokens) and branch.tokens[0].logprob is None
    return not is_unpredicted and why_no_odds(branch, index) is None


def nearest_place(branch: Branch, index: int, direction: int = -1) -> int:
    """Where the model had a token to choose: not before the first, nor in a person's message."""
    index = min(max(index, branch.first_shown), len(branch.tokens))
    earlier, later = range(index, branch.first_shown - 1, -1), range(index, len(branch.tokens) + 1)
    searches = (earlier, later) if direction < 0 else (later, earlier)
    return next((at for places in searches for at in places if _can_look_at(branch, at)), index)


class ModelText(Passage):
    def __init__(self) -> None:
        super().__init__()
        self._pieces: list[bytes] = []
        self._headings: dict[int, Role] = {}
        self._index = 0  # of the cursor, in the branch

    def heading(self, index: int) -> Role | None:
        return self._headings.get(index)

    def fill(self, branch: Branch, index: int, insides: Insides | None) -> None:
        """Until the model has answered, the text stays where it is if it can, and only the cursor moves."""
        read = insides.pieces if insides else self._kept(branch, index)
        start = index if read else max(index - AROUND, 0)
        shown = range(start, min(index + AROUND, len(branch.tokens)))
        pieces = [*read, *(branch.tokens[at].piece for at in shown)]
        if insides and index >= len(branch.tokens):
            pieces.append(insides.target.piece)
        headings = {len(read) + at - start: role for at in shown if (role := branch.heading(at))}
        moved_headings = headings.items() ^ self._headings.items()
        same = min([common_length(pieces, self._pieces), *(position for position, _ in moved_headings)])
        self.tokens[same:] = [Token(None, piece) for piece in pieces[same:]]
        self.changed_from = min(self.changed_from, same)
        self._pieces, self._headings, self._index = pieces, headings, index
        self.move_cursor(len(read) + index - start)

    def _kept(self, branch: Branch, index: int) -> Sequence[bytes]:
        read = self._pieces[: max(self.position + index - self._index, 0)]
        last = [token.piece for token in branch.tokens[max(index - MATCHED, 0) : index]]
        return read if last and read[-len(last) :] == last and not self._headings else ()

    def index_in(self, branch: Branch, position: int) -> int:
        """The branch's token at a position of this text. A template's own tokens are skipped."""
        if position >= self.position:
            return self._index + position - self.position
        read = b"".join(self._pieces[: self.position])
        wanted, start = sum(map(len, self._pieces[:position])), len(read)
        for index in reversed(range(min(self._index, len(branch.tokens)))):
            if (found := read.rfind(branch.tokens[index].piece, 0, start)) >= 0:
                start = found
            if start <= wanted:
                return index
        return 0


class Swap(NamedTuple):
    """What makes a trace's second prompt. It lacks the end that both share, so it holds as the cursor moves."""

    old: str
    new: str

    @classmethod
    def between(cls, old: str, new: str) -> "Swap":
        if old == new:
            raise PlayError("The two prompts are the same; change a word")
        shared = common_length(old[::-1], new[::-1])
        return cls(old[: len(old) - shared], new[: len(new) - shared])

    def of(self, text: str) -> str | None:
        return self.new + text[len(self.old) :] if text.startswith(self.old) else None


def _swappable(prompt: Prompt) -> range:
    """The spans of a story, or of a chat's last message."""
    if not messages(prompt):
        _, story = split_notes(prompt)
        start = prompt.index(story[0])
        return range(start, start + len(story))
    start = max((place for place, span in enumerate(prompt) if span == Turn("user")), default=0) + 1
    return range(start, next((at for at in range(start, len(prompt)) if isinstance(prompt[at], Turn)), len(prompt)))


def _text_of(prompt: Prompt) -> str:
    return "".join(span.text for span in prompt if isinstance(span, Text | Tokens))


def swappable_text(prompt: Prompt) -> str:
    spans = _swappable(prompt)
    return _text_of(prompt[spans.start : spans.stop])


def swapped(prompt: Prompt, swap: Swap) -> Prompt | None:
    """Spans after the change keep their ids, as their text could be split another way."""
    spans = _swappable(prompt)
    for last in spans:
        if (text := swap.of(_text_of(prompt[spans.start : last + 1]))) is not None:
            return (*prompt[: spans.start], Text(text), *prompt[last + 1 :])
    return None
