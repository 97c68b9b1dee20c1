"""The model picker."""

from collections.abc import Callable
from dataclasses import replace

from textual import events
from textual.app import ComposeResult
from textual.content import Content
from textual.widgets import Input

from gpt2_play.app.state.live.playground import Playground
from gpt2_play.app.ui.widgets.editors import Field
from gpt2_play.engine.checkpoints.hub import downloaded
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.catalogue import KNOWN_MODELS
from gpt2_play.engine.protocol.models import ModelRef

from .lists import Choose, entry

NAME_WIDTH = 17


def _served(playground: Playground, server: str) -> list[tuple[Content, ModelRef]]:
    """A server's models are known once one of them has loaded."""
    names = dict.fromkeys(name for info in playground.infos.values() for name in info.served)
    listed = [(entry(name, f"on {server}", NAME_WIDTH), ModelRef(name, remote=True)) for name in names]
    return listed or [(entry("server", server, NAME_WIDTH), ModelRef("", remote=True))]


def _listed(playground: Playground) -> list[tuple[Content, ModelRef]]:
    listed = []
    for name, known in KNOWN_MODELS.items():
        state = "downloaded" if downloaded(name) else f"↓ {known.download}"
        listed.append((entry(name, f"{known.parameters:>4}  {state:<11} {known.about}", NAME_WIDTH), ModelRef(name)))
    in_use = (branch.setup.model for branch in playground.session.branches)
    for model in dict.fromkeys([*in_use, *playground.preferences.recent]):
        if model.name not in KNOWN_MODELS and not model.remote:
            state = "recent" if model in playground.preferences.recent else "in this session"
            listed.append((entry(model.label, f"{state}: {model.name}", NAME_WIDTH), replace(model, may_download=True)))
    if playground.options.server:
        listed[:0] = _served(playground, playground.options.server)
    return listed


class ModelPicker(Choose[ModelRef]):
    def __init__(self, title: str, playground: Playground, accept: Callable[[ModelRef], object]) -> None:
        current = playground.active.setup.model
        if current.remote and playground.info:  # which has its name, if it was left to the server
            current = playground.info.model
        super().__init__(title, lambda: _listed(playground), accept, current=current.__eq__)
        self._field = Field(placeholder="…or type a path or a hub id", selected=False)

    def body(self) -> ComposeResult:
        yield from super().body()
        yield self._field

    def on_mount(self) -> None:
        self.keep_typing(self._field, place="model")

    def on_key(self, event: events.Key) -> None:
        if event.is_printable and event.character:  # the list had the focus
            self.set_focus(self._field)
            self._field.put(event.character)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        def accept() -> None:
            if not event.value.strip():
                raise PlayError("Type a path or a hub id, or choose from the list")
            self._accept(ModelRef.named(event.value.strip()))

        self.attempt(accept)
