"""Commands on the token in the chosen row of the odds."""

from gpt2_play.app.state.live import biasing
from gpt2_play.app.ui.host import Host
from gpt2_play.app.ui.widgets.odds_table import OddsTable
from gpt2_play.engine.errors import PlayError

STEP = 1.0  # of the logit


def _row(host: Host) -> int:
    host.require_branch()
    if not isinstance(table := host.focused, OddsTable):
        raise PlayError(f"Choose a token in the odds first; {host.keymap.label('alternatives')} in the text goes there")
    return table.highlighted


def ban_token(host: Host) -> None:
    biasing.toggle_ban(host.playground, _row(host))


def lower_token(host: Host) -> None:
    biasing.nudge(host.playground, _row(host), -STEP)


def raise_token(host: Host) -> None:
    biasing.nudge(host.playground, _row(host), STEP)
