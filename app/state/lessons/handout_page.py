"""The hand-out of a lesson: one page of HTML that needs no other file, to read or to print."""

import heapq
import math
from collections.abc import Iterable, Sequence
from html import escape

from gpt2_play.app import display, tints
from gpt2_play.app.html import document, legend, spans, tint_rules
from gpt2_play.app.insides import page
from gpt2_play.app.insides.cells import Picture
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.files import exports, recipes
from gpt2_play.app.state.files.recipes import Recipe
from gpt2_play.engine.protocol.events import Inspected
from gpt2_play.engine.protocol.tokens import Alternative, Token

from .lesson import Lesson, Step, marked_parts

PICTURE_WIDTH = 100  # cells
LISTED_ODDS = 8
STYLE = """
* { box-sizing: border-box; print-color-adjust: exact }
body { margin: 0 auto; padding: 3.5rem 1.5rem; max-width: 57rem; background: #f6f2e9; color: #2b2733;
       font: 18px/1.6 Charter, "Iowan Old Style", Georgia, serif }
code, table, .tokens, .given, figcaption { font-family: ui-monospace, Menlo, Consolas, monospace }
h1 { font-size: 2.6rem; line-height: 1.15; margin: 0 0 1rem }
a { color: inherit; text-decoration-color: #b9b3a8 }
nav ol { columns: 2 16rem; margin: 1.5rem 0 0; padding-left: 1.75rem }
nav li::marker, article > h2 span { color: #0b8a75; font-weight: bold }
article { margin-top: 3rem; padding-top: 2rem; border-top: 1px solid #ddd6c8 }
article > h2 { font-size: 1.6rem; line-height: 1.2; margin: 0 0 .5rem }
article > h2 span { margin-right: .6rem }
.about { margin: 0 0 1.25rem; max-width: 44rem; white-space: pre-line; overflow-wrap: anywhere }
code { font-size: .85em; color: #0b6b5b; white-space: pre-wrap }
figure { margin: 0 0 1rem; padding: .75rem 1.25rem 1rem; border: 1px solid #ddd6c8; border-radius: 10px;
         background: #fffdf8; break-inside: avoid }
figcaption { font-size: .8rem; font-weight: bold; color: #6f6879; margin-bottom: .4rem }
figure p { margin: 0; font-size: 15px; line-height: 1.7; white-space: pre-wrap; overflow-wrap: anywhere }
.figures { display: grid; gap: 0 1rem; grid-template-columns: repeat(auto-fit, minmax(15rem, 1fr)) }
.tokens { display: flex; flex-wrap: wrap; gap: .5rem .25rem; font-size: 15px; text-align: center }
.tokens b { display: block; padding: .1rem .35rem; border-radius: 5px; background: #d7e1fb }
.tokens span:nth-child(even) b { background: #fde6a8 }
.tokens small { color: #6f6879 }
table { width: 100%; border-collapse: collapse; font-size: 14px }
th { font-weight: normal; color: #6f6879 }
td, th { padding: .15rem .5rem .15rem 0; text-align: right; white-space: nowrap }
tr > :first-child { text-align: left }
.track { width: 55%; padding: 0 0 0 .5rem }
td.track { background: linear-gradient(90deg, #e9e3d5 1px, #0000 0) 0 0 / 25% 100% content-box content-box }
.track div { height: .5rem; min-width: 1px; background: #b9b3a8 }
.track div + div { background: #3f68dc }
th.track span { float: left }
.sampled { color: #3f68dc } .cut { color: #8d8696 }
@media print { body { background: none; padding: 0; font-size: 14px } nav { display: none }
               article { break-inside: avoid } .recipes pre { max-height: none } }
"""


def _text(text: str) -> str:
    return escape(display.visible(text))


def _prose(text: str) -> str:
    parts = (f"<code>{_text(part)}</code>" if is_code else _text(part) for part, is_code in marked_parts(text))
    return f'<p class="about">{"".join(parts)}</p>' if text else ""


def _figure(caption: str, content: str) -> str:
    return f"<figure><figcaption>{_text(caption)}</figcaption>{content}</figure>"


def _numbered(token: Token) -> str:
    number = "" if token.id is None else token.id
    return f"<span><b>{_text(display.token_label(token.piece))}</b><small>{number}</small></span>"


def _passage(step: Step, branch: Branch) -> str:
    shown = range(branch.first_shown, len(branch.tokens))
    tokens = branch.tokens[shown.start :]
    if step.scale is tints.TOKENS:
        return f'<div class="tokens">{"".join(map(_numbered, tokens))}</div>'
    return f'<p class="given">{spans(tokens, [branch.is_typed(index) for index in shown], scale=step.scale)}</p>'


def _odds_row(alternative: Alternative) -> str:
    odds = [math.exp(alternative.logprob)]
    sampled = f'<td class="cut">cut by {_text(alternative.cut)}' if alternative.cut else "<td>"
    if alternative.sampled and not alternative.cut:
        odds.append(alternative.sampled)
        sampled = f'<td class="sampled">{escape(display.percent(alternative.sampled))}'
    bars = "".join(f'<div style="width:{each:.2%}"></div>' for each in odds)
    label = _text(display.token_label(alternative.piece))
    return f'<tr><td>{label}<td>{escape(display.percent(odds[0]))}{sampled}<td class="track">{bars}'


def _telling(alternatives: Sequence[Alternative]) -> list[Alternative]:
    """The likeliest by either odds, as CFG and biases lift tokens from far down the model's list."""
    best = heapq.nlargest(LISTED_ODDS, alternatives, key=lambda each: max(math.exp(each.logprob), each.sampled or 0))
    return [each for each in alternatives if each in best]


def _odds(odds: Inspected) -> str:
    caption = "The token after the prompt"
    if odds.kept is not None and odds.kept_mass is not None:
        caption += f" · {odds.kept:,} kept, with {display.percent(odds.kept_mass)} of the model's odds"
    heading = '<tr><th>token<th>model<th class="sampled">sampled<th class="track"><span>0</span>100%'
    return _figure(caption, f"<table>{heading}{''.join(map(_odds_row, _telling(odds.alternatives)))}</table>")


def _negative(branches: Iterable[Branch]) -> str:
    guided = (branch.setup.settings for branch in branches if branch.setup.settings.is_guided)
    negatives = dict.fromkeys(settings.negative for settings in guided if settings.negative)
    return "".join(_figure("Negative prompt", f'<p class="given">{_text(each)}</p>') for each in negatives)


def story(step: Step, branch: Branch, odds: Inspected, made_with: Sequence[Recipe]) -> str:
    caption = "The prompt, and what the model wrote" if step.generates else "The prompt"
    shown_odds = "" if step.scale is tints.TOKENS else _odds(odds)
    return _figure(caption, _passage(step, branch)) + _negative([branch]) + shown_odds + recipes.as_html(made_with)


def columns(step: Step, labelled: exports.Labelled, made_with: Sequence[Recipe]) -> str:
    prompt = _figure("The prompt", f'<p class="given typed">{_text(step.prompt)}</p>')
    negative = _negative(branch for _, branch in labelled)
    figures = "".join(_figure(label, _passage(step, branch)) for label, branch in labelled)
    return f'{prompt}{negative}<div class="figures">{figures}</div>{recipes.as_html(made_with)}'


def insides(pictures: Iterable[Picture], recipe: Recipe) -> str:
    return page.card(pictures) + recipes.as_html([recipe])


def whole(lesson: Lesson, figures: Sequence[str]) -> str:
    contents, articles = [], []
    for number, (step, figure) in enumerate(zip(lesson.steps, figures, strict=True), 1):
        title = _text(step.title)
        contents.append(f'<li><a href="#step-{number}">{title}</a>')
        heading = f"<h2><span>{number}</span>{title}</h2>"
        articles.append(f'<article id="step-{number}">{heading}{_prose(step.note)}{figure}</article>\n')
    scales = dict.fromkeys(step.scale for step in lesson.steps if step.scale is not tints.TOKENS)
    body = (
        f"<header><h1>{_text(lesson.title)}</h1>{_prose(lesson.about)}<nav><ol>{''.join(contents)}</ol></nav></header>\n"
        f"{''.join(articles)}<footer>{' '.join(map(legend, scales))} Typed text is bold, and ␣ is a space. "
        "Made with gpt2-play; each command makes its figure again.</footer>\n"
    )
    return document(lesson.title, exports.TEXT_STYLE + STYLE + tint_rules(), body)
