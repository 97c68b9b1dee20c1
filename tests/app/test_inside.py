"""The Inside tab, the pictures of `inspect`, and their page in the manual."""

import os
import re
import shlex
from dataclasses import replace
from html.parser import HTMLParser

import pytest
import servers
import support
from driving import playing

import gpt2_play
from gpt2_play.app.insides import head_pictures, layer_pictures, report, text_pictures
from gpt2_play.app.insides.terminal import ON_ANY_GROUND, segments
from gpt2_play.engine.generation.kv_cache import KvCache
from gpt2_play.engine.protocol.edits import Part
from gpt2_play.engine.protocol.models import ModelRef, Options

EIFFEL = "The Eiffel Tower is in the city of"
JOHN_GAVE = "After John and Mary went to the store, John gave a bottle of milk to"
HOSTILE = "[/b] <script>$x$ \x1b[2J 你好\n[red]a"
EVERY_VIEW = dict.fromkeys(("lens", "grid", "attention", "parts", "ablate", "sources"), True)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Of 30 layers and 32 heads."""
    model = support.random_llama(hidden_size=128, num_attention_heads=32, num_key_value_heads=8, num_hidden_layers=30)
    return support.save(model, tmp_path_factory.mktemp("large"))


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def tinted(d):
    """The words of the first line, from the most tinted. Dusk's tints grow lighter."""
    cells = [each for each in d.app.view.tokens.render_line(0) if each.text.strip() and not each.style.reverse]
    return [each.text.strip() for each in sorted(cells, key=lambda each: -sum(each.style.bgcolor.triplet))]


async def test_john_and_mary():
    async with playing(prompt=JOHN_GAVE, bos=True) as d:
        await d.burst("f6", "a", "John", "enter", "3")
        assert "Why “␣Mary” and not “␣John”? 70.1% to 4.5%" in d.screen
        assert re.search(r"Head 9\.9.*\+2\.0\d.*continues a repeat.*␣Mary +8\d% \S+ +13", d.screen, re.DOTALL)
        assert tinted(d)[0] == "Mary"

        await d.burst("shift+up", "shift+left", "shift+left", "space")
        assert d.session.setup.settings.off == ("10.7",) and "was 70.1%" in d.screen
        assert d.playground.inside.scene.found.insides.measure == pytest.approx(4.35, abs=0.03)
        await d.press("L")
        assert d.session.setup.settings.off == ("10",) and d.screen.count(" off ") >= 13
        await d.press("f12")
        assert "70.1% to 4.5%" in d.screen

        await d.burst("6", *["left"] * 25, *["backspace"] * 4, "Maryam", "enter")
        assert "the other has 18" in " ".join(d.screen.replace("│", "").split())
        await d.burst("6", *["left"] * 25, "backspace", "backspace", "enter")
        assert "the other has Mary for John" in d.screen and tinted(d)[0] == "John"
        assert re.search(r"│ 11 .*100% +│", d.screen)


async def test_one_key_in_play_tells_why_and_goes_back():
    async with playing(prompt=f"{EIFFEL} Paris", size=(80, 24)) as d:
        await d.burst("tab", "left", "w")
        assert "Why “␣Paris”? 7.0%" in d.screen and set(tinted(d)[:2]) == {"of", "Eiffel"}
        await d.burst("w", "left")
        assert d.playground.tab == "play" and d.session.story.cursor == 9
        await d.burst("f6", "f2", "w")
        assert d.playground.tab == "inside" and d.session.prompt == f"{EIFFEL} Paris"


async def test_it_is_about_the_column_that_one_came_from(tiny):
    async with playing(tiny, prompt="abc") as d:
        await d.press("f3", "ctrl+g")
        d.playground.choose_column(1)
        await d.burst("f6", "left", "left", "2", "space")
        first, second, *_ = d.session.columns
        assert d.playground.inside.scene.found.insides.target.id == second.tokens[-2].id
        assert second.setup.settings.off and not first.setup.settings.off and not d.session.setup.settings.off


async def test_a_key_in_a_long_text_costs_a_token_or_two(monkeypatch):
    async with playing(prompt=" ".join(["the old man saw a dog"] * 150)) as d:
        await d.press("f6", "3")
        computed, batch = [], KvCache.batch
        monkeypatch.setattr(KvCache, "batch", lambda *args, **more: computed.append(args[2]) or batch(*args, **more))
        await d.press("left", "left", "right")
        assert d.session.story.cursor == 899 and "Why “␣dog”?" in d.screen
        await d.press("up", "down")
        assert 0 < sum(computed) <= 2 * 5


async def test_clicks_choose_a_head_a_target_and_a_place(tiny):
    async with playing(tiny, prompt="abcdef") as d:
        await d.press("f6", "3")
        inside = d.playground.inside
        lines = d.screen.split("\n")
        row = next(y for y, line in enumerate(lines) if " mlp" in line)
        await d.pilot.click(offset=(lines[row].index("mlp"), row + 2))
        await d.pilot.click("#inside-odds", offset=(5, 3))
        await d.settle()
        assert inside.part == Part(0, "mlp") and inside.scene.found.insides.lens[-1].rank == 3
        await d.pilot.click("InsideTokens", offset=(2, 0))
        await d.settle()
        assert "Why “c”?" in d.screen


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
async def test_every_head_of_a_large_model_can_be_reached_without_colour(large, size, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with playing(large, prompt=HOSTILE, size=size) as d:
        await d.press("f6")
        assert "tells little" in d.screen and re.search(r"│ 29 ", d.screen) and "[/b] <script>$x$ ␛[2J" in d.screen
        await d.burst("3", "tab", "pagedown", "pagedown", "pagedown", *["right"] * 33, "left", "space")
        assert d.session.setup.settings.off == ("0.31",)
        assert re.search(r"│  0 .*✕", d.screen) and "−" in d.screen.split("against (−)")[1]
        chosen = [each for y in range(40) for each in d.app.focused.render_line(y) if each.style.reverse]
        assert [each.text.strip() for each in chosen] == ["✕"]


async def test_a_server_is_refused_with_the_reason(monkeypatch):
    servers.set_key(monkeypatch)
    with servers.vllm() as server:
        async with playing(ModelRef("", remote=True), options=Options(device="cpu", server=server.url)) as d:
            await d.press("f6", "space")
            assert "A server shows only what a model concludes" in d.screen and "open it locally" in d.notices


async def test_the_export_has_what_was_found_and_text_stays_text(tiny, tmp_path):
    async with playing(tiny, prompt=HOSTILE) as d:
        await d.press("f6", "5")
        await d.command("export")
        await d.answer("out.md")
        assert "must end in .html" in d.screen
        await d.answer("out.html")
    page = Page((tmp_path / "out.html").read_text("utf-8"))
    assert "script" not in page.tags and "[/b] <script>$x$ ␛[2J 你好" in page.text
    assert "Why this word" in page.text and "Heads and MLPs" in page.text and "When off" not in page.text


@pytest.mark.parametrize("size", [(80, 24), (140, 40)])
async def test_snapshots(size):
    """After a change to the look, run with UPDATE_SNAPSHOTS=1 and read the diff. Rounding may move a last digit."""
    async with playing(size=size, prompt=EIFFEL) as d:
        await d.press("f6", "5")
        shown = "\n".join(d.screen.split("\n")[1:-2]) + "\n"  # without the bars, which are every tab's
    path = support.ROOT / "tests" / "snapshots" / f"inside-{size[0]}x{size[1]}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(shown, "utf-8")
    assert re.sub(r"\d", "0", shown) == re.sub(r"\d", "0", path.read_text("utf-8"))


def test_a_first_word_with_no_start_token_keeps_its_number_and_sets_no_scale():
    prompt = "When Alice and Bob went to the park, Bob gave the ball to"
    with gpt2_play.load("gpt2", device="cpu") as model:
        bare, started = (model.inspect(prompt, bos=bos, sources=True) for bos in (False, True))
    first, *others, _ = bare.sources
    assert abs(first.change) > 1 and abs(first.change - started.sources[0].change) > 1
    bare.sources[0] = replace(first, change=-100 * max(abs(each.change) for each in others))
    tints, listed = text_pictures.by_need(bare).cells, text_pictures.needed_words(bare, 100)
    assert tints[0].heat == 0 and max(tints[each.positions.start].heat for each in others) == 6
    assert listed.rows[-1][0].text == "When" and "treat specially" in str(listed.notes)
    assert "treat specially" not in str(text_pictures.needed_words(started, 100).notes)


async def test_edits_that_differ_from_the_writer_s_are_told_and_a_page_has_the_examples(tiny, tmp_path):
    async with playing(tiny, prompt="abc", toward=("up high",), away=("down low",), ignore_eos=True) as d:
        await d.press("ctrl+g", "f6", "left", "3")
        assert "edits in force" not in d.screen and re.search(r"add up to [+−]\d.*fixed offsets [+−]", d.screen, re.S)
        await d.command("export")
        await d.answer("out.html")
        await d.press("f12")
        assert re.search(r"not those that wrote it \(steered \+1\) · it had \d", d.screen)
    assert "toward: up high" in Page((tmp_path / "out.html").read_text("utf-8")).text


def test_pictures_fit_any_width_and_a_trace_reaches_its_last_position(large):
    with gpt2_play.load(large, device="cpu") as model:
        found = model.inspect("abcdefghijklmnopqrst", trace="aBcdefghijklmnopqrst", grid=True, attention=True)
    for width in (20, 40, 76, 136):
        for draw in (head_pictures.gazes, head_pictures.pushes):
            picture = draw(found, width, Part(3, 30))
            assert [cell.stands_for for cell in picture.rows[picture.chosen_row] if cell.is_chosen] == ["3.30"]
        for draw in (head_pictures.gazes, head_pictures.pushes, layer_pictures.grid, layer_pictures.trace):
            picture = draw(found, width)
            widths = {sum(each.cell_length for each in segments(row, ON_ANY_GROUND)) for row in picture.rows}
            assert len(widths) == 1 and widths.pop() <= width
        traces = [picture for picture in report.pictures(found, width) if picture.title.startswith("Trace")]
        assert {cell.text for picture in traces for cell in picture.header[1:]} == set("abcdefghijklmnopqrst")


def test_the_command_line_draws_plainly_in_a_pipe(cli, tiny):
    result = cli("inspect", EIFFEL, "--lens", "--head", "9.8,4.11")
    shown = result.out.decode()
    assert re.search(r"^ 9 ━{7}[━╸┈]┈{22} +2[3-6]\.\d% +2 │ ␣London *$", shown, re.MULTILINE) and not result.err.strip()
    assert re.findall(r"^Head (.*)", shown, re.MULTILINE) == ["9.8", "4.11"] and "looks one back" in shown
    assert b"did you mean ' Paris'?" in cli("inspect", EIFFEL, "--target", "Paris").err
    assert b"did you mean" not in cli("inspect", "The Eiff", "--target", "el").err
    assert b"0.0 to 1.2" in cli("inspect", "a", "-m", tiny, "--head", "0.mlp").err
    assert b"must end in .html" in cli("inspect", "a", "-m", tiny, "-o", "out.txt").err
    shown = cli("inspect", HOSTILE, "-m", tiny, "--sources", "--attention", "--grid").out.decode()
    assert "\x1b" not in shown and "[/b] <script>$x$ ␛[2J 你好↵\n[red]a" in shown


def test_a_terminal_gets_colours_and_a_notebook_gets_html(cli, tiny, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    shown = cli("inspect", HOSTILE, "-m", tiny, "--attention").out.decode()
    assert "Where head" in shown and set(re.findall(r"\x1b\[[\d;]*(.)", shown)) == {"m"}
    with gpt2_play.load(tiny, device="cpu") as model:
        for prompt, other in ((HOSTILE, HOSTILE.upper()), ("a", "b")):
            page = Page(model.inspect(prompt, trace=other, **EVERY_VIEW)._repr_html_())
            assert page.tags == {"style", "section", "h3", "p", "div", "span"} and "When off" in page.text


def test_the_manual_s_examples_run(cli, tmp_path, capfdbinary):
    page = (support.ROOT / "docs" / "inside.md").read_text("utf-8")
    commands = re.findall(r"^gpt2-play (inspect .*)", page.replace("\\\n", ""), re.MULTILINE)
    assert len(commands) >= 4
    printed = ""
    for command in commands:
        result = cli(*shlex.split(command))
        assert result.status == 0, result.err
        printed += result.out.decode()
    assert "Heads and MLPs" in (tmp_path / "mary.html").read_text("utf-8")
    (picture,) = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    assert all(line[line.index("│") - 3 :] in printed for line in picture.splitlines())  # rank and guess
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(code, {})
    assert capfdbinary.readouterr().out.decode().splitlines() == re.findall(r"print\(.*  # (.*)", code)
    flags = re.findall(r"^ +(?:-\w, )?(--[a-z]+) ", cli("inspect", "--help").out.decode(), re.MULTILINE)
    assert {"--lens", "--head", "--trace"} <= {flag for flag in flags if f"`{flag}" in page}
