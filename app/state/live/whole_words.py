"""A run whose rows end on whole words, as proposals do."""

import codecs
from collections import defaultdict
from collections.abc import Sequence

from gpt2_play.app.state.document.branch import Branch
from gpt2_play.engine.protocol.events import Event, Finished, Generated, Generation

from .runs import LiveRun

LONGEST_WORD = 8  # tokens; a longer run without a space is of a script that has none
WORD_ENDS = tuple(".,;:!?…。，！？")


def _spelt(events: Sequence[Generated]) -> bytes:
    return b"".join(event.token.piece for event in events)


def _is_whole_characters(spelt: bytes) -> bool:
    return codecs.utf_8_decode(spelt, "replace", False)[1] == len(spelt)


class WholeWordsRun(LiveRun):
    """A word joins its branch only once it is known to have ended. One that the length cuts short never does."""

    def __init__(self, branches: Sequence[Branch], length: int | None = None) -> None:
        super().__init__(branches, length)
        self._words: dict[int, list[Generated]] = defaultdict(list)  # that each row is in the middle of

    def handle(self, event: Event[Generation]) -> None:
        super().handle(event)
        if isinstance(event, Finished):
            ends_by_itself = _spelt(self._words[event.row]).decode(errors="replace").endswith(WORD_ENDS)
            if event.reason != "length" or ends_by_itself:
                self._release(event.row)
                super().handle(event)  # as each token resets the outcome

    def _append(self, event: Generated) -> None:
        word = self._words[event.row]
        spelt = _spelt(word)
        has_ended = spelt.strip() and event.token.piece[:1].isspace()
        if has_ended or (len(word) >= LONGEST_WORD and _is_whole_characters(spelt)):
            self._release(event.row)
        self._words[event.row].append(event)

    def _release(self, row: int) -> None:
        for event in self._words.pop(row, []):
            super()._append(event)
