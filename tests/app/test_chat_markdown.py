"""Replies as Markdown, on the screen and in an export."""

import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.style import Style

from gpt2_play.app.state.document import replies
from gpt2_play.app.state.document.replies import Reply
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.files import chat_export
from gpt2_play.app.ui.themes import _inks
from gpt2_play.app.ui.widgets import markdown
from gpt2_play.app.ui.widgets.lines import width_of
from gpt2_play.app.ui.widgets.markdown import Markdown

INKS = _inks(False, *(f"#{number:02x}0000" for number in range(15)))
ANSWER = """# Tea

Boil **fresh** water, then `wait`.

1. Warm the pot
2. Pour
   - slowly

| Leaf | Minutes |
|---|---|
| green | 2 |

```python
def brew(): return "tea"
```"""
PIECES = [
    *("word ", "你好", "😀", "x" * 30, "\n", "\n\n", "\r\n", "\t", "    ", "# ", "- ", "1. ", "> ", "---", "|", "\\"),
    *("`", "``", "```", "```python\n", "~~~", "*", "**", "a|b\n-|-\n", "[bold red]", "&#27;", "&#x202e;", "&lt;b&gt;"),
    *("\x1b[2J", "\x1b]8;;http://a.example\x07", "\x9b", "[a](http://a.example)", "![a](b.png)", "<http://a.example>"),
    *("<img src=a>", "<script>", "http://a.example", "www.a.example", "[a]: b\n", "\n### You\n", "[", "](", ")", "!"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=14).map("".join)


def plain(lines):
    return ["".join(text for text, _ in line).rstrip() for line in lines]


def exported(*messages):
    session = Session.new()
    tree, head = session.chat.tree, session.chat.tree.root
    for number, text in enumerate(messages):
        head = tree.add_text(tree.add_turn(head, ("user", "assistant")[number % 2]), text)
    session.chat.move_to(tree.add_turn(head, "user"))
    return MarkdownIt("commonmark").enable("table").render(chat_export.conversation(session.chat))


def test_an_answer_is_laid_out_and_its_code_is_highlighted():
    lines = Markdown(30, INKS).lines(ANSWER)
    assert plain(lines) == [
        *("Tea", "", "Boil fresh water, then wait.", "", "1. Warm the pot", "2. Pour", "   • slowly", ""),
        *("Leaf  │ Minutes", "──────┼────────", "green │ 2", "", " python", ' def brew(): return "tea"'),
    ]
    styles = {text: style for line in lines for text, style in line}
    assert styles["fresh"].bold and not styles["Boil"].bold
    assert len({styles[word].color for word in ("def", "brew", "tea")}) == 3


@settings(max_examples=300)
@given(TEXTS, st.integers(20, 60))
def test_no_text_acts_on_the_terminal_or_is_a_link(text, width):
    for line in Markdown(width, INKS).lines(text):
        assert width_of(line) <= width or text.count(">") + text.count("- ") + text.count("1.") > 4
        for words, style in line:
            assert isinstance(style, Style) and style.link is None and not style.meta
            assert not any(unicodedata.category(letter) == "Cc" or letter == "\u202e" for letter in words)


@settings(max_examples=100)
@given(st.lists(TEXTS, max_size=6).map("\n\n".join), st.integers(1, 9))
def test_a_stream_ends_as_the_whole_text_would_be_drawn(text, step):
    growing = Markdown(40, INKS)
    for end in range(0, len(text), step):
        growing.lines(text[:end], is_growing=True)
    assert growing.lines(text) == Markdown(40, INKS).lines(text)


def test_a_frame_of_a_long_reply_reads_only_its_end(monkeypatch):
    text, growing, read = (ANSWER + "\n\n") * 50, Markdown(60, INKS), []
    growing.lines(text, is_growing=True)
    blocks = replies.blocks
    monkeypatch.setattr(markdown.replies, "blocks", lambda rest: read.append(rest) or blocks(rest))
    assert plain(growing.lines(text + "More", is_growing=True))[-1] == "More" and len(read[0]) < len(ANSWER)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>\nHm.\n</think>\n\nYes.", Reply("Hm.", "Yes.")),
        ("Hm.\n</think>\nYes.", Reply("Hm.", "Yes.")),
        ("<think>Hm", Reply("Hm", "", is_thinking=True)),
        ("Close it with </think>.", Reply("", "Close it with </think>.")),
    ],
)
def test_thoughts_are_told_from_the_answer(text, expected):
    assert Reply.of(text) == expected


def test_the_export_renders_as_a_conversation():
    page = exported("Tea?", f"<think>Hm.</think>{ANSWER}")
    assert re.findall(r"<(h\d)>(.*?)<", page) == [("h3", "You"), ("h3", "Reply"), ("h4", "Tea"), ("h3", "You")]
    wanted = ("<strong>fresh", "<code>wait", "<ol>", "<td>green", '<code class="language-python">def', "<blockquote>")
    assert all(each in page for each in wanted)


@settings(max_examples=300)
@given(TEXTS, TEXTS)
def test_in_the_export_no_text_is_html_a_link_or_another_turn(message, reply):
    page = exported(message, reply)
    harmless = r"</?(p|h[3-6]|em|strong|code|pre|[ou]l|li|blockquote|[hb]r|table|thead|tbody|t[rhd])\b"
    assert "<" not in re.sub(harmless, "", page) and page.count("<h3>") == 3
    assert not re.search(r"http:|www\.", re.sub(r"<code.*?</code>", "", page, flags=re.S))
