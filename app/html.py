"""Tinted tokens as HTML, for exported pages and for notebooks."""

import codecs
import math
from collections.abc import Iterable, Sequence
from html import escape

from gpt2_play.engine.protocol.tokens import Token

from .display import one_line, percent, visible
from .tints import PROBABILITY, Scale

TINTS = ("transparent", "#fdf3d0", "#fde6a8", "#fcd08a", "#f9b27d", "#f39286", "#e57fa6")
CARD_STYLE = """
.gpt2-play { background: #fffdf8; color: #2b2733; border: 1px solid #ddd6c8; border-radius: 10px;
             padding: .25rem 1rem .5rem; font: 14px/1.7 ui-monospace, Menlo, Consolas, monospace }
.gpt2-play p { white-space: pre-wrap; overflow-wrap: anywhere; margin: 0 !important }
.gpt2-play small { display: block; margin-top: .5rem; color: #6f6879 }
.gpt2-play p span:hover { outline: 1px solid }
"""


def document(title: str, style: str, body: str) -> str:
    """A page that stands alone. Whatever is in it, it runs no script and fetches nothing."""
    return (
        '<!doctype html>\n<meta charset="utf-8"><meta name="viewport" content="width=device-width">\n'
        """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">\n"""
        f"<title>{escape(one_line(title))}</title><style>{style}</style>\n{body}"
    )


def tint_rules(within: str = "") -> str:
    return "".join(f"{within}.t{level} {{ background: {colour} }} " for level, colour in enumerate(TINTS))


def legend(scale: Scale = PROBABILITY) -> str:
    swatches = "".join(f'<span class="t{level}">&emsp;&emsp;</span>' for level in range(len(TINTS)))
    likely, unlikely = map(escape, scale.ends)
    name = "Model odds" if scale is PROBABILITY else scale.name.title()
    return f"{name}: {likely} {swatches} {unlikely}."


def _numbers(token: Token, edits: str) -> str:
    numbers = []
    if token.logprob is not None:
        numbers.append(f"model {percent(math.exp(token.logprob))}")
    if token.sampled is not None:
        numbers.append(f"sampled {percent(token.sampled)}")
    if token.rank:
        numbers.append(f"rank {token.rank}")
    if edits:
        numbers.append(edits)
    return escape(", ".join(numbers))


def spans(
    tokens: Sequence[Token], are_typed: Sequence[bool] = (), edits: Sequence[str] = (), scale: Scale = PROBABILITY
) -> str:
    """`edits` are in words. A character that several tokens spell goes with the last of them."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    parts = []
    for place, token in enumerate(tokens):
        text = decoder.decode(token.piece, final=place == len(tokens) - 1)
        own_edits = edits[place] if edits else ""
        classes = f"t{scale.level(token) or 0}"
        if are_typed and are_typed[place]:
            classes += " typed"
        elif own_edits:
            classes += " edited"
        parts.append(f'<span class="{classes}" title="{_numbers(token, own_edits)}">{escape(visible(text))}</span>')
    return "".join(parts)


def passage(caption: str, given: str, tokens: Sequence[Token]) -> str:
    """Tokens after the text that the model was given, which is bold."""
    return f"<small>{escape(one_line(caption))}</small><p><b>{escape(visible(given))}</b>{spans(tokens)}</p>"


def card(passages: Iterable[str], remark: str = "") -> str:
    """What a notebook draws. Its other classes keep MathJax from reading dollar signs as mathematics."""
    return (
        f"<style>{CARD_STYLE}{tint_rules('.gpt2-play ')}</style>"
        f'<div class="gpt2-play tex2jax_ignore mathjax_ignore">{"".join(passages)}'
        f"<small>{escape(remark)} {legend()} Hover for numbers.</small></div>"
    )
