"""Help: what each setting does, and every key."""

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.widgets import Static

from gpt2_play.app.ui.host import host_of
from gpt2_play.app.ui.keys import COMMANDS
from gpt2_play.engine.protocol.settings import SPECS

from .dialog import Dialog

READING = {
    "Tint": "The stronger it is, the less the model expected the token. Typed text has a colour of its own.",
    "Model odds": "What the model itself gives a token.",
    "Sampled odds": "Its chance to be drawn, after CFG, penalties, temperature, top-k, top-p and min-p in turn.",
    "Bits": "Surprisal: each bit halves the odds. Entropy is the surprisal that the model expects.",
    "Underline": "The text forks here. In Compare, the columns part here.",
}
MOVING = {"tab": "Move between the prompt, the text, the sliders and the odds"}
SCOPES = {"anywhere": "Keys", "text": "In the text", "column": "In a column", "score": "In a scored file"}


class Help(Dialog):
    def __init__(self) -> None:
        super().__init__("Help", "↑/↓ scroll")

    def body(self) -> ComposeResult:
        host = host_of(self)
        sections = {"Reading the screen": READING, "Sampling": {spec.label: spec.help for spec in SPECS.values()}}
        for scope, heading in SCOPES.items():
            keyed = {
                host.key(name): each.title for name, each in COMMANDS.items() if each.scope == scope and host.key(name)
            }
            sections[heading] = (MOVING if scope == "anywhere" else {}) | keyed
        table = Table.grid(padding=(0, 2))
        for heading, rows in sections.items():
            table.add_row(Text("\n" * bool(table.rows) + heading, host.palette.accent, no_wrap=True))
            for name, meaning in rows.items():
                table.add_row(Text(name, host.palette.primary, no_wrap=True), Text(meaning))
        yield VerticalScroll(Static(table))
