"""What is typed in a dialog is stored with the session until it is accepted, and is there when the dialog reopens."""

from typing import NamedTuple, Protocol

from gpt2_play.app.ui.widgets.editors import Editor, Field


class DraftStore(Protocol):
    def draft(self, place: str) -> str | None: ...
    def keep_draft(self, place: str, text: str) -> None: ...


class Kept(NamedTuple):
    place: str
    first_text: str


class Drafts:
    _store: DraftStore  # given by whoever opens the dialog

    def __init__(self) -> None:
        self._controls: dict[Editor | Field, Kept] = {}

    def keep_in(self, store: DraftStore) -> None:
        self._store = store

    def add(self, control: Editor | Field, place: str) -> bool:
        """Returns whether there was a draft to put back."""
        self._controls[control] = Kept(place, control.text)
        draft = self._store.draft(place)
        if draft is None or draft == control.text:
            return False
        control.put(draft)
        return True

    def store(self) -> None:
        for control, kept in self._controls.items():
            self._store.keep_draft(kept.place, "" if control.text == kept.first_text else control.text)

    def discard(self) -> None:
        for control, kept in self._controls.items():
            control.put(kept.first_text)
        self.store()

    def finish(self) -> None:
        """What was typed has been accepted."""
        for control, kept in self._controls.items():
            self._controls[control] = Kept(kept.place, control.text)
        self.store()
