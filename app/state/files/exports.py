"""A branch or a comparison as text, Markdown, JSON or a page of HTML."""

import html
import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from pathlib import Path
from typing import Any

from gpt2_play.app import edit_labels, records
from gpt2_play.app.display import examples, one_line, visible
from gpt2_play.app.html import document, legend, spans, tint_rules
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.engine.storage import write_file

from . import chat_export, recipes
from .recipes import Recipe

Labelled = Sequence[tuple[str, Branch]]
MadeWith = Mapping[Branch, Sequence[Recipe]]

UNTOLD: MadeWith = {}
PROSE_ENDINGS = (".txt", ".md")
TEXT_STYLE = """
.texts { display: grid; gap: 1.25rem; grid-template-columns: repeat(auto-fit, minmax(15rem, 1fr));
         font: 15px/1.7 ui-monospace, Menlo, Consolas, monospace }
.texts section { border: 1px solid #ddd6c8; border-radius: 10px; padding: 0 1.25rem 1rem; background: #fffdf8 }
.texts h2, .texts h3, .texts details { font: inherit; font-size: .85rem; color: #6f6879 }
.texts h2, .texts h3, .typed { font-weight: bold }
.texts p { white-space: pre-wrap; overflow-wrap: anywhere; margin: 0 }
.texts p span:hover { outline: 1px solid }
.edited { font-style: italic; color: #7a3e00 }
details { margin-top: .75rem } summary { cursor: pointer }
pre { white-space: pre-wrap; overflow-wrap: anywhere; font: inherit; margin: 0 }
.recipes { margin-top: 1rem; color: #6f6879; font: 12px/1.6 ui-monospace, Menlo, Consolas, monospace }
.recipes pre { margin: .2rem 0 .6rem; padding: .4rem .6rem; max-height: 8em; overflow-y: auto; user-select: all;
               border-radius: 6px; background: #efeadd; color: #2b2733 }
footer { margin-top: 1.5rem; font-size: .85rem; color: #6f6879 }
"""
PAGE_STYLE = """
body { margin: 2rem auto; padding: 0 1.5rem; max-width: 90rem; background: #f6f2e9; color: #2b2733;
       font: 16px/1.7 ui-monospace, Menlo, Consolas, monospace }
"""


def _turns(branch: Branch) -> Sequence[tuple[str | None, range]]:
    """The role and tokens of each turn. A story is one turn with no role."""
    headings = branch.headings()
    ends = [*headings[1:], len(branch.tokens)]
    turns = [(branch.heading(start), range(start + 1, end)) for start, end in zip(headings, ends, strict=False)]
    return turns or [(None, range(len(branch.tokens)))]


def _turn_text(branch: Branch, tokens: range) -> str:
    return records.text_of_tokens(branch.tokens[tokens.start : tokens.stop])


def plain(branch: Branch) -> str:
    texts = [(role, _turn_text(branch, tokens)) for role, tokens in _turns(branch)]
    if branch.tree.is_chat and branch.tree.notes:
        texts.insert(0, ("system", branch.tree.notes.pinned))
    return "\n\n".join(f"{role.title()}: {text.strip()}" if role else text for role, text in texts)


def _edits(branch: Branch) -> str:
    """Which tokens the model wrote under which edits. Examples are listed once, however often the strength moved."""
    lines: list[str] = []
    listed: list[str] = []
    written = (index for index in range(len(branch.tokens)) if not branch.heading(index))
    for edits, run in groupby(written, lambda index: branch.edits_at(index) if branch.is_edited(index) else None):
        if edits is None:
            continue
        indices = list(run)
        first, last = indices[0], indices[-1]
        opening = examples([one_line(branch.text(first, last + 1).strip())])
        lines.append(f"{recipes.place(range(first, last + 1))}, {opening}: {edit_labels.named(edits)}")
        if edits.steers and (own := edit_labels.all_examples(edits)) != listed:
            lines += [f"  {line}" for line in own]
            listed = own
    return "\n".join(lines)


def _appendices(branch: Branch, made_with: MadeWith) -> dict[str, str]:
    """By their headings."""
    appendices = {"Edits to the model": _edits(branch), recipes.HEADING: recipes.as_text(made_with.get(branch, ()))}
    return {heading: text for heading, text in appendices.items() if text}


def _with_appendices(branch: Branch, made_with: MadeWith) -> str:
    appendices = (f"\n\n-- {heading} --\n{text}" for heading, text in _appendices(branch, made_with).items())
    return f"{plain(branch)}{''.join(appendices)}\n"


def as_text(branches: Labelled, made_with: MadeWith = UNTOLD) -> str:
    if len(branches) == 1:
        return _with_appendices(branches[0][1], made_with)
    return "\n".join(f"== {one_line(label)} ==\n{_with_appendices(branch, made_with)}" for label, branch in branches)


def _fenced(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))  # which the text cannot close
    return f"{fence}text\n{text}\n{fence}"


def as_markdown(branches: Labelled, made_with: MadeWith = UNTOLD) -> str:
    parts = []
    for label, branch in branches:
        parts.append("## " + re.sub(r"([\\`*_\[\]<>&#!|~])", r"\\\1", one_line(label)))
        parts.append(chat_export.conversation(branch) if branch.tree.is_chat else _fenced(plain(branch)))
        for heading, text in _appendices(branch, made_with).items():
            parts += [f"**{heading}**", _fenced(text)]
    return "\n\n".join(parts) + "\n"


def _stretches(branch: Branch) -> list[dict[str, Any]]:
    """Runs of tokens with one origin."""
    stretches = []
    indices = (index for index in range(len(branch.tokens)) if not branch.heading(index))
    for (turn, is_typed, origin), run in groupby(
        indices, lambda at: (branch.turn_at(at), branch.is_typed(at), branch.origin_at(at))
    ):
        listed = list(run)
        stretches.append({
            "role": turn and turn.role,
            "typed": is_typed,
            "text": branch.text(listed[0], listed[-1] + 1),
            "model": origin and origin.model.name,
            "settings": asdict(origin.settings) if origin and origin.settings and not is_typed else None,
            "edits": records.edits(branch.edits_at(listed[0])),
            "tokens": [records.generated_token(branch.tokens[index]) for index in listed],
        })  # fmt: skip
    return stretches


def as_json(branches: Labelled, made_with: MadeWith = UNTOLD) -> str:
    listed = [
        {
            "label": label,
            "text": plain(branch),
            "runs": [recipe.to_dict() for recipe in made_with.get(branch, ())],
            "stretches": _stretches(branch),
        }
        for label, branch in branches
    ]
    return json.dumps({"branches": listed}, ensure_ascii=False) + "\n"


def _spans(branch: Branch, tokens: range) -> str:
    are_typed = [branch.is_typed(index) for index in tokens]
    edits = [edit_labels.named(branch.edits_at(index)) for index in tokens]
    return spans(branch.tokens[tokens.start : tokens.stop], are_typed, edits)


def html_texts(branches: Labelled, made_with: MadeWith = UNTOLD) -> str:
    """Side by side. They need `TEXT_STYLE` and the tints' rules."""
    sections = []
    for label, branch in branches:
        turns = [
            f"{f'<h3>{role}</h3>' if role else ''}<p>{_spans(branch, tokens)}</p>" for role, tokens in _turns(branch)
        ]
        if branch.tree.is_chat and branch.tree.notes:
            turns.insert(0, f"<h3>system</h3><p>{html.escape(visible(branch.tree.notes.pinned))}</p>")
        if edits := html.escape(visible(_edits(branch))):
            turns.append(f"<details><summary>Italics are by an edited model</summary><pre>{edits}</pre></details>")
        turns.append(recipes.as_html(made_with.get(branch, ())))
        sections.append(f"<section><h2>{html.escape(one_line(label))}</h2>{''.join(turns)}</section>\n")
    return f'<div class="texts">\n{"".join(sections)}</div>\n'


def as_html(branches: Labelled, made_with: MadeWith = UNTOLD) -> str:
    footer = f"<footer>{legend()} Typed text is bold. Hover for numbers.</footer>\n"
    return document("gpt2-play", PAGE_STYLE + TEXT_STYLE + tint_rules(), html_texts(branches, made_with) + footer)


FORMATS: dict[str, Callable[[Labelled, MadeWith], str]] = {
    ".html": as_html,
    ".md": as_markdown,
    ".txt": as_text,
    ".json": as_json,
}


def export(branches: Labelled, made_with: MadeWith, path: Path) -> None:
    write_file(path, FORMATS[path.suffix.lower()](branches, made_with).encode())


def export_prose(branch: Branch, path: Path) -> None:
    """The words and nothing else, as for an editor."""
    write_file(path, plain(branch).encode())
