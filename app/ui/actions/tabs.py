"""Commands that move between the tabs, and those that belong to one of them."""

from dataclasses import replace
from functools import partial

from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.session import FEWEST_COLUMNS, MOST_COLUMNS
from gpt2_play.app.state.live import comparison, writing
from gpt2_play.app.ui.dialogs.dialog import Ask, Write
from gpt2_play.app.ui.host import Host
from gpt2_play.app.ui.views.score import ScoreView
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.storage import typed_path

SWEEP_NOTE = "top-k 5 40 200 · cfg 1 1.5 3 · seeds · seeds 1 2 3 · presets greedy story wild · models gpt2 distilgpt2"


async def play(host: Host) -> None:
    await host.go_to("play")


async def compare(host: Host) -> None:
    await host.go_to("compare")


async def chat(host: Host) -> None:
    await host.go_to("chat")


async def score(host: Host) -> None:
    await host.go_to("score")


async def sweep(host: Host) -> None:
    await compare(host)
    playground = host.playground

    def accept(request: str) -> None:
        writing.set_columns(playground, comparison.sweep(playground.session.setup, request, playground.presets))
        writing.compare(playground)

    host.push_screen(Ask("Sweep", accept, comparison.FIRST_SWEEP, f"From Play's settings. Also: {SWEEP_NOTE}"))


def _column(host: Host) -> Branch:
    if host.view.id != "compare":
        raise PlayError(f"That works on a column; {host.key('compare')} opens Compare")
    return host.view.branch


async def add_column(host: Host) -> None:
    await compare(host)
    session = host.playground.session
    if len(session.columns) >= MOST_COLUMNS:
        raise PlayError(f"A comparison has at most {MOST_COLUMNS} columns")
    host.playground.edit()
    session.columns.append(comparison.column(session, replace(_column(host).setup)))


def remove_column(host: Host) -> None:
    column, columns = _column(host), host.playground.session.columns
    if len(columns) <= FEWEST_COLUMNS:
        raise PlayError(f"A comparison has at least {FEWEST_COLUMNS} columns")
    host.playground.edit()
    columns.remove(column)


async def take_column(host: Host) -> None:
    writing.take_column(host.playground, _column(host))
    await play(host)


async def system_prompt(host: Host) -> None:
    await chat(host)
    nodes = host.playground.session.chat.nodes
    text = nodes[1].text or "" if len(nodes) > 1 and nodes[0].role == "system" else ""
    note = "Leave it empty for the model's own. The chat so far stays in the tree."
    accept = partial(writing.set_system_prompt, host.playground)
    host.push_screen(Write("System prompt of a new chat", accept, text, note, place="system prompt"))


async def _score_view(host: Host) -> ScoreView:
    await score(host)
    assert isinstance(host.view, ScoreView)
    return host.view


async def score_file(host: Host) -> None:
    view = await _score_view(host)

    def accept(typed: str) -> None:
        if not (path := typed_path(typed)).is_file():
            raise PlayError(f"There is no file {path}")
        view.read(host.playground.session.setup.model, path, 0)

    host.push_screen(Ask("Score a file", accept, note="The path of a text, or of a .bin token file."))


async def second_model(host: Host) -> None:
    from gpt2_play.app.ui.dialogs.models import ModelPicker

    view = await _score_view(host)
    if not view.readings:
        raise PlayError("Open a file first")

    def accept(model: ModelRef) -> None:
        if model == view.readings[0].request.model:
            raise PlayError(f"{model.label} is the first model; choose another")
        view.read(model, view.readings[0].request.path, 1)

    host.push_screen(ModelPicker("Score it under a second model", host.playground, accept))


async def next_reading(host: Host) -> None:
    (await _score_view(host)).next_reading()
