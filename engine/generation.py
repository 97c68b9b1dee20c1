"""The generation loop: a plain generator over a batch of rows, for the worker and the command line alike."""

from dataclasses import dataclass, replace

from .kv_cache import Ids
from .language_model import LanguageModel, Prediction
from .prompts import Encoded, dropped, encode_prompt
from .protocol import RECORDED_ALTERNATIVES, Event, Row, Started, Usage
from .settings import Settings
from .streams import Outlet, Steering, Steps


@dataclass
class _Lane:
    number: int
    text: Encoded
    settings: Settings
    outlet: Outlet
    cached: int


def _begin(model: LanguageModel, number: int, row: Row, asked_at: float) -> _Lane:
    text = encode_prompt(model.tokenizer, row.prompt, row.settings.bos)
    earlier = b"".join(model.tokenizer.spell(text.ids[text.continuation :], text.ids[text.continuation - 1]))
    cached = model.predictor.cache.held(model.window(text.ids))
    return _Lane(number, text, row.settings, Outlet(number, asked_at, earlier, text.stops), cached)


def _typed(model: LanguageModel, ids: Ids) -> str:
    has_start = ids[0] == model.tokenizer.start and ids[0] in model.tokenizer.special_ids
    return b"".join(model.tokenizer.spell(ids)[has_start:]).decode(errors="replace")


def _advance(model: LanguageModel, lane: _Lane, prediction: Prediction) -> list[Event]:
    text, settings = lane.text, lane.settings
    assert settings.seed is not None
    chosen = prediction.distribution.draw(settings.seed, len(text.ids))
    cut = dropped(len(text.ids), model.context)
    cut_negative = dropped(len(model.negative_text(text, settings) or ()), model.context)
    usage = Usage(min(len(text.ids) - cut + 1, model.context), lane.cached, cut, cut_negative)
    lane.text = replace(text, ids=(*text.ids, chosen))
    token = prediction.token(chosen, RECORDED_ALTERNATIVES)
    return lane.outlet.push(token, settings, usage)


def generate(model: LanguageModel, rows: dict[int, Row], steering: Steering, asked_at: float) -> Steps:
    lanes = [_begin(model, number, row, asked_at) for number, row in rows.items()]
    yield [Started(lane.number, model.info, lane.text.ids, _typed(model, lane.text.ids)) for lane in lanes]
    while lanes:
        for lane in lanes:
            lane.settings = steering.settings.get(lane.number, lane.settings)
        predictions = yield from model.predict([(lane.text, lane.settings) for lane in lanes])
        yield [event for pair in zip(lanes, predictions, strict=True) for event in _advance(model, *pair)]
        lanes = [lane for lane in lanes if lane.outlet.is_open]
