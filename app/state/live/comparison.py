"""The columns of a comparison: making them, seeding them, and telling how they differ."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gpt2_play.app import display
from gpt2_play.app.state.document.branch import Branch, Setup
from gpt2_play.app.state.document.session import Session
from gpt2_play.app.state.files.presets import Presets
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.settings import MAX_SEED, SPECS, Settings

from .sweeps import FIRST_SWEEP, STEERING_ONLY, sweep


def column(session: Session, setup: Setup) -> Branch:
    story = session.story
    return Branch(story.tree, story.nodes[0] if story.nodes else story.tree.root, setup, hidden=1)


def suggest(session: Session, presets: Presets) -> None:
    """Make the first columns from Play's settings."""
    session.columns = [column(session, setup) for setup in sweep(session.setup, FIRST_SWEEP, presets)]


def follow_prompt(session: Session) -> None:
    """Columns that have written nothing begin from Play's prompt, whichever that is now."""
    for each in session.story_columns:
        if each.head.depth <= 1 and session.story.nodes:
            each.move_to(session.story.nodes[0])


def follow_model(session: Session, before: ModelRef) -> None:
    """Columns that all had Play's model compare settings, so they change model with it."""
    if all(each.setup.model == before for each in session.story_columns):
        for each in session.story_columns:
            each.setup.model = session.setup.model


def follow_settings(session: Session, before: Settings) -> None:
    """The same goes for each setting that they all had from Play, unless they compare whole presets."""
    setups = [each.setup for each in session.story_columns]
    if _compares_presets(setups):
        return
    shared = {
        name: value
        for name, value in session.setup.settings.differences(before).items()
        if all(getattr(setup.settings, name) == getattr(before, name) for setup in setups)
    }
    for setup in setups:
        setup.settings = replace(setup.settings, **shared)


def _compares_presets(setups: Sequence[Setup]) -> bool:
    is_unedited = all(setup.preset and not setup.is_edited for setup in setups)
    return is_unedited and len({setup.preset for setup in setups}) == len(setups)


def _seed_other_than(old: int) -> int:
    while (seed := Settings().seeded().seed or 0) == old:
        pass
    return seed


def reseed(setups: Sequence[Setup], even_locked: bool) -> None:
    """Draw one new seed for all. Locked seeds move too if asked, and stay as far apart as they were."""
    seed = _seed_other_than(setups[0].seed)
    lowest = min(setup.seed for setup in setups)
    for setup in setups:
        if setup.settings.seed is None:
            setup.last_seed = seed
        elif even_locked:
            setup.settings = replace(setup.settings, seed=(seed + setup.seed - lowest) % (MAX_SEED + 1))


def mark_parting(columns: Sequence[Branch]) -> None:
    """Mark, in each column, the first token that is not the same in all."""
    shared = 0
    for tokens in zip(*(each.tokens[each.first_shown :] for each in columns), strict=False):
        if len({token.piece for token in tokens}) > 1:
            break
        shared += 1
    has_parted = all(each.first_shown + shared < len(each.tokens) for each in columns)
    for each in columns:
        each.marked = each.first_shown + shared if has_parted else None


class Distinction(NamedTuple):
    """What sets a column apart from the others, and then from Play."""

    model: ModelRef | None
    settings: list[str]


def _varying(setups: Sequence[Setup]) -> list[str]:
    """The settings, other than the seed, on which these do not all agree."""
    names = (name for name in SPECS if name != "seed")
    return [name for name in names if len({getattr(setup.settings, name) for setup in setups}) > 1]


def _titled(name: str, settings: Settings) -> str:
    if name in STEERING_ONLY and not settings.edits.has_examples:
        return "not steered"
    return display.setting(name, getattr(settings, name))


def distinctions(session: Session, with_seed: bool = False) -> list[Distinction]:
    setups = [each.setup for each in session.columns]
    with_play = [*setups, session.compared.setup]
    names = dict.fromkeys(_varying(setups) + _varying(with_play))
    shows_model = len({setup.model for setup in with_play}) > 1
    shows_seed = with_seed or len({setup.seed for setup in setups}) > 1

    def distinction(setup: Setup) -> Distinction:
        if _compares_presets(setups):
            settings = [setup.preset or ""]
        else:
            settings = list(dict.fromkeys(_titled(name, setup.settings) for name in names))
        if shows_seed or not (settings or shows_model):
            settings.append(f"seed {setup.seed}")
        return Distinction(setup.model if shows_model else None, settings)

    return [distinction(setup) for setup in setups]
