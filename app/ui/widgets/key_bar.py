"""The footer: the keys of the pane that has the focus, as many as fit."""

from rich.style import Style
from textual import events
from textual.binding import ActiveBinding
from textual.strip import Strip
from textual.widget import Widget

from gpt2_play.app.ui.keys import COMMANDS, Scope
from gpt2_play.app.ui.themes import inks_of

from .lines import strip_of

FIRST = ("generate", "another")  # which stay beside a pane's own keys
LAST = ("help", "palette")
# The lower gives way sooner. Help and the palette lead to all the others.
STAYING: dict[str | None, int] = {"another": -1, "generate": 1, "help": 2, "palette": 2}


def _scope(active: ActiveBinding) -> Scope | None:
    return COMMANDS[active.binding.id].scope if active.binding.id in COMMANDS else None


class KeyBar(Widget):
    ALLOW_SELECT = False
    _listed: tuple[ActiveBinding, ...] = ()

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self._follow_focus())
        self._follow_focus()

    def _follow_focus(self) -> None:
        shown: dict[str, ActiveBinding] = {}
        for active in self.screen.active_bindings.values():
            if active.binding.show and not active.binding.key.startswith("no-key"):
                shown.setdefault(active.binding.action, active)  # a command's first key
        listed = [active for active in shown.values() if active.node is self.app]
        if own := [active for active in shown.values() if active.node is not self.app]:
            special = [active for active in own if _scope(active) != "text"]
            is_file = any(_scope(active) == "score" for active in own)  # which has no branches to act on
            own = special + [active for active in own if _scope(active) == "text" and not is_file]
            first, last = ([active for active in listed if active.binding.id in ids] for ids in (FIRST, LAST))
            listed = first + own + last
        if tuple(listed) != self._listed:
            self._listed = tuple(listed)
            self.refresh()

    def _laid_out(self) -> list[tuple[ActiveBinding, str, str]]:
        """Each key that fits, with its name and its description."""
        labels = [
            (each, self.app.get_key_display(each.binding), f" {each.binding.description} ") for each in self._listed
        ]
        spaced = [(each, f" {key}", about) for each, key, about in labels]
        has_own_keys = any(each.node is not self.app for each in self._listed)  # which are letters, and need the gap
        fitting = spaced if has_own_keys or self._fits(spaced) else labels
        while not self._fits(fitting):
            fitting.remove(min(reversed(fitting), key=lambda entry: STAYING.get(entry[0].binding.id, 0)))
        return fitting

    def _fits(self, entries: list[tuple[ActiveBinding, str, str]]) -> bool:
        return sum(len(key + about) for _, key, about in entries) <= self.size.width + 1

    def render_line(self, y: int) -> Strip:
        inks = inks_of(self)
        panel = Style(bgcolor=inks.selected.bgcolor)
        parts = []
        for _, key, about in self._laid_out():
            parts += [(key, inks.primary + panel + Style(bold=True)), (about, inks.text + panel)]
        return strip_of(parts, self.size.width, inks.text + panel)

    async def on_click(self, event: events.Click) -> None:
        end = 0
        for active, key, about in self._laid_out():
            end += len(key + about)
            if event.x < end:
                await self.app.run_action(active.binding.action, active.node)
                return
