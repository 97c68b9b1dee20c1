"""What widgets, dialogs and actions may ask of the app."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

from textual.app import App
from textual.dom import DOMNode

from ...engine.errors import PlayError, describe
from ..display import one_line
from ..state import tints
from ..state.playground import Playground
from .keys import key_label
from .themes import Palette, palette_of

if TYPE_CHECKING:
    from .views.view import View


class Host(App[None]):
    playground: Playground
    view: "View"
    keymap: dict[str, str]
    scale = tints.PROBABILITY

    def changed(self) -> None:
        """Show the state as it is now, and follow whatever work it has started."""
        raise NotImplementedError

    async def go_to(self, view: str) -> None:
        raise NotImplementedError

    @property
    def palette(self) -> Palette:
        return palette_of(self.current_theme, self.no_color)

    def key(self, command: str) -> str:
        return key_label(command, self.keymap)

    def say(self, message: str, is_problem: bool = False) -> None:
        severity, seconds = ("error", 12) if is_problem else ("information", 4)
        self.notify(one_line(message), severity=severity, timeout=seconds, markup=False)  # type: ignore[arg-type]

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Around anything that a person does: a mistake is told, and the screen catches up."""
        try:
            yield
        except (PlayError, OSError) as error:
            self.say(describe(error), is_problem=True)
        self.changed()


def host_of(node: DOMNode) -> Host:
    return cast(Host, node.app)
