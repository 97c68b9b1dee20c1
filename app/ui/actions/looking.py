"""The commands of Inside."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from gpt2_play.app import display
from gpt2_play.app.insides import page, report
from gpt2_play.app.insides.cells import Cell, Picture, quoted
from gpt2_play.app.insides.findings import Findings
from gpt2_play.app.state.files import recipes
from gpt2_play.app.state.live import edits, reproducing
from gpt2_play.app.state.live.errands import Errand
from gpt2_play.app.state.live.inside import MAPS, Panel
from gpt2_play.app.state.live.inside_text import Swap, swappable_text
from gpt2_play.app.ui.dialogs.dialog import Ask
from gpt2_play.app.ui.dialogs.tokens import TokenPicker
from gpt2_play.app.ui.host import Host
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import Part

from .sharing import ask_where_to_write

TRACE_NOTE = "Change a word or two, and keep the number of tokens. \\n is a new line."


def _found(host: Host) -> Findings:
    if host.playground.tab != "inside":
        raise PlayError(f"That works in Inside, which {host.keymap.label('inside')} opens")
    scene = host.playground.inside.scene
    if scene.found is None:
        raise PlayError(scene.note)
    return scene.found


async def show(panel: Panel, host: Host) -> None:
    host.playground.inside.show(panel)
    await host.go_to("inside")


async def why(host: Host) -> None:
    """Pressed again, it goes back to the text."""
    playground = host.playground
    host.require_branch()
    if playground.tab == "inside" and playground.inside.panel == "why":
        await host.go_to(playground.text_tab)
        host.view.tokens.focus()
    else:
        await show("why", host)


async def trace(host: Host) -> None:
    inside = host.playground.inside
    was_shown = host.playground.tab == "inside" and inside.panel == "trace"
    await show("trace", host)
    if (look := inside.scene.look) and (was_shown or inside.other_prompt is None):
        text = swappable_text(look.prompt)
        other = swappable_text(inside.other_prompt or look.prompt)

        def accept(typed: str) -> None:
            inside.set_swap(Swap.between(text, display.unescaped(typed)))

        host.open(Ask("The other prompt", accept, display.escaped(other), TRACE_NOTE, selected=False))


def target(host: Host) -> None:
    accept = partial(host.playground.inside.pick, "target")
    host.open(TokenPicker("The token to explain", _found(host).insides.odds, "(the text's own)", accept))


def against(host: Host) -> None:
    insides, accept = _found(host).insides, partial(host.playground.inside.pick, "against")
    others = [token for token in insides.odds if token.id != insides.target.id]
    host.open(TokenPicker(f"Why {quoted(insides.target.piece)}, and not…", others, "(nothing)", accept))


def _switch(host: Host, is_whole_layer: bool) -> None:
    """The part and the target stay as they are, so that one sees what became of them."""
    found, inside = _found(host), host.playground.inside
    part = inside.part
    assert part
    if inside.panel not in MAPS:  # where it is not seen which part is chosen
        inside.show("parts")
    inside.choose(part)
    inside.pick("target", found.insides.target.id)
    edits.toggle(host.playground, Part(part.layer) if is_whole_layer else part)


def switch_off(host: Host) -> None:
    _switch(host, is_whole_layer=False)


def switch_layer(host: Host) -> None:
    _switch(host, is_whole_layer=True)


def surprise(host: Host) -> None:
    if not host.branch.to_next_surprise():
        host.say("No token here has odds yet")


def export(host: Host) -> None:
    """One pass's pictures, and those of the sweeps that have been run for this token."""
    found, inside = _found(host), host.playground.inside
    swept = [name for name in ("grid", "ablate", "sources", "trace") if getattr(found, name)]
    whole = replace(found, asked=("lens", "attention", "parts", *swept))

    look, other, heads = inside.scene.look, inside.other_prompt, [inside.part] if inside.part else []
    assert look

    def write(path: Path) -> Errand[None]:
        recipe = yield from reproducing.inside_recipe(look, whole, heads, other, host.playground.options)
        lines = [[Cell(text)] for text in (recipe.command, recipe.remark) if text]
        made_with = Picture(recipes.HEADING, recipe.summary, lines, flows=True)
        page.write([*report.pictures(whole, page.WIDTH, heads), made_with], path)

    ask_where_to_write(host, write, [".html"])
