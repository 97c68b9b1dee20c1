"""Lessons: their files, saving a step, the walk, the hand-out, and what the shipped one claims."""

import html
import re
import shlex

import pytest
from driving import playing

from gpt2_play.app.state.files import trash
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.app.state.files.session_store import listed_sessions, read_session
from gpt2_play.app.state.lessons import reading
from gpt2_play.app.ui.actions import teaching
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.models import ModelRef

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
        await d.press("ctrl+g")
        story, path = d.session.story.text(), d.playground.autosave.store.path
        await walk(d, lesson)
        stored = path.read_bytes()
        assert "1/2  Step 1" in d.screen and "[b]x\\e[2J" in d.screen and d.session.prompt == "Hi"
        await d.burst("ctrl+g", "pagedown")
        assert "2/2  Two" in d.screen and all(column.outcome.finish for column in d.session.columns)
        assert trash.listed_trash() == []
        await d.burst("pageup", " there", "pagedown")
        assert [read_session(each.path).prompt for each in trash.listed_trash()] == ["Hi there"]
        assert path.read_bytes() == stored
        await d.burst("pagedown", "enter")
        assert d.app.walk.lesson is None and "Two" not in d.screen
        assert (d.session.story.text(), d.playground.tab, d.session.columns) == (story, "play", [])
        assert [each.path for each in listed_sessions()] == [path]
        await d.burst("tab", "pageup")
        assert d.session.story.cursor is not None  # the page keys are the text's again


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


async def test_the_tour_fits_a_projector_and_what_it_says_is_so():
    async with playing(size=(80, 24)) as d:

        async def turn(*wanted):
            await d.press("pagedown")
            shows(*wanted)

        def shows(*wanted):
            assert d.app.query_one("LessonPanel").size.height <= 4
            assert all(re.search(each, d.screen) for each in wanted), d.screen

        await d.burst("ctrl+p", "lesson", "enter", "enter")
        shows("1/10", "␣puff +ins", "33679 1040")
        await turn(r"␣tea +(27\.[5-9]|28\.[0-4])%", r"␣coffee +(20\.[5-9]|21\.[0-4])%", "50,257 kept")
        await turn(r"␣tea +2[78]\.\d% \S+ +6[0-3]\.\d%")
        await d.press("right")
        shows(r"␣tea +2[78]\.\d% \S+ +(5\d|60)\.\d%")
        await turn("3 kept", "␣water .* top-k")
        await turn("and saw a man")
        await turn("they part at token 1", "│  they ")
        texts = [column.text() for column in d.session.columns]
        assert texts[0].count("black suit") > 2 and d.session.columns[2].mean_surprisal() > 10
        await d.press("ctrl+r")
        assert [column.text() == text for column, text in zip(d.session.columns, texts, strict=True)] == [1, 0, 0]
        await turn()
        guesses = [row.top[0].piece for row in d.playground.inside.scene.found.insides.lens]
        assert guesses[:6] == [b" the"] * 6 and guesses[8:] == [b" Rome", b" London", b" Paris", b" Paris"]
        await turn(r"of +1 +−9.*\n.*Eiffel +7 +−3\.[0-3]", r"Tower +6 +−0\.")
        await turn(r"(69|70)\.\d% to", r"9\.9: pushes \+2\.")
        await d.press("space")
        shows(r"(58|59|60)\.\d% to")
        await turn("kitchen", "boat|ship")
        plain, steered = d.session.columns
        assert plain.setup.seed == steered.setup.seed and len(steered.setup.settings.toward) == 4
