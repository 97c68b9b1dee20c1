"""Bans, biases, DRY and XTC in the playground and on the command line."""

import json
import shlex

import pytest
from driving import playing
from sessions import reopened, saved

import gpt2_play
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.files import exports
from gpt2_play.app.state.live import sweeps
from gpt2_play.app.ui.dialogs.settings import EditsDialog, SettingsDialog
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.settings import SPECS, Settings

HARBOR = "The Statue of Liberty stands in the harbor of"
USED = {
    "ban": ("-e", " a ", "x\ny"),
    "bias": (" =-1.5", "\n=2", "\\xe2=ban", "\\=1", "==1"),
    "dry": 0.8,
    "dry_window": 9,
    "dry_breaker": (),
    "xtc": 0.5,
}


def row_of(d, label):
    return next(line for line in d.screen.splitlines() if f" {label} " in line)


async def test_one_key_bans_lowers_or_raises_the_token_of_a_row(tiny):
    async with playing(size=(80, 24), prompt=HARBOR, temperature=0.5, top_p=1, ban=("boston",)) as d:
        setup = d.session.setup
        await d.command("ban_token")
        assert "Choose a token in the odds" in d.notices and setup.settings.bias == ()
        await d.press("tab", "enter", "x")
        assert setup.settings.bias == (" New=ban",)
        assert "cut by ban" in row_of(d, "␣New") and "cut by ban" in row_of(d, "␣Boston")
        await d.press("x")
        assert setup.settings.bias == () and "cut" not in row_of(d, "␣New")
        before = d.odds.alternatives[0].sampled
        await d.burst("minus", "minus", "minus", "plus")
        assert setup.settings.bias == (" New=-2",) and "% -2 " in row_of(d, "␣New")
        assert d.odds.alternatives[0].sampled < before / 2

        d.playground.load(ModelRef(str(tiny)), setup)
        d.app.changed()
        await d.settle()
        await d.press("ctrl+g")
        assert "The bias on ' New' names no token of this model" in d.notices and len(d.session.story.nodes) == 1


async def test_the_table_explains_a_phrase_dry_and_xtc_with_a_seed_that_is_not_locked():
    async with playing(prompt=HARBOR, seed=None, temperature=0, ban=("new york",)) as d:
        assert "cut by ban" in row_of(d, "␣New")
        await d.press("ctrl+t", "tab", "left")
        assert "cut by ban" in row_of(d, "␣New") and d.odds.token.piece != b" New"
    async with playing(prompt="a red fox, a red fox, a red", dry=1, xtc=1, xtc_threshold=0.01) as d:
        assert "XTC, DRY -5.4" in row_of(d, "␣fox")  # five tokens repeat: 1.75 ** 3


def test_every_setting_has_a_slider_or_a_field():
    fields = [name for dialog in (SettingsDialog, EditsDialog) for row in dialog.ROWS for name in row]
    assert {*fields, *(name for name, spec in SPECS.items() if spec.slider)} == set(SPECS)


async def test_more_shows_changes_and_removes_them_at_80x24(tiny):
    async with playing(tiny, size=(80, 24), prompt="Hi", **USED | {"dry_breaker": ("\n", "a b")}) as d:
        before = d.session.setup.settings
        await d.command("settings")
        assert all(SPECS[name].label in d.screen for row in SettingsDialog.ROWS for name in row)
        assert "␣a␣" in d.screen and "\\n a␣b" in d.screen and "one is drawn" in d.screen
        await d.press("ctrl+s")
        assert d.session.setup.settings == before
        await d.command("settings")
        d.app.screen.query_one(".ban Editor").text = ""
        d.app.screen.query_one(".bias Editor").text = "a=much"
        await d.press("ctrl+s")
        assert "bias must be" in d.screen and "'a=much'" in d.screen
        d.app.screen.query_one(".bias Editor").text = "␣=3"
        await d.press("ctrl+s")
        assert d.session.setup.settings.differences(before) == {"ban": (), "bias": (" =3",)}


async def test_they_are_kept_in_sessions_presets_exports_and_the_copied_command(tiny, cli):
    async with playing(tiny, prompt="Hello", max_tokens=40, ignore_eos=True, **USED) as d:
        story, settings = d.session.story, d.session.setup.settings
        await d.press("ctrl+g", "tab", "C")
        words = shlex.split(d.app.clipboard)[1:]
        assert reopened(d.session).setup.settings == settings
        d.playground.presets.save("mine", settings)
        assert d.playground.presets.get("mine").over(Settings()) == settings
        exported = json.loads(exports.as_json([("", story)]))["branches"][0]["stretches"][-1]["settings"]
        columns = sweeps.sweep(d.session.setup, "xtc-threshold 0.05 0.2", d.playground.presets)
        assert [(each.settings.xtc_threshold, each.settings.dry) for each in columns] == [(0.05, 0.8), (0.2, 0.8)]
    again = cli(words[0], "--json", *words[1:]).json
    assert again["settings"] == exported
    assert [token["id"] for token in again["samples"][0]["tokens"]] == [token.id for token in story.tokens[5:]]
    assert not any(b'"%s' % name.encode() in saved(Session.new()) for name in USED)


def test_the_command_line_prints_no_half_of_a_phrase_and_agrees_with_python(cli):
    flags = ["--ban", "NEW YORK", "--bias", " the=-3", "--dry", 0.8, "--xtc", 0.2, "-t", 0.2, "-s", 1, "-n", 12]
    printed = cli("generate", HARBOR, *flags).out.decode()
    with gpt2_play.load("gpt2") as model:
        made = model.generate(
            HARBOR, ban="NEW YORK", bias={" the": -3}, dry=0.8, xtc=0.2, temperature=0.2, seed=1, max_tokens=12
        )
        free = model.generate(HARBOR, bias={" the": -3}, dry=0.8, xtc=0.2, temperature=0.2, seed=1, max_tokens=12)
    assert printed == made.text and free.text.startswith(" New York") and not printed.startswith(" New")


def test_a_dead_end_is_said(cli, tiny):
    biases = [f"--bias=\\x{byte:02x}=ban" for byte in range(256)]
    ended = cli("generate", "a", "-m", tiny, "--ignore-eos", *biases)
    assert (ended.status, ended.out) == (0, b"") and b"every way on is banned" in ended.err


@pytest.mark.parametrize(("flags", "more"), [([], set()), (["--ban=x", "--xtc=0.5"], {"ban", "xtc", "xtc_threshold"})])
def test_a_table_of_samples_has_columns_only_for_those_in_use(cli, tiny, tmp_path, flags, more):
    (tmp_path / "in.txt").write_text("a\n")
    assert cli("generate", "--prompts", "in.txt", "-m", tiny, "-n", 2, "-o", "out.jsonl", *flags).status == 0
    assert json.loads((tmp_path / "out.jsonl").read_text()).keys() & Settings().idle == more
