"""What widgets, dialogs and actions may ask of the app."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, cast

from textual.actions import SkipAction
from textual.app import App
from textual.dom import DOMNode

from gpt2_play.app import tints
from gpt2_play.app.display import one_line
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.engine.errors import DEBUG_VARIABLE, PlayError, describe

from .keys import key_label
from .themes import Palette, palette_of

if TYPE_CHECKING:
    from .views.view import View


class Host(App[None]):
    playground: Playground
    view: "View"
    keymap: dict[str, str]
    scale = tints.PROBABILITY

    def __init__(self) -> None:
        super().__init__()
        self.bugs: dict[str, Exception] = {}  # by their descriptions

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

    def say(self, message: str, is_problem: bool = False, seconds: float = 4) -> None:
        if is_problem:
            self.notify(one_line(message), severity="error", timeout=12, markup=False)
        else:
            self.notify(one_line(message), timeout=seconds, markup=False)

    def explain(self, error: Exception) -> str:
        """What to tell of an error. One that no person caused is a bug, which must not end the app."""
        if isinstance(error, PlayError | OSError):
            return describe(error)
        if os.environ.get(DEBUG_VARIABLE):
            raise error
        self.bugs[describe(error)] = error
        return f"That failed through a bug in gpt2-play, and your text is safe. {describe(error)}"

    @contextmanager
    def guarded(self) -> Iterator[None]:
        """Whatever goes wrong in here is a message."""
        try:
            yield
        except SkipAction:
            raise
        except Exception as error:
            message = self.explain(error)
            if not any(notice.message == one_line(message) for notice in self._notifications):
                self.say(message, is_problem=True)

    @contextmanager
    def acting(self) -> Iterator[None]:
        """Around anything that a person does: a mistake is told, and the screen catches up."""
        with self.guarded():
            yield
        self.changed()


def host_of(node: DOMNode) -> Host:
    return cast(Host, node.app)
