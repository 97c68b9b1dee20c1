"""The odds at one position, and the odds of text that was typed."""

from itertools import groupby

import numpy as np

from gpt2_play.engine.arrays import Floats
from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.generation import bans
from gpt2_play.engine.generation.kv_cache import Reading
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.generation.notes import NO_NOTE_IDS
from gpt2_play.engine.generation.prompts import encode_prompt, framing
from gpt2_play.engine.prefixes import common_length
from gpt2_play.engine.protocol.events import Inspected, Predicted, Progress, Scored, Spelt, Tokenized
from gpt2_play.engine.protocol.requests import Inspect, Predict, ScoreSpan, Spell, Tokenize
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.steps import Steps
from gpt2_play.engine.protocol.tokens import INSPECTED_ALTERNATIVES, Token
from gpt2_play.engine.sampling.sampler import Softmax, best_ids

MOST_SCORED = 4096  # tokens of one span; scoring a pasted book would keep the model busy for minutes


def inspect(model: LanguageModel, query: Inspect) -> Steps[Inspected]:
    text = encode_prompt(model.tokenizer, query.prompt, query.settings.bos)
    (prediction,) = yield from model.predict([(text, query.settings)])
    softmax, distribution = prediction.softmax, prediction.distribution
    # Guidance and penalties can lift a token from far down the model's list.
    listed = {*best_ids(softmax.logits, INSPECTED_ALTERNATIVES), *best_ids(distribution.scores, INSPECTED_ALTERNATIVES)}
    if query.including is not None:
        model.tokenizer.check([query.including])
        listed.add(query.including)
    if query.settings.ban:
        choice = bans.Choice(model, text, query.settings, prediction, INSPECTED_ALTERNATIVES)
        yield from bans.settle(model, [choice])
        listed.update(best_ids(prediction.distribution.scores, INSPECTED_ALTERNATIVES))
        choice.cut_completing(sorted(listed))
    ordered = sorted(listed, key=lambda token: (-softmax.logprob(token), token))
    kept, _ = prediction.distribution.odds()
    kept_mass = float(np.exp(softmax.logits[kept] - softmax.normaliser).sum(dtype=np.float64))
    alternatives = prediction.alternatives(ordered)
    if query.settings.edits:
        (unedited,) = yield from model.predict([(text, Settings())])
        alternatives = tuple(
            each._replace(edited=each.logprob - unedited.softmax.logprob(token))
            for token, each in zip(ordered, alternatives, strict=True)
        )
    yield [Inspected(alternatives, softmax.entropy, len(kept), min(kept_mass, 1.0))]


def predict(model: LanguageModel, query: Predict) -> Steps[Predicted]:
    text = encode_prompt(model.tokenizer, query.prompt, query.bos)
    size = len(model.tokenizer.pieces)

    def logprobs_of(logits: Floats) -> Floats:
        logprobs: Floats = logits[:size] - np.float32(Softmax(logits).normaliser)
        return np.minimum(logprobs, 0, out=logprobs)

    if not query.every:
        (prediction,) = yield from model.predict([(text, Settings(**query.edits._asdict()))])
        yield [Predicted(logprobs_of(prediction.softmax.logits))]
        return
    if text.notes.cost:
        raise PlayError("The odds after every token are unavailable with notes; ask for one position at a time")
    if len(text.ids) > model.context:
        raise PlayError(f"The text has {len(text.ids):,} tokens, and this model reads at most {model.context:,}")
    table = np.empty((len(text.ids), size), np.float32)
    position = 0
    for chunk in model.predictor.logits_over((*text.ids, 0), 1, model.edit(query.edits)):  # the last id is not read
        for logits in chunk:
            table[position] = logprobs_of(logits)
            position += 1
        yield [Progress("Reading the text", position / len(table))]
    yield [Predicted(table)]


def spell(model: LanguageModel, query: Spell) -> Steps[Spelt]:
    model.tokenizer.check(query.ids)
    yield [Spelt(tuple(model.tokenizer.spell(query.ids, previous=-1)))]  # after a token that does not open a text


def tokenize(model: LanguageModel, query: Tokenize) -> Steps[Tokenized]:
    text = encode_prompt(model.tokenizer, query.prompt, query.bos)
    room = model.context - len(text.ids) if text.notes.history else None
    yield [Tokenized(text.ids[: text.continuation], text.ids[text.continuation :], room)]


class SpanScorer:
    """Remembers the last text it scored, so that a key press costs only the tokens it changed."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self._last = Reading(())
        self._notes = NO_NOTE_IDS
        self._tokens: dict[int, Token] = {}  # by position

    def score(self, query: ScoreSpan) -> Steps[Scored]:
        model, text = self._model, encode_prompt(self._model.tokenizer, query.prompt, query.bos)
        ids, first = text.ids, text.last_span
        edit = model.edit(query.edits)
        shared = common_length(self._last.ids, ids) if (edit, text.notes) == (self._last.edit, self._notes) else 0
        known = {position: token for position, token in self._tokens.items() if position < shared}
        self._last, self._notes, self._tokens = Reading(ids, edit), text.notes, known
        bare = list(model.bare(ids[first:], ids[first - 1] if first else None))

        def so_far() -> Scored:
            return Scored(tuple(known.get(position, token) for position, token in enumerate(bare, first)), model.info)

        yield [so_far()]
        end = min(len(ids), first + MOST_SCORED)
        position = next((at for at in range(max(first, 1), end) if at not in known), end)
        for _, run in groupby(range(position, end), key=lambda at: framing(at, model.context, text.notes)):
            *_, last = run
            seen = model.window(ids[:last], text.notes)
            for chunk in model.predictor.logits_over((*seen, ids[last]), len(seen) - (last - position), edit):
                for logits in chunk:
                    known[position] = model.scored(logits, ids[position], ids[position - 1])
                    position += 1
                yield [so_far()] if position == end or len(bare) <= MOST_SCORED else []
