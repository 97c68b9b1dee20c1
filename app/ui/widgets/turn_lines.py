"""One turn of a chat as lines to read: who speaks, any thoughts, the words, and whether they were cut short."""

from typing import NamedTuple

from gpt2_play.app import display
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.conversation import Turn
from gpt2_play.app.state.document.replies import Reply
from gpt2_play.app.ui.keys import Keymap
from gpt2_play.app.ui.model_names import Name, fitted
from gpt2_play.app.ui.themes import Inks

from .lines import Parts, width_of
from .markdown import BOLD, ITALIC, Markdown, drawable, wrapped

FOLDED, UNFOLDED = "▸ ", "▾ "
NEWEST_THOUGHTS, NEWEST_LINES = 600, 3  # characters and lines that show while the model thinks


class Look(NamedTuple):
    width: int
    inks: Inks
    keymap: Keymap
    shows_thoughts: bool


def heading(left: Parts, right: str, look: Look) -> Parts:
    gap = look.width - width_of(left) - len(right)
    return [*left, (" " * gap + right, look.inks.muted)] if gap > 0 else left


def typed(name: str, text: str, look: Look, remark: str = "", is_faint: bool = False) -> list[Parts]:
    """What a person wrote is shown as it was typed."""
    inks = look.inks
    title = heading([(name, (inks.muted if is_faint else inks.primary) + BOLD)], remark, look)
    return [title, *wrapped([(drawable(text).strip("\n"), inks.muted if is_faint else inks.text)], look.width)]


def _remark(branch: Branch, turn: Turn) -> str:
    """Which of its versions it is, and when it was made."""
    nodes = branch.nodes[turn.node.depth - 1 : branch.owners[turn.stop - 1].depth]
    fork = next((node for node in nodes if node.has_siblings), None)
    siblings = fork.parent.live_children if fork and fork.parent else []
    version = f"‹ {siblings.index(fork) + 1}/{len(siblings)} ›  " if fork else ""
    return version + display.when(nodes[-1].made_at)


def _speaker(branch: Branch, turn: Turn, look: Look) -> Parts:
    inks = look.inks
    is_typed = turn.has_typing(branch)
    models = turn.models(branch) or ([] if is_typed else [branch.setup.model])
    names = [Name.of(model)._replace(owner="") for model in models]
    spelt = ", ".join(fitted(names, look.width * 2 // 3 // len(names))) if names else "Reply"
    parts = [(spelt, inks.accent + BOLD)]
    if turn.stop > turn.start and branch.is_edited(turn.start):
        parts.append((" · edited model", inks.edited))
    return [*parts, (" · changed by you", inks.muted)] if is_typed else parts


def _thoughts(reply: Reply, look: Look, is_growing: bool) -> list[Parts]:
    inks, is_live = look.inks, reply.is_thinking and is_growing
    words = display.counted(len(reply.thoughts.split()), "word")
    title = f"Thinking… {words}" if is_live else f"Thought for {words}"
    lines: list[Parts] = [[((UNFOLDED if look.shows_thoughts else FOLDED) + title, inks.muted)]]
    if look.shows_thoughts or is_live:
        text = reply.thoughts if look.shows_thoughts else " ".join(reply.thoughts[-NEWEST_THOUGHTS:].split())
        body = wrapped([(drawable(text), inks.muted + ITALIC)], look.width - 2)
        lines += [[("┆ ", inks.faint), *line] for line in (body if look.shows_thoughts else body[-NEWEST_LINES:])]
    return [*lines, []] if reply.answer else lines


class TurnLines:
    """They are laid out again only when the turn changes."""

    def __init__(self, look: Look) -> None:
        self.lines: list[Parts] = []
        self._look = look
        self._markdown = Markdown(look.width, look.inks)
        self._shown: tuple[object, ...] = ()

    def follow(self, branch: Branch, turn: Turn, is_growing: bool) -> None:
        is_last = turn.stop == len(branch.tokens)
        model = branch.setup.model if turn.start == turn.stop else None  # which an empty reply is named after
        shown = branch.owners[turn.stop - 1], is_last, is_growing, len(branch.tree.deleted), model
        if shown == self._shown:
            return
        self._shown = shown
        if turn.role == "assistant":
            self.lines = self._reply(branch, turn, is_growing, is_last)
        else:
            name = "You" if turn.role == "user" else "System"
            self.lines = typed(name, turn.text(branch), self._look, _remark(branch, turn), turn.role == "system")

    def _reply(self, branch: Branch, turn: Turn, is_growing: bool, is_last: bool) -> list[Parts]:
        look, reply = self._look, Reply.of(turn.text(branch))
        inks, key = look.inks, look.keymap.label
        lines = [
            heading(_speaker(branch, turn, look), f"{key('stop')} stops" if is_growing else _remark(branch, turn), look)
        ]
        if reply.thoughts:
            lines += _thoughts(reply, look, is_growing)
        lines += self._markdown.lines(reply.answer, is_growing)
        if is_growing and len(lines) == 1:
            lines.append([("…", inks.muted)])
        elif not is_growing and turn.is_cut(branch):
            how = f" · {key('generate')} goes on" if is_last else ""
            lines.append(
                [("⋯ cut short" if turn.stop > turn.start else "⋯ no reply yet", inks.warning), (how, inks.muted)]
            )
        return lines
