"""What a class is shown: tokens, bars, the negative prompt, mixed sweeps, and exports that can be made again."""

import html
import json
import re
import subprocess
from pathlib import Path

import pytest
from driving import playing
from hypothesis import given
from hypothesis import strategies as st

from gpt2_play.app.state.document.branch import Setup
from gpt2_play.app.state.document.passage import Passage
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.state.live import sweeps
from gpt2_play.app.ui.widgets.token_layout import NumberedLayout
from gpt2_play.engine.protocol.prompts import Notes
from gpt2_play.engine.protocol.tokens import Token

LETTERS = tuple(f"{letter}=30" for letter in "xyz")


@pytest.mark.parametrize(
    ("request_", "columns"),
    [
        ("top-k 5, top-p 0.9", [{"top_k": 5}, {"top_p": 0.9}]),
        ("top-k 5 6,Min-p 0.1", [{"top_k": 5}, {"top_k": 6}, {"min_p": 0.1}]),
        ("top-k 5, 6, cfg 2", [{"top_k": 5}, {"top_k": 6}, {"cfg": 2}]),
        ("top-k 5 top-p 1, top-k off cfg 2", [{"top_k": 5, "top_p": 1}, {"top_k": 0, "cfg": 2}]),
        ("off 9.9,9.6 none, cfg 2", [{"off": ("9.6", "9.9")}, {}, {"cfg": 2}]),
        ("negative a dull day, cfg 2", [{"negative": "a dull day"}, {"cfg": 2}]),
        ("negative a dull day, stop", [{"negative": "a dull day"}, {"negative": "stop"}]),
        ("preset guided, seed 3", [{"temperature": 0.8, "cfg": 1.5}, {"seed": 3}]),
    ],
)
def test_a_sweep_can_mix_settings(request_, columns):
    assert [setup.settings.differences() for setup in sweeps.sweep(Setup(), request_, Presets())] == columns


PIECES = st.sampled_from([b" the", b"\n", b"\xe4", "你好".encode(), b"", b"x" * 300, b"\x1b"])


@given(st.lists(st.tuples(st.integers(0, 30), st.lists(PIECES, max_size=30)), max_size=4), st.integers(6, 40))
def test_each_id_stands_below_its_token_however_the_text_came_about(changes, width):
    passage, layout = Passage(), NumberedLayout()
    for kept, pieces in [(0, []), *changes]:
        passage.changed_from = kept = min(kept, len(passage.tokens))
        passage.tokens[kept:] = [Token(37 * place, piece) for place, piece in enumerate(pieces, kept)]
        layout.update(passage, width)
    assert len(layout.lines) % 2 == 0
    for index, token in enumerate(passage.tokens):
        line, column = layout.line_of(index), layout.column_of(index)
        if layout.lines[line][0].width:  # and so is no sketch
            assert layout.token_at(line, column) == layout.token_at(line + 1, column) == index
            below = "".join(fragment.text for fragment in layout.lines[line + 1])
            assert below[column:].split()[0] == str(token.id) and len(below) <= width + 1


async def test_tokens_bars_the_negative_prompt_and_a_preset_with_its_prompt(tiny):
    async with playing(tiny, size=(80, 24), prompt="Hi you", top_k=1) as d:
        assert re.search(r"1 \S+ +1\d\.\d% [▉-▌] +100% █████ ", d.screen), d.screen
        await d.burst("tab", "number_sign")
        ids = [token.id for token in d.session.story.tokens]
        assert re.search(r"H +i +␣ +y +o +u", d.screen) and re.search(" +".join(map(str, ids)), d.screen)
        assert "Negative" not in d.screen
        await d.burst("number_sign", "tab", "down", "down", "down", "down", "right")
        await d.burst(*["shift+tab"] * 5, "dull [b]")
        assert d.session.setup.settings.negative == "dull [b]" and "│ dull [b]" in d.screen
        await d.burst("ctrl+s", "mine", "tab", "space", "enter")
        assert Presets().get("mine").prompt == "Hi you"
        await d.press("f3")
        assert "Negative prompt  dull [b]" in d.screen and "Temperature" not in d.screen
        assert d.app.view.tokens.size.height >= 13
        await d.command("sliders")
        assert "Temperature" in d.screen


def arguments_of(command, **variables):
    """As a shell reads them."""
    script = command.replace("gpt2-play", "printf '%s\\0'", 1)
    done = subprocess.run(["/bin/sh", "-c", script], env=variables, capture_output=True, text=True)
    return done.stdout.split("\0")[:-1]


async def exported(d, name):
    await d.command("export")
    await d.answer(name)
    return Path(name).read_text("utf-8")


async def test_every_export_has_the_commands_that_make_its_runs_again(tiny, cli, tmp_path):
    async with playing(tiny, prompt="It's $HOME\n<b>", seed=None, max_tokens=4, bias=LETTERS, cfg=1.5) as d:
        await d.burst("ctrl+g")
        d.session.set_notes(Notes("Ada"))
        await d.burst("tab", "i", "typed", "enter")
        await d.burst("left", "2")
        ids = [token.id for token in d.session.story.tokens]
        runs = json.loads(await exported(d, "a.json"))["branches"][0]["runs"]
        others = [await exported(d, "a.txt"), await exported(d, "a.md"), html.unescape(await exported(d, "a.html"))]
        d.session.name = "Ada/../Día 1"
        await d.command("export_prose")
        await d.press("enter")
        assert (tmp_path / "ada-día-1.txt").read_text("utf-8") == d.session.story.text()
        await d.burst("home", "e", "So", "escape")
        assert "No command: The text before these tokens has changed" in await exported(d, "b.txt")
    assert len(runs) == 3 and arguments_of(runs[1]["command"]) == []
    for run in runs:
        first, *rest = arguments_of(run["command"], NOTES="Ada")
        again = cli(first, "--json", *rest).json["samples"][0]["tokens"]
        assert [token["id"] for token in again] == ids[run["start"] : run["end"]]
        for text in others:
            assert run["command"] in text and f"{tiny} · temperature 0.90" in text and "Ada" not in text


async def test_an_export_of_inside_has_the_command_that_looks_again(tiny, cli):
    async with playing(tiny, prompt="abc", max_tokens=3, bias=LETTERS, off=("1.1",)) as d:
        await d.burst("ctrl+g")
        await d.burst("f6", "left", "a", "q", "down", "enter")
        measure = d.playground.inside.scene.found.insides.measure
        (command,) = re.findall(">(gpt2-play inspect .*?)</span>", await exported(d, "a.html"))
    first, *rest = arguments_of(html.unescape(command))
    assert cli(first, "--json", *rest).json["measure"] == pytest.approx(measure, abs=1e-5)
