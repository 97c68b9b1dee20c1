"""The commands of Compare."""

from dataclasses import replace

from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.conversation import reply_at_cursor
from gpt2_play.app.state.document.session import FEWEST_COLUMNS, MOST_COLUMNS
from gpt2_play.app.state.live import chatting, comparison, sweeps, writing
from gpt2_play.app.ui.dialogs.dialog import Ask
from gpt2_play.app.ui.host import Host
from gpt2_play.app.ui.model_names import column_titles
from gpt2_play.engine.errors import PlayError

from .sharing import ask_where_to_export

SWEEP_NOTE = """From Play's settings. Also:
top-k 5 40 200 · cfg 1 1.5 3 · seeds · seeds 1 2 3
top-k 5, top-p 0.9 · top-k 5 top-p 1, top-k 0 top-p 0.9
presets greedy story wild · models gpt2 distilgpt2
off none 9.9 9.9+9.6 · strength -2 0 2 · steer-layer 3 6 9"""
REPLY_NOTE = """Each column gets the whole chat, in its model's own template. Also:
models smollm2-instruct HuggingFaceTB/SmolLM2-360M-Instruct
temperature 0 0.7 1.2 · no-thinking off on · presets greedy wild
off none 9.9 · strength -2 0 2"""


def generate(host: Host) -> None:
    writing.compare(host.playground)


def another(host: Host) -> None:
    writing.compare(host.playground, even_locked=True)


def step(host: Host) -> None:
    writing.compare(host.playground, length=1, new_seed=False)


def export(host: Host) -> None:
    titles = column_titles(host.playground, with_seed=True)
    ask_where_to_export(host, list(zip(titles, host.playground.session.columns, strict=True)))


def _sweep_reply(host: Host) -> None:
    """From Chat it is about the chosen reply, and from Compare about the one that is compared."""
    playground, session = host.playground, host.playground.session
    playground.stop()
    turn = reply_at_cursor(session.chat)
    if turn is None and playground.text_tab == "chat":
        raise PlayError("There is no reply to compare yet; send a message first")
    heading = session.replies.turn if session.replies and playground.text_tab == "compare" else turn and turn.node
    assert heading

    def accept(request: str) -> None:
        chatting.compare_reply(playground, heading, sweeps.sweep(session.chat.setup, request, playground.presets))
        writing.compare(playground)
        host.call_later(host.go_to, "compare")

    host.open(Ask("Compare this reply", accept, "seeds", REPLY_NOTE))


async def sweep(host: Host) -> None:
    if host.playground.active.tree.is_chat:
        _sweep_reply(host)
        return
    await host.go_to("compare")
    playground = host.playground

    def accept(request: str) -> None:
        writing.set_columns(playground, sweeps.sweep(playground.session.setup, request, playground.presets))
        writing.compare(playground)

    host.open(Ask("Sweep", accept, sweeps.FIRST_SWEEP, SWEEP_NOTE))


def _column(host: Host) -> Branch:
    if host.playground.tab != "compare":
        raise PlayError(f"That works on a column; {host.keymap.label('compare')} opens Compare")
    return host.branch


async def add_column(host: Host) -> None:
    await host.go_to("compare")
    session = host.playground.session
    if len(session.columns) >= MOST_COLUMNS:
        raise PlayError(f"A comparison has at most {MOST_COLUMNS} columns")
    host.playground.edit()
    setup = replace(_column(host).setup)
    if session.replies:
        session.replies.add(setup)
    else:
        session.columns.append(comparison.column(session, setup))


def remove_column(host: Host) -> None:
    column = _column(host)
    columns = host.playground.session.columns
    if len(columns) <= FEWEST_COLUMNS:
        raise PlayError(f"A comparison has at least {FEWEST_COLUMNS} columns")
    host.playground.edit()
    columns.remove(column)


async def take_column(host: Host) -> None:
    writing.take_column(host.playground, _column(host))
    await host.go_to("chat" if host.playground.session.replies else "play")
