"""Edits in the playground: its state on a tiny model, and the shipped steering on real GPT-2."""

import json
import re
import shlex

import numpy as np
import pytest
import servers
import support
from driving import playing
from sessions import saved

import gpt2_play
from gpt2_play.app.state.document import shelf
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.files import exports
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.state.files.session_reader import decode
from gpt2_play.app.state.files.session_store import Opened, SessionStore
from gpt2_play.app.state.live import comparison, edits, recovery, sweeps, tuning, writing
from gpt2_play.app.state.live.playground import Playground
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import NO_EDITS, Edits, Part
from gpt2_play.engine.protocol.models import ModelRef, Options
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.worker.pool import ModelPool
from gpt2_play.engine.worker.thread import Worker

STEERING = {"toward": ("-aaa 'a'", "a\na"), "away": ("zzz <b>",), "steer_layer": 0}


def settle(playground):
    def is_idle():
        playground.advance()
        return playground.jobs.is_idle

    support.until(is_idle)


def change(playground, **values):
    playground.change(playground.active.setup.settings.changed(values))
    settle(playground)


def generate(playground):
    writing.generate(playground)
    settle(playground)


def in_force(playground):
    return playground.active.setup.settings.edits


@pytest.fixture
def playground(tiny):
    """Its model has 2 layers of 3 heads."""
    session = Session.new("Hello")
    session.setup.settings = Settings(seed=1, max_tokens=4, ignore_eos=True)
    made = Playground(Worker(ModelPool(support.CPU)), Opened(session, SessionStore()), Presets(), support.CPU)
    made.load(ModelRef(str(tiny)), session.setup)
    settle(made)
    yield made
    made.close()


@pytest.fixture
def model(tiny):
    with gpt2_play.load(str(tiny), device="cpu") as loaded:
        yield loaded


# State


def test_toggling_heads_mlps_and_layers(playground):
    for name, is_now_off, off in [
        ("1.2", True, ("1.2",)),
        ("0.mlp", True, ("0.mlp", "1.2")),
        ("1", True, ("0.mlp", "1")),
        ("1.0", False, ("0.mlp", "1.1", "1.2", "1.mlp")),
        ("0.mlp", False, ("1.1", "1.2", "1.mlp")),
    ]:
        assert (edits.toggle(playground, Part.named(name)), in_force(playground).off) == (is_now_off, off)
    with pytest.raises(PlayError, match="heads are 0 to 2"):
        edits.toggle(playground, Part(0, 3))


def test_cleared_edits_come_back_also_after_a_restart(playground):
    change(playground, off="1.1", **STEERING)
    first = in_force(playground)
    assert edits.clear(playground) and in_force(playground) == NO_EDITS and not edits.clear(playground)
    assert list(shelf.shelved(decode(saved(playground.session)).session).values()) == [first]
    change(playground, off="0")
    edits.clear(playground)
    edits.bring_back(playground)
    assert in_force(playground) == Edits(("0",))
    (lost,) = recovery.recoverable(playground)
    recovery.restore(playground, lost)
    assert in_force(playground) == first
    playground.session.drafts[shelf.SHELF + "damaged"] = "[1"
    assert list(shelf.shelved(playground.session).values()) == [Edits(("0",))]


def test_the_odds_and_typed_text_follow_every_edit(playground, model):
    plain, story = model.logprobs("Hello"), playground.session.story
    seen = set()
    for values in ({"off": "1.1"}, STEERING, {"strength": -2}, {"steer_layer": 1}, NO_EDITS._asdict()):
        change(playground, **values)
        given = in_force(playground)
        table = model.logprobs("Hello", every=True, **given._asdict())
        typed = [table[place, token.id] for place, token in enumerate(story.tokens[1:])]
        assert [token.logprob for token in story.tokens[1:]] == pytest.approx(typed, abs=1e-4)
        best = playground.inspector.odds.alternatives[0]
        assert best.logprob == pytest.approx(table[-1].max(), abs=1e-4)
        assert best.edited == (pytest.approx(best.logprob - plain[best.id], abs=1e-4) if given else None)
        assert story.edits_at(1) == given and not story.is_edited(1)
        seen.add(best.logprob)
    assert len(seen) == 5


def test_written_and_picked_tokens_keep_their_edits_in_the_session_and_every_export(playground):
    generate(playground)
    assert b'"edits"' not in saved(playground.session) and b"strength" not in saved(playground.session)
    assert exports.as_text([("", playground.session.story)]) == playground.session.story.text() + "\n"
    change(playground, off="1.1", **STEERING)
    writing.pick(playground, 1)
    settle(playground)
    change(playground, strength=2)
    generate(playground)
    first, second = in_force(playground)._replace(strength=1), in_force(playground)
    reopened = decode(saved(playground.session))
    story = reopened.session.story
    assert reopened.repairs == [] and story.setup.settings.edits == second
    assert [story.edits_at(index) for index in range(1, 14)] == [NO_EDITS] * 4 + [first] * 5 + [second] * 4

    labelled = [("story", playground.session.story)]
    for ending, written in ((ending, exports.FORMATS[ending](labelled)) for ending in (".txt", ".md", ".html")):
        assert re.search(r"Tokens 10 to 14, .*: steered \+1 at layer 0, off 1.1\n", written), ending
        assert re.search(r"Tokens 15 to 18, .*: steered \+2 at layer 0", written)
        assert written.count("toward: a\\na\n") == 1
    page = exports.as_html(labelled)
    assert page.count(' edited"') == 9 and "zzz &lt;b&gt;" in page
    stretches = json.loads(exports.as_json(labelled))["branches"][0]["stretches"]
    assert [each["edits"] and each["edits"]["strength"] for each in stretches] == [2, None, 1, 1, 2]


def test_edits_made_by_hand_outlast_a_preset_and_a_presets_own_leave_with_it(playground):
    def pick(name):
        tuning.apply_preset(playground, playground.presets.get(name))
        return in_force(playground)

    change(playground, off="1.1", strength=-2, **STEERING)
    by_hand = in_force(playground)
    assert pick("greedy") == by_hand and playground.session.setup.is_edited
    assert pick("hungry") == playground.presets.get("hungry").over(Settings()).edits
    assert list(shelf.shelved(playground.session).values()) == [by_hand]
    change(playground, strength=2, off="0.1")
    assert pick("default") == Edits(("0.1",))


def test_a_preset_at_launch_never_mixes_its_edits_with_the_sessions(playground):
    change(playground, off="1.1", **STEERING)
    hungry = playground.presets.get("hungry")
    tuning.change_at_launch(playground, hungry, {"strength": "2"})
    assert in_force(playground) == hungry.over(Settings()).edits._replace(strength=2)
    tuning.change_at_launch(playground, None, {})
    assert in_force(playground).toward == hungry.values["toward"]
    tuning.change_at_launch(playground, playground.presets.get("greedy"), {})
    assert in_force(playground) == NO_EDITS


def test_presets_hold_edits_as_they_are_spelt(home):
    (home / "presets.yaml").write_text("a: {off: 9.10}\nb:\n  off: [9.10, 9.1, 10.MLP]\n  toward: no\n  away: 1e3\n")
    store = Presets()
    assert store.get("a").values == {"off": ("9.10",)}
    assert store.get("b").values == {"off": ("9.1", "9.10", "10.mlp"), "toward": ("no",), "away": ("1e3",)}
    settings = Settings(off=("9.10", "11"), strength=-0.25, **STEERING)
    assert store.save("c", settings) and store.get("c").over(Settings()) == settings
    assert "strength" not in store.save("plain", Settings()).values


@pytest.mark.parametrize(
    ("sweep", "titles"),
    [
        ("strength -2 0 2", ["strength -2.00", "strength 0.00", "strength 2.00"]),
        ("off none 1.1 1.1+0.mlp", ["off none", "off 1.1", "off 0.mlp+1.1"]),
        ("off none, 1.1,1.2", ["off none", "off 1.1+1.2"]),
        ("steer-layer 0 middle", ["steering layer 0", "steering layer middle"]),
    ],
)
def test_a_sweep_of_edits_has_one_seed_and_equals_each_run_alone(playground, model, sweep, titles):
    change(playground, max_tokens=12, **STEERING)
    session = playground.session
    writing.set_columns(playground, sweeps.sweep(session.setup, sweep, playground.presets))
    writing.compare(playground)
    settle(playground)
    assert [" ".join(each.settings) for each in comparison.distinctions(session)] == titles
    for column in session.columns:
        alone = model.generate("Hello", seed=1, max_tokens=12, ignore_eos=True, **column.setup.settings.edits._asdict())
        assert [token.id for token in column.tokens[5:]] == [token.id for token in alone.samples[0].tokens]
    assert len({column.text() for column in session.columns}) == len(titles)


def test_a_sweep_says_what_it_lacks_and_a_column_that_does_not_fit_stops_no_other(playground):
    session = playground.session
    with pytest.raises(PlayError, match="Nothing is steered yet"):
        sweeps.sweep(session.setup, "strength 0 1", playground.presets)
    writing.set_columns(playground, sweeps.sweep(session.setup, "off 20.3 1.1", playground.presets))
    writing.compare(playground)
    settle(playground)
    assert [column.outcome.finish for column in session.columns] == [None, "length"]
    assert playground.problems == [
        "20.3 cannot be switched off: this model's layers are 0 to 1. Change the edits, or clear them."
    ]


# Screens


def is_italic(d):
    return any(segment.style.italic for segment in d.app.view.tokens.render_line(0))


async def test_the_dialog_keeps_typing_refuses_half_a_steering_and_brings_the_slider(tiny, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with playing(tiny, size=(80, 24), prompt="Hello", max_tokens=3, ignore_eos=True) as d:
        await d.burst("ctrl+t")
        assert "Strength" not in d.screen and not is_italic(d)
        await d.burst("ctrl+f", "aaa", "escape", "ctrl+f", "ctrl+s")
        assert "aaa" in d.screen and "give one for" in d.screen and in_force(d.playground) == NO_EDITS
        await d.burst("tab", "zzz", "tab", "7", "enter")
        assert "Layer 7 cannot be steered" in d.screen
        await d.burst("backspace", "enter", "ctrl+g", "tab", "left")
        assert in_force(d.playground) == Edits(toward=("aaa",), away=("zzz",)) and not d.session.drafts
        top, *rest = d.screen.splitlines()
        assert top.endswith("steered +1") and "steered +1 · model" in "".join(rest) and "toward “aaa”" in d.screen
        assert is_italic(d) and re.search(r"edited +moved +sampled", d.screen) and re.search(r"[▲▼][\d.]+×", d.screen)
        d.app.query_one("#strength").focus()
        await d.burst("-1.5", "enter", "right")
        assert "steered -1.25" in d.screen.splitlines()[0]
        await d.burst("f12", "left")
        assert in_force(d.playground) == NO_EDITS and "Strength" not in d.screen and "moved" not in d.screen
        await d.burst("f12")
        assert in_force(d.playground).strength == -1.25


async def test_the_strength_moves_in_mid_stream_and_the_copied_commands_make_the_text_again(tiny, cli):
    async with playing(tiny, prompt="Hello", max_tokens=500, ignore_eos=True, off=("1.1",), **STEERING) as d:
        story = d.session.story
        d.playground.set_pace(20)
        d.app.query_one("#strength").focus()
        await d.pilot.press("ctrl+g")
        await d.until(lambda: len(story.nodes) > 4)
        await d.pilot.press("home")
        await d.until(lambda: story.nodes[-4].origin.edits.strength == -3)
        await d.press("escape")
        await d.to_text()
        commands = []
        for cursor in (5, None):
            story.move_cursor(cursor)
            await d.press("C")
            commands.append(shlex.split(d.app.clipboard)[1:])
        assert f"to {len(story.tokens)}: gpt2-play generate" in d.notices
    again = [
        token["id"] for words in commands for token in cli(words[0], "--json", *words[1:]).json["samples"][0]["tokens"]
    ]
    assert again == [token.id for token in story.tokens[5:]]


async def test_edits_that_do_not_fit_say_the_way_out_and_cost_no_text(tiny):
    async with playing(tiny, prompt="Hello", max_tokens=3, ignore_eos=True) as d:
        await d.burst("ctrl+g")
        text = d.session.story.text()
        d.playground.change(d.session.setup.settings.changed({"off": "20.3"}))
        await d.burst("ctrl+g", "ctrl+r", "ctrl+n", "f4")
        d.playground.change(d.session.setup.settings)
        await d.burst("hi", "enter")
        assert "layers are 0 to 1" in d.notices and "ctrl+f changes, f12 clears" in d.screen
        assert d.session.story.text() == text and d.app.query_one("MessageEditor").text == "hi"
        await d.burst("ctrl+f", "shift+tab", "1.2", "enter", "enter")
        chat = d.session.chat
        assert chat.edits_at(len(chat.tokens) - 1).off == ("1.2",) and "f12 clears" not in d.screen


async def test_a_server_is_asked_nothing_under_edits(monkeypatch):
    servers.set_key(monkeypatch)
    with servers.vllm() as vllm:
        vllm.script = [servers.FIRST]
        async with playing(ModelRef("", remote=True), options=Options(server=vllm.url), off=("1",), max_tokens=1) as d:
            await d.burst("ctrl+g")
            assert "server cannot be edited" in d.notices and "server cannot be edited" in d.odds.note
            assert vllm.bodies == []
            await d.burst("f12", "ctrl+g")
            assert len(d.session.story.nodes) == 2


async def test_a_look_up_and_a_scored_file_are_edited_and_the_second_reading_is_not(tiny, model, tmp_path):
    (path := tmp_path / "a.txt").write_text(support.PROSE[:80])
    edited, plain = (list(model.score_file(path, off=off))[-1].score for off in ("0", "none"))
    async with playing(tiny, prompt="Hello", off=("0",)) as d:
        await d.burst("tab", "l", "enter")
        bits = -model.logprobs("Hello", off="0")[support.engine(str(tiny)).model.tokenizer.encode(" ")[0]] / np.log(2)
        assert re.search(rf"all together.* {bits:.1f} bits", d.screen)
        await d.burst("escape", "f5", "ctrl+g", "a.txt", "enter")
        d.playground.file_scores.read_again(d.session.setup.model)
        d.app.changed()
        await d.settle()
        await d.press("m")
        assert f"(off 0)  {edited.bits_per_byte:.4f}" in d.screen and "(off 0) does worse than" in d.screen
        assert f"{tiny.name}  {plain.bits_per_byte:.4f}" in d.screen and plain.loss != edited.loss


async def test_a_key_of_ones_own_takes_the_place_of_the_key_that_clears(tiny, home):
    (home / "keys.yaml").write_text("export: f12\n")
    async with playing(tiny, off=("0",)) as d:
        await d.press("f12")
        assert "Export" in d.screen and in_force(d.playground)


# The shipped steering. None of these prompts or words is in an example.


@pytest.mark.parametrize(
    ("preset", "words"),
    [
        ("seafaring", " vessel fleet coast voyage navy anchor"),
        ("hungry", " recipe salad flavor spices vinegar pasta"),
        ("scripture", " heaven whom wherefore mercy righteousness"),
    ],
)
def test_a_steering_preset_lifts_its_words_and_keeps_the_language(preset, words):
    steering = Presets().get(preset).over(Settings()).edits._asdict()
    prompts = ["Last year we talked about the", "He asked me for", "It is said that"]
    with gpt2_play.load("gpt2", device="cpu") as gpt2:
        ids = support.engine("gpt2").model.tokenizer.encode(words)
        lifts = [(gpt2.logprobs(prompt, **steering) - gpt2.logprobs(prompt))[ids].mean() for prompt in prompts]
        plain, steered = (gpt2.logprobs(support.PROSE[:400], every=True, **given) for given in ({}, steering))
    assert min(lifts) > np.log(2)
    assert (np.exp(plain) * (plain - steered)).sum(-1).mean() < 1  # KL, in nats
