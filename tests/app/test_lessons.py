"""Lessons: their files, saving a step, the walk, the hand-out, and what the shipped one claims."""

import html
import math
import random
import re
import shlex
from collections import Counter

import pytest
from driving import playing

from gpt2_play.app.state.files import trash
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.state.files.session_store import listed_sessions, read_session
from gpt2_play.app.state.lessons import reading
from gpt2_play.app.ui.actions import teaching
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef

SEA = r"\b(sea|ocean|ship|boat|sail|wave|shore|coast|harbo|reef|vessel|beach|island|crew)"
STEP = "steps:\n  - prompt: Hi\n"


def read(tmp_path, text):
    (tmp_path / "lesson.yaml").write_text(text, "utf-8")
    return reading.read(tmp_path / "lesson.yaml", Presets())


async def walk(d, lesson, number=0):
    await teaching.show_step(d.app, lesson, number)
    await d.settle()


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("title: A\nstep: []", "line 2: unknown key 'step'; did you mean steps?"),
        ("title: A", "is no lesson"),
        ("steps: []", "line 1: steps must be a list of 1 to 100"),
        ("steps:\n" + "- prompt: a\n" * 101, "line 1: steps must be a list of 1 to 100"),
        ("steps:\n  - title: A", "line 2: the first step needs a prompt"),
        (STEP + "  -\n", "line 3: this step is empty"),
        (STEP + "  - just words", "line 3: expected lines of the form"),
        (STEP + "    temperature: 2", "line 3: temperature is a setting, so it goes under `settings:`"),
        (STEP + "    settings:\n      top-k: many", "line 4: top_k must be a whole number"),
        (STEP + "    settings: {max_tokens: 2001}", "line 3: a step generates up to 2,000 tokens"),
        (STEP + "    sweep: max-tokens 5 2001", "line 3: a step generates up to 2,000 tokens"),
        (STEP + "    note: " + "x" * 2001, "line 3: note can have up to 2,000 characters"),
        (STEP + "    note: [a, b]", "line 3: note must be text"),
        (STEP + "    note: Look: here", "line 3: mapping values are not allowed.*put it in quotes"),
        (STEP + "   note: Look", "line 3: .*indent the lines of a list's item alike"),
        (STEP + "    note: `a` is a token", "line 3: .*if a text begins with ` or @, put it in quotes"),
        (STEP + '    note: "a" is a word', "line 3: .*put all of a text in quotes"),
        (STEP + "    sweep: top-k 5 top-k 6, cfg 2", "line 3: top_k is there twice in one column"),
        (STEP + "    sweep: top-k, cfg 2 3", "line 3: Give top-k a value"),
        (STEP + "    tab: chat", "line 3: tab cannot be 'chat'; choose from play, compare, inside"),
        (STEP + "    tab: play\n    sweep: seeds", "line 4: sweep does nothing in the tab play"),
        (STEP + "    sweep: top-k 5", "line 3: A sweep takes 2 to 8"),
        (STEP + "    sweep:\n    - top_k: 1\n    - top_q: 1", "line 5: unknown key 'top_q'"),
        (STEP + "    preset: wilde", "line 3: There is no preset 'wilde'; did you mean wild?"),
        (STEP + "    panel: trace", "line 3: `panel: trace` and `other`"),
        (STEP + "    head: nine", "line 3: head takes a head as 9.9"),
        (STEP + "    generate: maybe", "line 3: generate must be true or false"),
    ],
)
def test_a_bad_lesson_names_its_line(tmp_path, text, problem):
    with pytest.raises(PlayError, match=f"lesson.yaml,? {problem}"):
        read(tmp_path, text)


def test_steps_inherit_values_stay_as_typed_and_no_file_asks_for_a_download(tmp_path):
    (tmp_path / "mine").mkdir()
    first, second, third = read(
        tmp_path,
        "model: ./mine\nsettings: {top-k: 3}\nsteps:\n- {prompt: no, head: 9.10, panel: off}\n"
        "- {sweep: models a/b gpt2}\n- {sweep: [{preset: greedy}, {model: c/d, cfg: 2}]}",
    ).steps
    assert (first.tab, first.look.head.name, first.look.panel) == ("inside", "9.10", "off")
    assert (third.prompt, third.tab, third.generates) == ("no", "compare", True)
    assert first.setup.model == ModelRef(str(tmp_path / "mine")) and first.setup.settings.seed == 1
    assert [(each.settings.top_k, each.settings.cfg) for each in third.columns] == [(0, 1), (3, 2)]
    assert [each.model.may_download for each in (*second.columns, *third.columns)] == [False, True, False, False]


async def save_step(d, title, path):
    await d.command("save_step")
    d.app.screen.query("Field").last().value = str(path)
    await d.burst(title, "tab", "a: [b]", "enter", "#c", "ctrl+s")


def seen(d):
    playground, inside = d.playground, d.playground.inside
    if playground.tab == "inside":
        found = inside.scene.found
        return inside.panel, inside.part, found.insides.target, found.insides.against, found.insides.ids
    branches = d.session.columns if playground.tab == "compare" else [d.session.story]
    odds = [(each.id, each.sampled) for each in d.odds.alternatives]
    return playground.tab, playground.scale, [branch.text(0, branch.position) for branch in branches], odds


async def test_saved_steps_show_again_what_was_on_the_screen_and_spare_the_teachers_own_lines(tiny, tmp_path):
    path = tmp_path / "lesson.yaml"
    above = "\ufeff# mine\r\nsteps:\r\n-   prompt: 'Hi'  # why\r\n    note: |\r\n      Two\r\n      lines\r\n"
    below = "\r\n# the end\r\nsettings: {top_k: 7, ban: [q]}\r\n"
    path.write_bytes((above + below).encode())
    screens = []
    async with playing(tiny, prompt="a: 'b'\n c", seed=None, max_tokens=6, ignore_eos=True) as d:
        d.playground.change(d.session.setup.settings.changed({"bias": [f"{chr(c)}=30" for c in b"xyz"]}))
        for keys in (
            ["ctrl+g", "tab", "number_sign"],
            ["left", "left"],
            ["f6", "a", "z", "down", "enter", "3", "shift+left"],
            ["f9", "top-k 2, cfg 2", "enter"],
        ):
            await d.burst(*keys)
            screens.append(seen(d))
            await save_step(d, f"No. {len(screens)}", path)
        written = path.read_bytes().decode()
        assert written.startswith(above) and written.endswith(below) and "\n" not in written.replace("\r\n", "")
        assert not list(tmp_path.glob(".*"))
        lesson = reading.read(path, Presets())
        assert [step.note for step in lesson.steps] == ["Two\nlines", *["a: [b]\n#c"] * 4]
        assert [step.generates for step in lesson.steps] == [False, True, False, False, True]
        await walk(d, lesson)
        for screen in screens:
            await d.press("pagedown")
            assert seen(d) == screen

        for content, problem in (("steps: [{prompt: a}]\n", "cannot be added safely"), ("wild: {cfg: 2}\n", "line 1")):
            path.write_text(content)
            await save_step(d, "Not", path)
            assert problem in d.screen and path.read_text() == content
            await d.press("escape")


async def test_a_walk_leaves_ones_own_session_alone_and_keeps_what_was_typed_in_it(tiny, tmp_path):
    lesson = read(tmp_path, f"model: {tiny}\n{STEP}    note: '[b]x\\e[2J'\n  - sweep: seeds 1 2\n    title: Two")
    async with playing(tiny, size=(80, 24), prompt="My story") as d:
        assert "New here? For a tour" in d.screen
        await d.burst("ctrl+g", "tab", "v")
        story, path = d.session.story.text(), d.playground.autosave.store.path
        await walk(d, lesson)
        stored = path.read_bytes()
        assert "1/2  Step 1" in d.screen and "[b]x\\e[2J" in d.screen and d.session.prompt == "Hi"
        await d.burst("ctrl+g", "pagedown")
        assert "2/2  Two" in d.screen and all(column.outcome.finish for column in d.session.columns)
        assert trash.listed_trash() == [] and d.app.query_one("LessonPanel").size.height == 1
        await d.burst("pageup", " there", "pagedown")
        assert [read_session(each.path).prompt for each in trash.listed_trash()] == ["Hi there"]
        assert path.read_bytes() == stored
        await d.burst("pagedown", "enter")
        assert d.app.walk.lesson is None and "Two" not in d.screen
        assert (d.session.story.text(), d.playground.tab, d.session.columns) == (story, "play", [])
        assert [each.path for each in listed_sessions()] == [path] and d.playground.scale.name == "rank"
        await d.burst("tab", "pageup")
        assert d.session.story.cursor is not None  # the page keys are the text's again


async def test_words_typed_in_a_steps_settings_or_dialogs_are_kept_too(tiny, tmp_path):
    lesson = read(tmp_path, f"model: {tiny}\n{STEP}    settings: {{cfg: 2, negative: dull}}\n  - title: Two")

    def kept():
        return [read_session(each.path) for each in trash.listed_trash()]

    async with playing(tiny) as d:
        await walk(d, lesson)
        await d.burst("ctrl+g", "pagedown", "pageup")
        assert kept() == []
        await d.burst("tab", "tab", "end", " and grey", "pagedown")
        assert [session.setup.settings.negative for session in kept()] == ["dull and grey"]
        await d.command("save_step")
        await d.burst("A title", "escape", "pageup")
        assert any("A title" in draft for session in kept() for draft in session.drafts.values())


def test_the_handout_lists_a_token_that_is_sampled_from_far_down(tiny, tmp_path, cli):
    lesson = read(tmp_path, f"model: {tiny}\n{STEP}    settings: {{bias: ['~=30']}}")
    assert cli("--lesson", lesson.path, "--handout", "a.html").status == 0
    rows = re.findall("<tr><td>(.*?)<td>", (tmp_path / "a.html").read_text("utf-8"))
    assert len(rows) == 8 and rows[-1] == "~"


def commands_in(page):
    return [shlex.split(html.unescape(line))[1:] for line in re.findall("<pre>(gpt2-play .*?)</pre>", page, re.S)]


async def test_the_handout_has_every_step_as_text_and_its_commands_make_it_again(tiny, tmp_path, cli):
    lesson = read(
        tmp_path,
        f"title: <i>T\nmodel: {tiny}\nsettings: {{max_tokens: 5, bias: [x=30, y=30, '<=30']}}\nsteps:\n"
        "- {title: <i>, note: '<i>`<i>`', prompt: <i>a, view: tokens, settings: {cfg: 2, negative: <i>}}\n"
        "- {generate: true}\n- {sweep: seeds 1 2}\n"
        "- {panel: trace, other: <i>b, target: x}\n- {panel: off, target: x, against: z}\n",
    )
    async with playing(tiny) as d:
        await walk(d, lesson)
        await d.command("handout")
        await d.press("enter")
        await d.until(lambda: "Exported" in d.notices)
    page = (tmp_path / "i-t.html").read_text("utf-8")
    assert cli("--lesson", lesson.path, "--handout", "again.html", "--device", "cpu").status == 0
    assert (tmp_path / "again.html").read_text("utf-8") == page
    assert "<i>" not in page and page.count("<article") == 5 and "Negative prompt" in page
    assert not re.search("<script|src=|https?:", page)
    _, *generating, trace, ablate = commands_in(page)
    plain = html.unescape(re.sub("<[^>]*>", "", page))
    texts = [cli(*command).out.decode().strip() for command in generating]
    assert len(texts) == 3 and all(len(text) == 5 and text in plain for text in texts)
    assert cli(*trace[:1], "--json", *trace[1:]).json["trace"] and cli(*ablate).status == 0


def test_the_command_refuses_what_a_lesson_cannot_use(tiny, tmp_path, cli):
    cli("--lesson", "tour", "-t", "1", "--new").assert_refused("--new, --temperature")
    cli("--lesson", "tuor").assert_refused("There is no lesson", "tour")
    cli("--handout", "a.html").assert_refused("--lesson")
    cli("--lesson", "tour", "--handout", "a.pdf").assert_refused(".html")
    lesson = read(tmp_path, f"{STEP}    title: Far\n    head: 99.0")
    cli("--lesson", lesson.path, "-m", tiny, "--handout", "a.html").assert_refused("Step 1 of 1, Far", "has no 99.0")
    assert not (tmp_path / "a.html").exists()


def about(probability):
    """As near as any packing of the weights comes, and a note's rounding."""
    return pytest.approx(probability, abs=0.025)


async def test_the_tour_fits_a_projector_and_what_it_says_is_so(monkeypatch):
    monkeypatch.setattr("secrets.randbelow", random.Random(0).randrange)
    async with playing(size=(80, 24)) as d:

        async def turn(*wanted):
            await d.press("pagedown")
            shows(*wanted)

        def shows(*wanted):
            assert d.app.query_one("LessonPanel").size.height <= 4
            assert all(re.search(each, d.screen) for each in wanted), d.screen

        def model_odds():
            return [(each.piece, math.exp(each.logprob)) for each in d.odds.alternatives[:2]]

        def found():
            return d.playground.inside.scene.found

        await d.burst("ctrl+p", "lesson", "enter", "enter")
        shows("1/10", "␣puff +ins", "33679 1040")

        await turn("50,257 kept")
        drinks = [(b" tea", about(0.28)), (b" coffee", about(0.21))]
        assert model_odds() == drinks

        await turn()
        sampled = d.odds.alternatives[0].sampled
        await d.press("right")
        assert round(10 * sampled) == 6 and d.odds.alternatives[0].sampled < sampled and model_odds() == drinks

        await turn("3 kept", "✕ top-k")
        await turn()
        assert d.session.story.outcome.finish

        await turn()
        columns = d.session.columns
        cold, warm, hot = (column.mean_surprisal() for column in columns)
        assert cold < warm < hot / 2
        assert len({token.id for token in columns[0].tokens}) < 0.75 * len(columns[0].tokens)  # a loop
        texts = [column.text() for column in columns]
        await d.press("ctrl+r")
        assert [column.text() == text for column, text in zip(columns, texts, strict=True)] == [True, False, False]

        await turn("␣the", "␣Rome", "␣London")
        assert [row.rank for row in found().insides.lens].index(1) == 10

        await turn("−0.7 halves the odds")
        kept = {source.text.strip(): math.exp(source.change) for source in found().sources}
        assert kept["of"] < 0.01 < kept["Eiffel"] < 0.07 and kept["Tower"] > 0.3
        assert sorted(kept, key=kept.get)[:2] == ["of", "Eiffel"]

        await turn(r"9\.9: pushes \+", "· for none")
        assert math.exp(found().insides.target.logprob) == about(0.7)
        assert found().insides.pieces[found().insides.attention[9, 9].argmax()] == b" Mary"
        await d.press("space")
        assert 0.55 < math.exp(found().insides.target.logprob) < 0.65

        await turn()
        plain, steered = d.session.columns
        assert plain.setup.seed == steered.setup.seed and len(steered.setup.settings.toward) == 4
        at_sea = Counter()
        for _ in range(5):  # any one sample may stay on land
            at_sea.update(column for column in (plain, steered) if re.search(SEA, column.text(), re.IGNORECASE))
            await d.press("ctrl+r")
        assert at_sea[steered] > at_sea[plain]
