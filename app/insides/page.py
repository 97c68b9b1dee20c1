"""Pictures as HTML, for a notebook or a page of their own."""

from collections.abc import Iterable
from html import escape
from pathlib import Path

from gpt2_play.app.display import one_line
from gpt2_play.app.html import document
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.storage import write_file

from .cells import HOTTEST, Cell, Picture, Row

WIDTH = 108  # cells, which a notebook has room for
INKS = {
    "text": "#2b2733",
    "muted": "#6f6879",
    "faint": "#b9b3a8",
    "accent": "#0b8a75",
    "helps": "#3f68dc",
    "hurts": "#d6385a",
}
OPACITIES = ("", "1c", "36", "55", "7a", "c4", "f0")  # in hex, by heat
STYLE = """
.gpt2-inside { background: #fffdf8; color: #2b2733; border: 1px solid #ddd6c8; border-radius: 10px; overflow-x: auto;
               padding: 0 1.25rem 1.25rem; font: 13px/1.65 ui-monospace, Menlo, Consolas, monospace }
.gpt2-inside h3 { font: inherit; font-size: 15px; font-weight: bold; margin: 1.5rem 0 0 !important }
.gpt2-inside p { color: #6f6879; margin: 0 0 .4rem !important; max-width: 108ch }
.gpt2-inside div { white-space: pre; min-height: 1.65em }
.gpt2-inside .flow { white-space: pre-wrap; overflow-wrap: anywhere; max-width: 108ch }
.gpt2-inside .note { margin-top: .4rem }
.gpt2-inside span[style] { display: inline-block; overflow: hidden; text-overflow: ellipsis; vertical-align: top }
.gpt2-inside span[title]:hover { outline: 1px solid #2b2733; outline-offset: -1px }
"""


def _rules() -> str:
    rules = [f".gpt2-inside .{ink} {{ color: {colour} }}" for ink, colour in INKS.items()]
    for ink in ("accent", "helps", "hurts"):
        for heat in range(1, HOTTEST + 1):
            letters = "white" if heat >= HOTTEST - 1 else INKS["text"]
            rules.append(f".gpt2-inside .{ink}{heat} {{ color: {letters}; background: {INKS[ink]}{OPACITIES[heat]} }}")
    return "\n".join(rules)


def _span(cell: Cell) -> str:
    attributes = f'class="{cell.ink}{cell.heat or ""}"'
    if cell.width:
        attributes += f' style="width:{cell.width}ch;text-align:{cell.align}"'
    if cell.hint:
        attributes += f' title="{escape(cell.hint)}"'
    return f"<span {attributes}>{escape(cell.text)}</span>"


def _line(row: Row, kind: str) -> str:
    return f'<div class="{kind}">{"".join(map(_span, row))}</div>'


def _section(picture: Picture) -> str:
    rows = [picture.header, *picture.rows] if picture.header else picture.rows
    lines = [f"<h3>{escape(one_line(picture.title))}</h3><p>{escape(one_line(picture.about))}</p>"]
    lines += [_line(row, "flow" if picture.flows else "cells") for row in rows]
    lines += [_line(note, "note") for note in (picture.legend, *picture.notes) if note]
    return "\n".join(lines)


def card(pictures: Iterable[Picture]) -> str:
    """Its other classes keep a notebook's MathJax from reading dollar signs as mathematics."""
    sections = "\n".join(map(_section, pictures))
    classes = "gpt2-inside tex2jax_ignore mathjax_ignore"
    return f'<style>{STYLE}{_rules()}</style><section class="{classes}">{sections}</section>'


def check_name(path: Path) -> None:
    if path.suffix.lower() != ".html":
        raise PlayError("The name must end in .html")


def write(pictures: Iterable[Picture], path: Path) -> None:
    check_name(path)
    look = "body { margin: 2rem auto; max-width: 57rem; background: #f6f2e9 }"
    write_file(path, document("gpt2-play: inside", look, f"{card(pictures)}\n").encode())
