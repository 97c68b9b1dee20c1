"""A conversation as Markdown that reads as one.

A reply is parsed and written anew. It keeps its lists, tables, emphasis and code, and can hold no HTML, link or image,
nor pass for another turn.
"""

import re
from typing import TYPE_CHECKING

from gpt2_play.app.display import one_line, visible
from gpt2_play.app.state.document import replies
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.conversation import Turn, turns
from gpt2_play.app.state.document.replies import CodeBlock, Reply

if TYPE_CHECKING:
    from markdown_it.tree import SyntaxTreeNode

ADDRESS = re.compile(r"((?:\w{1,16}://|www\.|\b[\w.+-]{1,64}@(?=\w))[^\s|]*)")  # some viewers make links of these
ACTIVE = re.compile(r"[\\`*_\[\]<>&#|~$]|^[-+=]|(?<=\d)[.)](?= |$)")
MARKS = {"em": "*", "strong": "**", "s": "~~"}


def _backticks(text: str, fewest: int) -> str:
    """A run that the text cannot close."""
    return "`" * max(fewest, 1 + max(map(len, re.findall("`+", text)), default=0))


def _code_span(code: str) -> str:
    ticks = _backticks(code, 1)
    return f"{ticks} {code} {ticks}" if len(ticks) > 1 else f"`{code}`"


def _joined(parts: list[str]) -> str:
    """Backticks that met would make another run."""
    text = ""
    for part in parts:
        text += f" {part}" if text.endswith("`") and part.startswith("`") else part
    return text


def _plain(text: str) -> str:
    parts = ADDRESS.split(one_line(text))
    return _joined([_code_span(part) if at % 2 else ACTIVE.sub(r"\\\g<0>", part) for at, part in enumerate(parts)])


def _inline(source: str) -> str:
    parts, address = [], ""
    for span in replies.spans(source):
        if span.type == "link_open":
            address = "" if span.markup == "autolink" else f" ({_code_span(str(span.attrs['href']))})"
        elif span.type == "link_close":
            parts.append(address)
        elif span.type == "image":
            parts.append(f"{_plain(span.content)} ({_code_span(str(span.attrs['src']))})")
        elif span.type == "code_inline":
            parts.append(_code_span(span.content))
        elif span.type.endswith("break"):
            parts.append("  \n")
        else:
            parts.append(MARKS.get(span.tag) or _plain(span.content))
    return _joined(parts)


def _indented(text: str, first: str, later: str) -> str:
    return "\n".join((later if number else first) + line for number, line in enumerate(text.split("\n")))


def _quoted(text: str) -> str:
    return _indented(text, "> ", "> ")


def _list(node: "SyntaxTreeNode") -> str:
    first = int(node.attrs.get("start", 1))
    items = []
    for number, item in enumerate(node.children, first):
        marker = f"{number}. " if node.type == "ordered_list" else "- "
        items.append(_indented(_blocks(item), marker, " " * len(marker)))
    return "\n".join(items)


def _table(node: "SyntaxTreeNode") -> str:
    def cell(source: str) -> str:
        return re.sub(r"\\?\|", r"\\|", _inline(source))

    rows = [row for part in node.children for row in part.children]
    head, *body = ([cell(each.children[0].content) for each in row.children] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))


def _block(node: "SyntaxTreeNode") -> str:
    if node.type in ("fence", "code_block"):
        language, code = CodeBlock.of(node)
        fence = _backticks(code, 3)
        return f"{fence}{language if re.fullmatch(r'[A-Za-z0-9_+#.-]*', language) else ''}\n{code}\n{fence}"
    if node.type.endswith("_list"):
        return _list(node)
    if node.type == "table":
        return _table(node)
    if node.type == "blockquote":
        return _quoted(_blocks(node))
    if node.type == "hr":
        return "***"
    if node.type == "heading":  # below those of the turns
        return "#" * min(int(node.tag[1]) + 3, 6) + " " + _inline(node.children[0].content.replace("\n", " "))
    return _inline(node.children[0].content)


def _blocks(parent: "SyntaxTreeNode") -> str:
    return "\n\n".join(map(_block, parent.children))


def _markdown(text: str) -> str:
    return _blocks(replies.blocks(visible(text.replace("\r\n", "\n"))))


def _turn(branch: Branch, turn: Turn) -> list[str]:
    text = turn.text(branch)
    if turn.role != "assistant":
        return ["### You" if turn.role == "user" else "### System", _markdown(text)]
    reply, names = Reply.of(text), ", ".join(model.label for model in turn.models(branch))
    remark = ", changed by you" if names and turn.has_typing(branch) else ""
    parts = [f"### {_plain(names) or 'Reply'}{remark}"]
    if reply.thoughts:
        parts.append(_quoted(f"*Thoughts*\n\n{_markdown(reply.thoughts)}"))
    return [*parts, _markdown(reply.answer), *(["*Cut short.*"] if turn.is_cut(branch) else [])]


def _system(prompt: str) -> list[str]:
    return ["### System", _markdown(prompt) or "*The model's own.*"]


def _system_after(branch: Branch, message: Turn) -> str:
    """The system prompt of the next words that a model wrote, or will write."""
    written = (node.origin for node in branch.authors[message.stop :] if node.is_generated)
    return next((origin.notes for origin in written if origin), branch.tree.notes).pinned


def conversation(branch: Branch) -> str:
    """A system prompt stands before the first message that was answered under it, or else at the end."""
    parts, told = [], ""
    for turn in turns(branch):
        if turn.role == "user" and (system := _system_after(branch, turn)) != told:
            parts += _system(system)
            told = system
        parts += _turn(branch, turn)
    if branch.tree.notes.pinned != told:
        parts += _system(branch.tree.notes.pinned)
    return "\n\n".join(filter(None, parts))
