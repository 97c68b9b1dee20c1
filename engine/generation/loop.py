"""The generation loop: a plain generator over a batch of rows, for the worker and the command line alike."""

from collections.abc import Generator

from gpt2_play.engine.protocol.events import Generation, Progress, Started, Usage
from gpt2_play.engine.protocol.requests import Row
from gpt2_play.engine.protocol.steps import Controls, Steps

from . import bans
from .drafting import Draft
from .kv_cache import Ids, Reading
from .lane import Lane
from .language_model import LanguageModel, Prediction
from .prompts import cut_of, dropped, encode_prompt
from .stop_filter import StopFilter

MOST_RIVALS = 4  # tokens that are followed for the sake of one token's sampled odds; each is a row of a pass


def _begin(model: LanguageModel, number: int, row: Row, asked_at: float) -> Lane:
    text = encode_prompt(model.tokenizer, row.prompt, row.settings.bos)
    earlier = b"".join(model.tokenizer.spell(text.ids[text.continuation :], text.ids[text.continuation - 1]))
    cached = model.predictor.cache.held(Reading(model.window(text.ids, text.notes), model.edit(row.settings.edits)))
    return Lane(number, text, row.settings, StopFilter(number, asked_at, earlier, text.stops), cached, row.alternatives)


def _typed(model: LanguageModel, ids: Ids) -> str:
    has_start = ids[0] == model.tokenizer.start and ids[0] in model.tokenizer.special_ids
    return b"".join(model.tokenizer.spell(ids)[has_start:]).decode(errors="replace")


def _apply_bans(model: LanguageModel, pairs: list[tuple[Lane, Prediction]]) -> Generator[list[Progress], None, None]:
    choices = [
        bans.Choice(model, lane.text, lane.settings, prediction, MOST_RIVALS)
        for lane, prediction in pairs
        if lane.settings.ban
    ]
    if choices:
        drawn = [(lane, token) for lane, prediction in pairs if (token := prediction.draw()) is not None]
        yield from bans.settle(model, choices, [(lane.text.followed_by(token), lane.settings) for lane, token in drawn])


def _draw(lane: Lane, prediction: Prediction) -> list[Generation]:
    """The events of a row that ends here, for want of a token that is not banned."""
    assert lane.settings.seed is not None
    if (token := prediction.draw()) is None:
        return lane.stop_filter.close("ban")
    lane.text = lane.text.followed_by(token)
    return []


def _goes_on(model: LanguageModel, lane: Lane) -> bool:
    """Unless a stop string ends it, which costs no more than a wasted step."""
    return lane.wanted > 0 and lane.text.ids[-1] not in model.tokenizer.stops


def _begin_next_pass(model: LanguageModel, pairs: list[tuple[Lane, Prediction]], drafts: dict[Lane, Draft]) -> None:
    """Several lanes share a pass already, and would gain little from guesses. A first token does not wait for them."""
    guesser = None
    if drafts and len(pairs) == 1:
        ((lane, prediction),) = pairs
        drafts[lane].notice(prediction)
        guesser = drafts[lane] if lane.stop_filter.count else None
    model.begin_next_pass([(lane.text, lane.settings) for lane, _ in pairs], guesser)


def _record(model: LanguageModel, lane: Lane, prediction: Prediction) -> list[Generation]:
    length = len(lane.text.ids) - 1  # of the text that the token was drawn after
    notes = lane.text.notes
    cut = cut_of(length, model.context, notes)
    negative = model.negative_text(lane.text, lane.settings)
    cut_of_negative = dropped(len(negative) - 1, model.context) if negative else 0
    seen = min(notes.cost + length - cut.tokens + 1, model.context)
    usage = Usage(seen, lane.cached, cut.tokens, cut_of_negative, notes.cost, cut.turns)
    return lane.stop_filter.push(prediction.token(lane.text.ids[-1], lane.alternatives), lane.settings, usage)


def generate(model: LanguageModel, rows: dict[int, Row], controls: Controls, asked_at: float) -> Steps[Generation]:
    lanes = [_begin(model, number, row, asked_at) for number, row in rows.items()]
    yield [Started(lane.number, model.info, lane.text.ids, _typed(model, lane.text.ids)) for lane in lanes]
    drafts = {lane: Draft(model, model.drafter, lane) for lane in lanes if model.drafter}
    while lanes:
        for lane in lanes:
            lane.settings = controls.settings.get(lane.number, lane.settings)
        predictions = yield from model.predict([(lane.text, lane.settings) for lane in lanes])
        pairs = list(zip(lanes, predictions, strict=True))
        yield from _apply_bans(model, pairs)
        dead_ends = [event for pair in pairs for event in _draw(*pair)]
        pairs = [(lane, prediction) for lane, prediction in pairs if lane.stop_filter.is_open]
        # The next pass needs only the drawn ids, so it runs while the tokens are described and shown.
        _begin_next_pass(model, [(lane, prediction) for lane, prediction in pairs if _goes_on(model, lane)], drafts)
        yield dead_ends + [event for pair in pairs for event in _record(model, *pair)]
        lanes = [lane for lane in lanes if lane.stop_filter.is_open]
