"""Help: what each setting does, and every key."""

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from gpt2_play.app.ui.keys import COMMANDS, SCOPE_TITLES, Keymap
from gpt2_play.app.ui.themes import inks_of
from gpt2_play.engine.protocol.settings import SPECS

from .dialog import Dialog

GLOSSARY = {
    "Tint": "The stronger it is, the less the model expected the token. Typed text has a colour of its own.",
    "Model odds": "What the model itself gives a token.",
    "Sampled odds": "Its chance to be drawn, after CFG, penalties, biases, DRY, temperature, the filters and bans.",
    "Bits": "Surprisal: each bit halves the odds. Entropy is the surprisal that the model expects.",
    "Italics": "An edited model wrote this. In the odds, ▲ and ▼ say by what factor the edits moved each token.",
    "Underline": "The text forks here. In Compare, the columns part here.",
}
MOVING = {"tab": "Move between the prompt, the text, the sliders and the odds"}


def _sections(keymap: Keymap) -> dict[str, dict[str, str]]:
    sections = {"Reading the screen": GLOSSARY, "Sampling": {spec.label: spec.help for spec in SPECS.values()}}
    sections |= {title: {} for title in SCOPE_TITLES.values()}
    sections[SCOPE_TITLES["anywhere"]] |= MOVING
    for name, command in COMMANDS.items():
        if key := keymap.label(name):
            sections[SCOPE_TITLES[command.scope]][key] = command.title
    return sections


class Help(Dialog):
    def __init__(self, keymap: Keymap) -> None:
        super().__init__("Help", "↑/↓ scroll")
        self._keymap = keymap

    def body(self) -> ComposeResult:
        inks = inks_of(self)
        table = Table.grid(padding=(0, 2))
        for heading, rows in _sections(self._keymap).items():
            if table.rows:
                table.add_row()
            table.add_row(Text(heading, inks.accent, no_wrap=True))
            for name, meaning in rows.items():
                table.add_row(Text(name, inks.primary, no_wrap=True), Text(meaning))
        yield VerticalScroll(Static(table))
