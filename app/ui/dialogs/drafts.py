"""What is typed in a dialog is stored with the session until it is accepted, and is there when the dialog reopens."""

from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui.widgets.editors import Editor, Field


class Drafts:
    def __init__(self, playground: Playground) -> None:
        self._playground = playground
        self._controls: dict[Editor | Field, tuple[str, str]] = {}  # each with its place and its first text

    def add(self, control: Editor | Field, place: str) -> bool:
        """Returns whether there was a draft to put back."""
        self._controls[control] = place, control.text
        draft = self._playground.session.drafts.get(place)
        if draft is None or draft == control.text:
            return False
        control.put(draft)
        return True

    def store(self) -> None:
        for control, (place, first) in self._controls.items():
            self._playground.keep_draft(place, "" if control.text == first else control.text)

    @property
    def has_any(self) -> bool:
        return any(control.text not in ("", first) for control, (_, first) in self._controls.items())

    def discard(self) -> None:
        for control, (_, first) in self._controls.items():
            control.put(first)
        self.store()

    def finish(self) -> None:
        """What was typed has been accepted."""
        for control, (place, _) in self._controls.items():
            self._controls[control] = place, control.text
        self.store()
