"""Each flow of the playground, on real GPT-2."""

import json
import math
import os
import re
import shlex
import shutil
import subprocess

import pytest
import support
from driving import playing
from sessions import saved
from textual import events

from gpt2_play.app.state.document.session import EXAMPLE_PROMPT, Session
from gpt2_play.app.state.files.session_store import open_latest
from gpt2_play.app.ui import actions, keys
from gpt2_play.app.ui.views import VIEWS
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.worker import pool


@pytest.fixture(autouse=True)
def loaded_once(monkeypatch):
    monkeypatch.setattr(pool, "load", lambda model, options, report: support.engine(model.name))


def output(branch):
    return branch.text(branch.start_of(1))


def test_every_command_has_an_action():
    assert set(actions.ACTIONS) == set(keys.COMMANDS)
    assert all(tab in VIEWS and own.keys() <= keys.COMMANDS.keys() for tab, own in actions.IN_TAB.items())


async def test_generate_step_and_the_command_line_agree(cli):
    async with playing() as d:
        assert (
            "Prompt · 8 tokens" in d.screen
            and re.search(r"␣a +19\.3% █\S* +3\d\.\d% ██", d.screen)
            and "cut by top-p" in d.screen
        )
        await d.press("ctrl+g")
        whole = output(d.session.story)
        assert re.search(r"TTFT \d+ ms · [\d.]+ ms/token · [\d,]+ tokens/s · 20/1024 context · 8 cached", d.screen)
        await d.to_text()
        await d.press("u", *["ctrl+t"] * 12)
        assert output(d.session.story) == whole
    assert cli("generate", EXAMPLE_PROMPT, "-s", 1, "-n", 12).out.decode() == whole


async def test_the_odds_follow_the_prompt_and_a_last_space_is_pointed_out():
    async with playing(prompt="The kettle is on th") as d:
        await d.press("e", "space")
        assert "f8 trims" in d.screen and d.session.prompt == "The kettle is on the "
        await d.press("f8")
        assert "f8 trims" not in d.screen and d.app.query_one("PromptEditor").text == "The kettle is on the"
        assert all(token.logprob for token in d.session.story.tokens[1:]) and b" stove" in [
            each.piece for each in d.odds.alternatives
        ]
        assert len(d.session.story.tree.root.live_children) == 2  # not one for each key


async def test_sliders_by_key_typing_and_drag_reshape_the_odds_without_the_model(gpt2, monkeypatch):
    async with playing() as d:
        monkeypatch.setattr(gpt2.model.predictor.backend, "begin", None)
        before = d.odds.alternatives[0]
        d.app.query_one("#temperature").focus()
        await d.press("left", "left")
        assert d.session.setup.settings.temperature == 0.8
        assert d.odds.alternatives[0].sampled > before.sampled and d.odds.alternatives[0].logprob == before.logprob
        await d.press("down", "3", "enter")
        assert d.odds.inspected.kept == 3 and "cut by top-k" in d.screen
        await d.press("enter", "-", "4", "enter")
        assert "top_k must be" in d.notices and d.session.setup.settings.top_k == 3
        await d.pilot.mouse_down("#top_p", (30, 0))
        await d.pilot.hover("#top_p", (12, 0))
        await d.pilot.mouse_up("#top_p", (12, 0))
        await d.settle()
        assert (d.session.setup.settings.top_p, d.odds.inspected.kept) == (0, 1)


async def test_a_slider_steers_a_paced_run_and_each_token_remembers_its_settings():
    async with playing(max_tokens=500, ignore_eos=True) as d:
        await d.command("pace")
        await d.press("down", "enter")
        d.app.query_one("#temperature").focus()
        story = d.session.story
        await d.pilot.press("ctrl+g")
        await d.until(lambda: len(story.nodes) > 3)
        await d.pilot.press("home")
        await d.until(lambda: story.head.origin.settings.temperature == 0)
        await d.press("escape")
        assert (
            story.nodes[1].origin.settings.temperature == 0.9
            and story.tokens[-1].rank == 1
            and "paced to 20/s" in d.screen
        )


async def test_stop_and_go_on_at_once_with_a_very_fast_model(tiny):
    async with playing(tiny, prompt="a", max_tokens=50_000, ignore_eos=True) as d:
        story = d.session.story
        await d.pilot.press("ctrl+g")
        await d.until(lambda: len(story.tokens) > 5000)
        await d.app.run_action("command('stop')")
        stopped = len(story.tokens)
        d.playground.change(story.setup.settings.changed({"seed": 2, "max_tokens": 5}))
        await d.command("generate")
        assert [node.origin.settings.seed for node in story.nodes[stopped - 1 :]] == [1, 2, 2, 2, 2, 2]
        assert "out of context" in d.screen


async def test_another_always_moves_to_a_new_seed_and_keeps_the_old_text():
    async with playing() as d:
        await d.press("ctrl+g")
        first = output(d.session.story)
        await d.press("ctrl+r")
        assert d.session.setup.seed != 1 and len(d.session.story.nodes) <= 13 and "branch 2/2" in d.screen
        await d.to_text()
        await d.press("[")
        assert output(d.session.story) == first


async def test_branching_by_pick_by_typing_and_by_editing():
    async with playing() as d:
        story = d.session.story
        await d.press("ctrl+g")
        first = story.text()
        await d.to_text()
        await d.press("left", "left")
        index, third = story.cursor, d.odds.alternatives[2]
        await d.press("3")
        assert story.tokens[index].id == third.id and story.tokens[index].rank == 3 and len(story.tokens) > index + 1
        await d.press("home", "right", "right", "i")
        await d.answer(" cat")
        assert story.text().startswith("The lighthouse cat") and d.session.prompt == "The lighthouse cat"
        await d.press("end", "e")
        await d.burst(*["shift+left"] * (len(story.text()) - len(d.session.prompt)), " purred.", "ctrl+s")
        assert story.text() == "The lighthouse cat purred." and story.tokens[-1].logprob < 0
        await d.press("t", "home", "down", "b", "enter")
        assert story.text() == first and story.owners[story.cursor].is_bookmarked
        await d.press("x")
        assert story.text() != first
        await d.press("u")
        assert story.text() == first


async def test_the_mouse_moves_the_cursor_and_picks():
    async with playing(prompt="你好 😀 שלום e\u0301 end") as d:
        story = d.session.story
        await d.pilot.click("TokenView", (16, 0))
        await d.settle()
        assert story.tokens[story.cursor].piece == b" end"
        index, second = story.cursor, d.odds.alternatives[1]
        await d.pilot.click("OddsTable", (5, 3))
        await d.settle()
        assert story.text(0, index + 1).endswith(second.piece.decode(errors="replace"))


async def test_four_proposals_and_a_digit():
    async with playing(ignore_eos=True) as d:
        await d.press("ctrl+n")
        offered = [branch.head for branch in d.app.screen._branches]
        await d.press("3")
        assert len(set(offered)) == 4 and d.session.story.head is offered[2] and len(d.session.story.nodes) > 5


async def test_inspecting():
    async with playing(cfg=2.0) as d:
        assert re.search(r"▲[\d.]+×", d.screen) and re.search(r"▼[\d.]+×", d.screen)
        await d.to_text()
        await d.press("s", "v")
        story = d.session.story
        assert (
            story.tokens[story.cursor].logprob == min(token.logprob or 0 for token in story.tokens)
            and "rank 1st" in d.screen
        )
        await d.press("end", "l")
        await d.answer(" a giraffe")
        model, tokenizer = support.oracle("gpt2")
        ids = tokenizer(EXAMPLE_PROMPT + " a giraffe").input_ids
        logprobs = support.log_softmax(support.oracle_logits(model, ids))
        bits = -sum(logprobs[place - 1, ids[place]] for place in range(8, len(ids))) / math.log(2)
        assert float(re.search(r"all together.* ([\d.]+) bits", d.screen)[1]) == pytest.approx(bits, abs=0.1)


async def test_presets_and_more_settings(home):
    async with playing() as d:
        await d.command("settings")
        d.app.screen.query_one(".stop Editor").text = "a\\nb\nc"
        await d.press("ctrl+s", "ctrl+s")
        await d.answer("[/x] [b +\\")
        assert "[/x] [b +\\" in d.screen and d.playground.presets.get("[/x] [b +\\").values["stop"] == ("a\nb", "c")
        await d.press("ctrl+l", "r")
        await d.answer("mine")
        await d.press("x", "enter")
        assert "mine" not in d.playground.presets.all()
        await d.press("home", "down", "enter")
        assert d.session.setup.settings.temperature == 0 and "greedy" in d.screen
        (home / "presets.yaml").write_text("a:\n  temprature: 1\n")
        await d.press("ctrl+l")
        assert "did you mean temperature" in d.notices


async def test_model_text_is_never_markup_or_control(monkeypatch, gpt2):
    script = gpt2.model.tokenizer.encode("[/ [/x] [b + \x1b[2J\0\r\x9b\\")
    monkeypatch.setattr(pool, "load", lambda *_: support.forcing(script))
    async with playing(prompt="x", max_tokens=len(script)) as d:
        await d.press("ctrl+g")
        assert "x[/ [/x] [b + ␛[2J␀␍‹9B›\\" in d.screen
        await d.to_text()
        await d.press("home", "right")
        assert re.search(r"▸ \[/ +100%", d.screen)
        for key in ("t", "e"):
            await d.press(key)
            assert "[/x] [b + ␛[2J" in d.screen and "\x1b" not in d.screen
            await d.press("escape")
        d.app.query_one("PromptEditor").post_message(events.Paste("\x1b[31m\r\n"))
        await d.settle()
        assert d.session.prompt == "x\x1b[31m\n" and "\x1b" not in d.screen


async def test_a_paste_past_the_limit_changes_nothing():
    async with playing() as d:
        d.app.query_one("PromptEditor").post_message(events.Paste("a" * 200_001))
        await d.settle()
        assert d.session.prompt == EXAMPLE_PROMPT and "200,000" in d.notices


async def test_a_field_takes_every_line_of_a_paste_and_tells_its_limit():
    async with playing(max_tokens=1) as d:
        await d.command("type_here")
        for pasted in ("a" * 5000, "one\r\ntwo\n"):
            d.app.screen.query_one("Field").post_message(events.Paste(pasted))
        await d.press("enter")
        assert "4,096" in d.notices and d.session.story.nodes[1].text == " one\ntwo"


async def test_an_end_of_text_that_is_picked_ends_the_text(monkeypatch):
    monkeypatch.setattr(pool, "load", lambda *_: support.forcing([50256]))
    async with playing(prompt="x") as d:
        await d.to_text()
        await d.press("1", "c")
        assert d.session.story.tokens[-1].ends and d.app.clipboard == "x"


async def test_a_failed_load_keeps_the_model_and_the_text():
    async with playing(notifications=True) as d:
        await d.press("ctrl+g", "ctrl+o")
        text = d.session.story.text()
        await d.until(lambda: re.search(r"▸ gpt2 +the classic +124M +on disk", d.screen))
        await d.answer("./[/x].bin")
        assert "[/x].bin" in d.screen and d.session.setup.model == ModelRef("gpt2")
        await d.press("ctrl+o", "down", "enter", "ctrl+t")
        assert d.session.story.text().startswith(text) and "distilgpt2 82M" in d.screen
        assert [node.origin.model.name for node in d.session.story.nodes[-2:]] == ["gpt2", "distilgpt2"]


async def test_generate_waits_for_a_model_that_is_loading_and_escape_goes_back_to_the_old_one():
    async with playing() as d:
        d.playground.load(ModelRef("smollm2"), d.session.setup)
        await d.command("stop")
        assert d.session.setup.model == ModelRef("gpt2")
        d.playground.load(ModelRef("distilgpt2"), d.session.setup)
        await d.command("step")
        assert d.session.story.head.origin.model == d.session.story.nodes[0].origin.model == ModelRef("distilgpt2")


async def test_keys_that_arrive_at_once_wait_for_the_odds_that_they_are_about():
    async with playing() as d:
        await d.press("ctrl+g", "tab")
        story, second = d.session.story, d.session.story.tokens[-3].top[1]
        await d.burst("left", "left", "left", "2", "tab", "1.5", "enter")
        assert story.tokens[17].id == second.id and story.setup.settings.temperature == 1.5


async def test_columns_follow_the_model_and_the_settings_that_they_share_with_play():
    async with playing() as d:
        await d.press("f3", "f2", "ctrl+o", *"distilgpt2", "enter")
        d.playground.change(d.session.setup.settings.changed({"top_k": 7}))
        await d.press("f3")
        assert {(each.setup.model.name, each.setup.settings.top_k) for each in d.session.columns} == {("distilgpt2", 7)}


async def test_columns_equal_generate_and_one_goes_to_play(cli):
    async with playing(max_tokens=20) as d:
        await d.press("f3", "ctrl+g")
        columns = d.session.columns
        texts = [output(column) for column in columns]
        assert "temperature 1.30" in d.screen and "mean " in d.screen and "they part at token" in d.screen
        assert len({column.text(0, column.marked) for column in columns}) == 1
        assert len({column.tokens[column.marked].id for column in columns}) > 1
        await d.press("tab", "tab", "tab", "left")
        assert d.odds.token == columns[2].tokens[-1] and "column 3" in d.screen
        await d.press("ctrl+s")
        await d.answer("hot")
        await d.press("p")
        assert (
            d.app.view.id == "play"
            and output(d.session.story) == texts[2]
            and d.session.setup.settings.temperature == 1.3
        )
    for flags, text in zip((["-t", 0.5], [], ["--preset", "hot"]), texts, strict=True):
        assert cli("generate", EXAMPLE_PROMPT, "-s", 1, "-n", 20, *flags).out.decode() == text


@pytest.mark.parametrize(
    ("request_", "labels"),
    [
        ("seeds", ["seed 1", "seed 4"]),
        ("presets greedy, wild", ["greedy", "wild"]),
        ("models gpt2 smollm2", ["─ smollm2 ─"]),
        ("Top-K 1 2 3 4 5 6 7 8", ["top-k 1"]),
    ],
)
async def test_sweeps_on_a_small_screen(request_, labels):
    async with playing(size=(110, 36) if request_ == "seeds" else (80, 24), max_tokens=3) as d:
        await d.press("f9")
        await d.answer(request_)
        assert all(label in d.screen for label in labels) and all(column.outcome.finish for column in d.session.columns)


async def test_chat():
    async with playing(max_tokens=30, temperature=0) as d:
        await d.press("f4")
        assert "load smollm2-instruct" in d.screen
        await d.pilot.click("#chip-chat_model")
        await d.settle()
        await d.command("system_prompt")
        d.app.screen.query_one("Editor").text = "Answer briefly."
        await d.press("ctrl+s")
        d.app.query_one("MessageEditor").text = "What is the capital of France?"
        d.app.view.enter()
        await d.press("enter")
        chat = d.session.chat
        assert "Paris" in chat.text() and "load smollm2-instruct" not in d.screen
        await d.press("enter")
        assert "reply has ended" in d.notices and chat.tokens[-1].ends
        await d.press("ctrl+r")
        assert "‹ 2/2 ›" in d.screen
        await d.press("ctrl+d", "left", "left")
        assert d.odds.alternatives[0].id == chat.tokens[chat.cursor].id
        await d.press("end", "e")
        d.app.screen.query_one("Editor").text = "What is the capital of Italy?"
        await d.press("ctrl+s", "c")
        assert re.fullmatch(
            r"System: Answer briefly.\n\nUser: What is the capital of Italy\?\n\nAssistant: [^<]*Rome[^<]*",
            d.app.clipboard,
        )
    assert open_latest().session.chat.text() == chat.text()


async def test_a_file_as_a_heat_map_under_two_models(cli, tmp_path):
    (tmp_path / "a[b].txt").write_text(support.PROSE[:400])
    totals = cli("score", "a[b].txt", "--json").json
    async with playing() as d:
        await d.press("f5", "ctrl+g")
        await d.answer("a[b].txt")
        assert f"{totals['bits_per_byte']:.4f} bits/byte · perplexity {totals['perplexity']:.3f}" in d.screen
        await d.command("second_model")
        await d.press("down", "enter", "m", "s")
        first, second = d.playground.file_scores.readings
        gaps = [
            (own.logprob or 0) - (other.logprob or 0) for own, other in zip(first.tokens, second.tokens, strict=True)
        ]
        assert "where gpt2 does worse than distilgpt2" in d.screen and d.app.view.tokens.passage.cursor == gaps.index(
            min(gaps)
        )


@pytest.mark.parametrize("is_continued", [False, True])
async def test_the_copied_command_reproduces_the_run(cli, is_continued):
    async with playing(prompt="-It's $HOME `x`\nand", cfg=1.5, negative="a 'b'", stop=("zz",), bos=True) as d:
        story = d.session.story
        await d.press("ctrl+t")
        start = story.start_of(1 + is_continued)
        d.playground.change(story.setup.settings.changed({"top_k": 9} if is_continued else {}))
        await d.to_text()
        await d.press("ctrl+g", "C")
        words = shlex.split(d.app.clipboard)
    assert cli(*words[1:]).out.decode() == story.text(start)


async def test_a_code_is_copied_and_decoded():
    async with playing() as d:
        await d.command("copy_code")
        await d.command("new_session")
        await d.command("decode")
        await d.answer(d.app.clipboard)
        assert len(d.app.clipboard) <= 7 and d.session.prompt == EXAMPLE_PROMPT


async def test_exports_keep_text_as_text(tmp_path):
    prompt = "<script>document.title='run'</script> ``` & \x1b"
    async with playing(prompt=prompt) as d:
        await d.press("f3", "ctrl+g")
        for name in ("out.html", "out.md", "out.txt", "out.JSON", "out.txt"):
            await d.command("export")
            await d.answer(name)
        assert "there already" in d.screen
        (tmp_path / "out.txt").write_text("old")
        await d.press("enter")
        texts = [column.text() for column in d.session.columns]
    assert [branch["text"] for branch in json.loads((tmp_path / "out.JSON").read_text("utf-8"))["branches"]] == texts
    assert all(f"````text\n{text}\n````" in (tmp_path / "out.md").read_text("utf-8") for text in texts)
    assert all(text in (tmp_path / "out.txt").read_text("utf-8") for text in texts)
    if not (browser := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    flags = (
        "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update --dump-dom"
    )
    as_root = ["--no-sandbox"] * (os.geteuid() == 0)
    arguments = [
        browser,
        *flags.split(),
        *as_root,
        f"--user-data-dir={tmp_path}/browser",
        (tmp_path / "out.html").as_uri(),
    ]
    page = subprocess.run(arguments, capture_output=True, text=True, timeout=90).stdout
    assert "<title>gpt2-play</title>" in page and page.count("<section>") == 3 and "<script" not in page
    assert re.search(r'<span class="t[1-6]" title="model [\d.]+%, sampled', page)


async def test_the_picker_goes_back_to_an_earlier_session():
    async with playing() as d:
        await d.press("ctrl+g")
        text = d.session.story.text()
        await d.command("new_session")
        await d.press("a")
        await d.command("sessions")
        await d.press("down", "enter")
        assert d.session.story.text() == text and d.app.query_one("PromptEditor").text == EXAMPLE_PROMPT


async def test_the_picker_finds_any_of_many_sessions(home):
    (home / "sessions").mkdir()
    for number in range(600):
        (path := home / "sessions" / f"{number}.json").write_bytes(saved(Session.new(f"story {number}.")))
        os.utime(path, (number, number))
    async with playing() as d:
        await d.command("sessions")
        await d.burst("story 0.", "enter")
        assert d.session.prompt == "story 0."


async def test_a_click_on_the_first_cell_and_the_scrollbar_after_a_switch():
    async with playing(size=(80, 24), max_tokens=600, ignore_eos=True) as d:
        await d.press("ctrl+g", "tab", "home", "end")
        view = d.app.view.tokens
        d.playground.change(d.session.setup.settings.changed({"max_tokens": 250}))
        for key in ("ctrl+r", "[", "]"):
            await d.press(key)
            assert view.vertical_scrollbar.window_virtual_size == view.virtual_size.height > view.size.height
            assert view.vertical_scrollbar.position == view.scroll_y
        view.scroll_to(y=0, animate=False)
        await d.pilot.click("TokenView", (0, 0))
        assert d.session.story.cursor == 0


async def test_columns_come_to_rest_where_they_part_and_hide_no_setting():
    async with playing(size=(80, 24), max_tokens=150, ignore_eos=True) as d:
        await d.press("f3", "ctrl+g")
        columns = d.session.columns
        assert all(column.text(column.marked, column.marked + 2).split()[0] in d.screen for column in columns)
        assert [view.scroll_y for view in d.app.query("ColumnTokens")][:3] == [0, 0, 0]
        await d.press("f2")
        d.playground.change(d.session.setup.settings.changed({"cfg": 2, "temperature": 0.1, "max_tokens": 2}))
        await d.press("f3", "ctrl+g")
        made_with = [column.head.origin.settings for column in columns]
        assert [(each.cfg, each.temperature) for each in made_with] == [(2, 0.5), (2, 0.9), (2, 1.3)]
        d.session.setup.settings = d.session.setup.settings.changed({"top_k": 7})
        await d.pilot.resize_terminal(140, 40)
        await d.settle()
        assert "temperature 0.50 · top-k 40" in d.screen


async def test_small_things_at_80_columns(tiny, tmp_path):
    folder = shutil.copytree(tiny, tmp_path / f"{'a-long-name-' * 6}checkpoint-500")
    async with playing(folder, size=(80, 24), prompt="a👨‍👩‍👧e\u0301") as d:
        assert "name-checkpoint-500" in d.screen.splitlines()[0]
        await d.press("left", "backspace")
        assert d.session.prompt == "ae\u0301"
        await d.command("settings")
        await d.press("shift+tab", "space", "ctrl+c")
        assert "[ ] off" in d.screen and "[x] on" in d.screen and "ctrl+q quits" in d.notices
        await d.pilot.press("ctrl+q")
        await d.until(lambda: d.app._exit)


async def test_remapped_keys_themes_help_and_no_colour(home, monkeypatch):
    (home / "keys.yaml").write_text("step: f10\ntheme: f11\n")
    monkeypatch.setenv("NO_COLOR", "1")
    async with playing() as d:
        await d.press("ctrl+t", "f10", "f11", "down", "enter", "f1")
        assert len(d.session.story.nodes) == 2 and "Keeps only the k likeliest tokens" in d.screen
        assert any(segment.style.underline for segment in d.app.view.tokens.render_line(0))
    async with playing() as d:
        assert d.app.theme == "harbour"


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
async def test_snapshots(size):
    """After a change to the look, run with UPDATE_SNAPSHOTS=1 and read the diff."""
    async with playing(size=size, max_tokens=60) as d:
        screens = []
        for keys_ in (("ctrl+g", "tab", "up", "left"), ("f3", "ctrl+g"), ("f4",)):
            await d.press(*keys_)
            for branch in d.session.branches:
                if outcome := branch.outcome if branch.outcome.timing else None:
                    outcome.timing, outcome.usage = outcome.timing._make((20, 5)), outcome.usage._replace(cached=0)
            d.app.changed()
            await d.settle()
            screens.append(re.sub(r"Loaded in .*| +gpt2 124M.*", "", d.screen))
    path, shown = support.ROOT / "tests" / "snapshots" / f"{size[0]}x{size[1]}.txt", "\n\n".join(screens) + "\n"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(shown, "utf-8")
    assert shown == path.read_text("utf-8")
