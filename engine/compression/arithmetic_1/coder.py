"""Between tokens and range-coded words. Every number here is part of the archive format."""

from collections.abc import Callable, Sequence

from gpt2_play.engine.errors import Report
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.tokenizing.base import Tokenizer

from .adaptation import Adapter
from .range_coder import Decoder, Distribution, Encoder

LONGEST_WINDOW = 1024  # when it is full, its older half goes
MOST_PARTS, SHORTEST_PART = 8, 2048  # a part starts with no context, which costs some 30 bytes


def spell(tokenizer: Tokenizer, tokens: Sequence[int]) -> bytes:
    return b"".join([tokenizer.pieces[token] for token in tokens])


def slid(model: LanguageModel, window: tuple[int, ...]) -> tuple[int, ...]:
    longest = min(model.context, LONGEST_WINDOW)
    return window if len(window) <= longest else (model.tokenizer.start, *window[len(window) - longest // 2 :])


def _walk(
    model: LanguageModel, count: int, code: Callable[[int, Distribution], int], activity: str, report: Report
) -> None:
    """Call `code(place, distribution)` for every token, which it returns. Both directions walk alike.

    The text is cut into equal parts, which advance as rows of one batch and share what is learnt.
    """
    length = -(-count // max(1, min(MOST_PARTS, count // SHORTEST_PART)))
    windows: dict[int, tuple[int, ...]] = dict.fromkeys(range(0, count, length or 1), (model.tokenizer.start,))
    size, adapter = len(model.tokenizer.pieces), None
    for step in range(length):
        report(activity, step / length)
        starts = [start for start in windows if start + step < count]
        for start, logits in zip(starts, model.predictor.logits([windows[start] for start in starts]), strict=True):
            adapter = adapter or Adapter(len(logits))
            token = code(start + step, Distribution(adapter.predict(logits, windows[start])[:size]))
            adapter.learn(token)
            windows[start] = slid(model, (*windows[start], token))


def encode(model: LanguageModel, tokens: Sequence[int], report: Report) -> bytes:
    encoder = Encoder()

    def code(place: int, distribution: Distribution) -> int:
        encoder.encode(tokens[place], distribution)
        return tokens[place]

    _walk(model, len(tokens), code, "Compressing", report)
    return encoder.finish()


def decode(model: LanguageModel, content: bytes, count: int, report: Report) -> list[int]:
    decoder, tokens = Decoder(content), [0] * count

    def code(place: int, distribution: Distribution) -> int:
        tokens[place] = decoder.decode(distribution)
        return tokens[place]

    _walk(model, count, code, "Decompressing", report)
    return tokens
