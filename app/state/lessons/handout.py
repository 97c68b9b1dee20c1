"""Running every step of a lesson, away from the screen, for its hand-out."""

from collections.abc import Callable
from dataclasses import replace

from gpt2_play.app.insides import report
from gpt2_play.app.insides.findings import Findings
from gpt2_play.app.insides.probing import steps_for
from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.live import comparison, reproducing
from gpt2_play.app.state.live.errands import Errand, answers
from gpt2_play.app.state.live.inside import SWEEPS, Panel
from gpt2_play.app.state.live.runs import LiveRun
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.insides import LookInside
from gpt2_play.engine.protocol.models import Options, telling_labels
from gpt2_play.engine.protocol.prompts import Text
from gpt2_play.engine.protocol.requests import Inspect, ScoreSpan

from . import handout_page
from .lesson import Lesson, Step

VIEWS: dict[Panel, str] = {  # by the names of `gpt2-play inspect`
    "layers": "lens",
    "attention": "attention",
    "parts": "parts",
    "off": "ablate",
    "why": "sources",
    "trace": "trace",
}


def _score_prompt(story: Branch) -> Errand[None]:
    settings, node = story.setup.settings, story.nodes[0]
    if node.text:
        *_, scored = yield from answers(ScoreSpan(story.setup.model, story.prompt(), settings.bos, settings.edits))
        if b"".join(token.piece for token in scored.tokens) == node.piece:  # some tokenizers tidy text
            node.tokens = scored.tokens


def _generate(branches: list[Branch]) -> Errand[None]:
    if branches:
        run = LiveRun(branches)
        for event in (yield from answers(run.request())):
            run.handle(event)


def _titles(session: Session) -> list[str]:
    distinctions = comparison.distinctions(session)
    models = telling_labels([column.setup.model for column in session.columns])
    return [
        " · ".join([model, *each.settings] if each.model else each.settings)
        for model, each in zip(models, distinctions, strict=True)
    ]


def _texts(step: Step, options: Options) -> Errand[str]:
    session = step.new_session()
    story, branches = session.story, session.columns or [session.story]
    settings = replace(story.setup.settings, seed=story.setup.seed)
    if not story.setup.model.remote:  # not every server scores a prompt
        yield from _score_prompt(story)
    yield from _generate(step.to_generate(session))
    for branch in session.branches:
        branch.sync()
    if step.generates:
        made_with = yield from reproducing.recipes(branches, options)
        recipes = [recipe._replace(tokens=range(0)) for branch in branches for recipe in made_with[branch]]
    else:
        recipes = [reproducing.odds_recipe(branch.setup, step.prompt, options) for branch in branches]
    if session.columns:
        return handout_page.columns(step, list(zip(_titles(session), branches, strict=True)), recipes)
    (odds,) = yield from answers(Inspect(story.setup.model, (Text(step.prompt),), settings))
    return handout_page.story(step, story, odds, recipes)


def _insides(step: Step, options: Options) -> Errand[str]:
    setup, (panel, picks, head, other) = step.setup, step.look
    look = LookInside(setup.model, (Text(step.prompt),), setup.settings.bos, setup.settings.edits, *picks)
    (insides,) = yield from answers(look)
    found = Findings(setup.model.label, look.edits, insides, asked=(VIEWS[panel],))
    if head and head.name not in insides.parts:
        raise PlayError(f"{setup.model.label} has no {head.name}")
    second = (Text(other),) if other else ()
    for each in steps_for(set(SWEEPS[panel]) - {"grid"}, look, insides.target.id, second):
        for finding in (yield from answers(each.probe)):
            found.take(finding)
    heads = [head] if head else []
    recipe = yield from reproducing.inside_recipe(look, found, heads, second, options)
    return handout_page.insides(report.pictures(found, handout_page.PICTURE_WIDTH, heads), recipe)


def make_page(lesson: Lesson, options: Options, tell: Callable[[str, float], object]) -> Errand[str]:
    """`tell` is given each step as it begins, and the share that is done."""
    figures = []
    for number, step in enumerate(lesson.steps):
        name = f"Step {number + 1} of {len(lesson.steps)}, {step.title}"
        tell(name, number / len(lesson.steps))
        try:
            figures.append((yield from (_insides if step.tab == "inside" else _texts)(step, options)))
        except PlayError as error:
            raise PlayError(f"{name}: {error}") from error
    return handout_page.whole(lesson, figures)
