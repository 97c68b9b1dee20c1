"""The columns of a comparison: making them, seeding them, and telling how they differ."""

from collections.abc import Sequence
from dataclasses import replace

from ...engine.errors import PlayError
from ...engine.protocol import Model
from ...engine.settings import MAX_SEED, SPECS, Settings, known_key
from .branch import Branch, Setup
from .presets import Presets
from .session import Session

FEWEST, MOST = 2, 8
FIRST_SWEEP = "temperature 0.5 0.9 1.3"
USUAL_SEEDS = 4


def sweep(base: Setup, request: str, presets: Presets) -> list[Setup]:
    """One setup for each value in a request such as `top-k 5 40`, `seeds`, `presets greedy wild` or `models a b`."""
    what, _, rest = request.strip().partition(" ")
    values = [value.strip() for value in (rest.split(",") if "," in rest else rest.split()) if value.strip()]
    plurals = {"seeds": "seed", "presets": "preset", "models": "model"}
    name = known_key(plurals.get(what.lower(), what), [*SPECS, "preset", "model"])
    if name == "seed" and not values:
        values = [str((base.seed + offset) % (MAX_SEED + 1)) for offset in range(USUAL_SEEDS)]
    if not FEWEST <= len(values) <= MOST:
        raise PlayError(f"A sweep takes {FEWEST} to {MOST} values, as in: {FIRST_SWEEP}")
    if name == "preset":
        plain = Settings(seed=base.settings.seed, max_tokens=base.settings.max_tokens)
        return [
            replace(base, settings=preset.over(plain), preset=preset.name, is_edited=False)
            for preset in map(presets.get, values)
        ]
    if name == "model":
        return [replace(base, model=Model.named(value)) for value in values]
    return [replace(base, settings=base.settings.changed({name: value}), preset=None) for value in values]


def column(session: Session, setup: Setup) -> Branch:
    story = session.story
    return Branch(story.tree, story.nodes[0] if story.nodes else story.tree.root, setup, hidden=1)


def suggest(session: Session, presets: Presets) -> None:
    """Make the first columns from Play's settings."""
    session.suggested = sweep(session.setup, FIRST_SWEEP, presets)
    session.columns = [column(session, replace(setup)) for setup in session.suggested]


def is_only_suggested(session: Session) -> bool:
    """Whether nobody has changed or run the columns, so that they can go on following Play."""
    setups, is_run = [each.setup for each in session.columns], any(len(each.nodes) > 1 for each in session.columns)
    return setups == session.suggested and not is_run


def follow_model(session: Session, before: Model) -> None:
    """Columns that all had Play's model compare settings, so they change model with it."""
    if all(each.setup.model == before for each in session.columns):
        for setup in (*session.suggested, *(each.setup for each in session.columns)):
            setup.model = session.setup.model


def reseed(setups: Sequence[Setup], even_locked: bool) -> None:
    """Draw one new seed for all. Locked seeds move too if asked, and stay as far apart as they were."""
    seed = next(seed for seed in iter(lambda: Settings().seeded().seed, None) if seed != setups[0].seed) or 0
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


def labels(columns: Sequence[Branch], with_seed: bool = False) -> list[str]:
    """What sets each column apart from the others."""
    setups = [each.setup for each in columns]
    differing = [
        name for name in SPECS if name != "seed" and len({getattr(each.settings, name) for each in setups}) > 1
    ]
    has_presets = len({each.preset for each in setups}) == len(setups) and all(
        each.preset and not each.is_edited for each in setups
    )

    def label(setup: Setup) -> str:
        parts = [setup.model.label] if len({each.model for each in setups}) > 1 else []
        values = [
            f"{SPECS[name].label.lower()} {SPECS[name].show(getattr(setup.settings, name))}" for name in differing
        ]
        parts += [setup.preset or ""] if has_presets else values
        has_own_seed = len({each.seed for each in setups}) > 1
        return " · ".join(parts + [f"seed {setup.seed}"] * (with_seed or has_own_seed or not parts))

    return [label(setup) for setup in setups]
