"""The model picker."""

from collections.abc import Callable

from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input

from ....engine.catalogue import KNOWN_MODELS
from ....engine.errors import PlayError
from ....engine.hub import downloaded
from ....engine.protocol import Model
from ...state.playground import Playground
from .dialog import Choose, Field, row

NAME_WIDTH = 17


def _listed(playground: Playground) -> list[tuple[Content, Model]]:
    listed = []
    for name, known in KNOWN_MODELS.items():
        state = "downloaded" if downloaded(name) else f"↓ {known.download}"
        listed.append((row(name, f"{known.parameters:>4}  {state:<11} {known.about}", NAME_WIDTH), Model(name)))
    recent = (model for model in playground.preferences.recent if model.name not in KNOWN_MODELS)
    listed += [(row(model.label, f"recent: {model.name}", NAME_WIDTH), model) for model in recent]
    if playground.options.server:
        listed.insert(0, (row("server", playground.options.server, NAME_WIDTH), Model("", remote=True)))
    return listed


class ModelPicker(Choose[Model]):
    def __init__(self, title: str, playground: Playground, accept: Callable[[Model], object]) -> None:
        current = playground.active.setup.model
        super().__init__(title, lambda: _listed(playground), accept, current=current.__eq__)
        self._field = Field(placeholder="…or type a path or a hub id", selected=False)

    def body(self) -> ComposeResult:
        yield from super().body()
        yield self._field

    def on_key(self, event: events.Key) -> None:
        if event.is_printable and event.character:  # the list had the focus
            self.set_focus(self._field)
            self._field.insert_text_at_cursor(event.character)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        def accept() -> None:
            if not event.value.strip():
                raise PlayError("Type a path or a hub id, or choose from the list")
            self._accept(Model.named(event.value.strip()))

        self.attempt(accept)
