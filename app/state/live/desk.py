"""Writing in the text itself: the story's manuscript while it is open, and what the model does between keys."""

import time

from gpt2_play.app.state.document.editing import BranchEditor
from gpt2_play.app.state.document.manuscript import Manuscript

PAUSE = 0.4  # seconds without a key, after which the model reads the text again


class Desk:
    def __init__(self, editor: BranchEditor, caret_at: int | None) -> None:
        """The caret begins at a token, or at the end."""
        self.manuscript = manuscript = Manuscript(editor)
        manuscript.select(len(manuscript.text) if caret_at is None else manuscript.offset_of_token(caret_at))
        self.words = 0  # as of the last pause
        self.is_typing = False
        self._typed_at = 0.0
        self._settled: tuple[object, ...] = ()
        self._cursor = manuscript.branch.cursor  # as it was last put
        self.settle()

    def note_key(self) -> None:
        self.is_typing, self._typed_at = True, time.monotonic()

    def follow(self, is_running: bool) -> bool:
        """Returns whether a pause has just begun."""
        self.manuscript.follow()
        was_typing = self.is_typing
        self.is_typing = was_typing and not is_running and time.monotonic() < self._typed_at + PAUSE
        if not self.is_typing and not is_running:
            self.settle()
        return was_typing and not self.is_typing

    def settle(self) -> None:
        """Put the cursor, which the odds and the commands go by, at the caret. It walks the text, so keys do not."""
        manuscript, branch = self.manuscript, self.manuscript.branch
        manuscript.follow()
        was_split_anew = self._settled[:1] == (branch.head,) and self._settled[1] != len(branch.tokens)
        if branch.cursor is not None and branch.cursor != self._cursor and not was_split_anew:  # by a search, say
            manuscript.select(manuscript.offset_of_token(branch.cursor))
        if (now := (branch.head, len(branch.tokens), manuscript.caret, manuscript.text)) != self._settled:
            self._settled = now
            self.words = len(manuscript.text.split())
            manuscript.put_cursor_at_caret()
        self._cursor = branch.cursor

    def make_way(self, at_caret: bool) -> None:
        """End the text where the model will go on. A last space goes, as the model's next word brings its own."""
        manuscript = self.manuscript
        manuscript.follow()
        text = manuscript.text
        end = manuscript.caret if at_caret else len(text)
        is_last_typed = not manuscript.branch.head.is_generated
        if text.endswith(" ", 0, end) and text[max(end - 2, 0) : end - 1].strip() and (at_caret or is_last_typed):
            end -= 1
        manuscript.select(end)
        if text[end:] == " ":
            manuscript.select(end, len(text))
            manuscript.write("")  # a space is not worth a version
        elif end < len(text):
            manuscript.end_at_caret()
        self.settle()
