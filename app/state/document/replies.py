"""What a reply's text holds: thoughts, an answer in Markdown, and blocks of code."""

import functools
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token
    from markdown_it.tree import SyntaxTreeNode

OPEN, CLOSE = "<think>", "</think>"


class Reply(NamedTuple):
    thoughts: str
    answer: str
    is_thinking: bool = False  # the thoughts have not ended

    @classmethod
    def of(cls, text: str) -> "Reply":
        """Some templates open the thoughts themselves, so an end on a line of its own counts without a start."""
        text = text.lstrip()
        is_opened = text.startswith(OPEN)
        thoughts, end, answer = text.removeprefix(OPEN).partition(CLOSE if is_opened else f"\n{CLOSE}")
        if is_opened or (end and OPEN not in thoughts and "```" not in thoughts):
            return cls(thoughts.strip(), answer.lstrip(), not end)
        return cls("", text)


class CodeBlock(NamedTuple):
    language: str
    code: str

    @classmethod
    def of(cls, node: "SyntaxTreeNode") -> "CodeBlock":
        return cls(next(iter(node.info.split()), ""), node.content.removesuffix("\n"))


@functools.cache
def _parser(reads_inline: bool) -> "MarkdownIt":
    """HTML stays text. So do definitions of links, which would otherwise vanish."""
    from markdown_it import MarkdownIt  # which the first paint need not wait for

    parser = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")
    return parser if reads_inline else parser.disable("inline")


def blocks(text: str) -> "SyntaxTreeNode":
    """The text inside them is left unread, for `spans`, as a stream changes only the last of it."""
    from markdown_it.tree import SyntaxTreeNode

    return SyntaxTreeNode(_parser(False).parse(text))


def spans(text: str) -> "list[Token]":
    return _parser(True).parseInline(text)[0].children or []


def code_blocks(answer: str) -> list[CodeBlock]:
    return [CodeBlock.of(node) for node in blocks(answer).walk() if node.type in ("fence", "code_block")]
