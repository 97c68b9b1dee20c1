"""A short message as a few printable characters, 15 bits each. Every number here is part of the format.

The range coder takes the number of tokens, the tokens, and a 15-bit check of the text and the weights.
"""

import zlib
from collections.abc import Generator

import numpy as np

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.protocol.events import Coded
from gpt2_play.engine.protocol.requests import DecodeMessage, EncodeMessage
from gpt2_play.engine.protocol.steps import Steps

from .archive import tokens_of
from .arithmetic_1 import coder
from .arithmetic_1.adaptation import softmax
from .arithmetic_1.model import ArchiveModel
from .arithmetic_1.range_coder import Decoder, Distribution, Encoder, Undecodable

BITS = 15
MOST_TOKENS = 512
# CJK ideographs, Hangul syllables, then CJK extension A: letters that no font joins or reorders.
ALPHABET = "".join(map(chr, [*range(0x4E00, 0x9FA6), *range(0xAC00, 0xD7A4), *range(0x3400, 0x4DB6)][: 2**BITS]))
LENGTHS = (1 / (np.arange(MOST_TOKENS + 1.0) + 12) / (np.arange(MOST_TOKENS + 1.0) + 13)).astype(np.float32)
CHECKS = np.ones(2**BITS, np.float32)
MISTYPED = "The code is mistyped, or was made with another model"


def _check(loaded: ArchiveModel, content: bytes) -> int:
    return zlib.crc32(loaded.weights_hash + content) & ((1 << BITS) - 1)


def _next_token(model: LanguageModel, tokens: list[int]) -> Distribution:
    window: tuple[int, ...] = (model.tokenizer.start,)
    for token in tokens:
        window = coder.slid(model, (*window, token))
    return Distribution(softmax(model.predictor.logits([window])[0])[: len(model.tokenizer.pieces)])


def _decoder(number: int, letters: int) -> Decoder:
    padding = -letters * BITS % 8
    return Decoder((number << padding).to_bytes((letters * BITS + padding) // 8))


def _shortest(words: bytes, symbols: list[tuple[int, Distribution]]) -> str:
    """The fewest letters that decode to the symbols. The coder's words are a binary fraction with bits to spare."""
    size = 8 * len(words)
    for letters in range(max(1, (size - 64) // BITS), size // BITS + 2):
        prefix = (int.from_bytes(words) << letters * BITS) >> size
        for number in range(prefix, min(prefix + 2, 2 ** (letters * BITS))):
            decoder = _decoder(number, letters)
            try:
                if all(decoder.decode(distribution) == symbol for symbol, distribution in symbols):
                    return "".join(ALPHABET[(number >> BITS * place) % 2**BITS] for place in reversed(range(letters)))
            except Undecodable:
                continue
    raise AssertionError("the whole of the words always decodes")


def _encode(loaded: ArchiveModel, text: str) -> Generator[list[Coded], None, str]:
    content = text.encode(errors="surrogateescape")
    if (tokens := tokens_of(loaded.model.tokenizer, content)) is None:
        raise PlayError("This model's tokenizer cannot spell the message; compress it as a file")
    if len(tokens) > MOST_TOKENS:
        raise PlayError(f"A message can have {MOST_TOKENS} tokens, and this has {len(tokens):,}; compress it as a file")
    symbols = [(len(tokens), Distribution(LENGTHS))]
    for place, token in enumerate(tokens):
        symbols.append((token, _next_token(loaded.model, tokens[:place])))
        yield []
    symbols.append((_check(loaded, content), Distribution(CHECKS)))
    encoder = Encoder()
    for symbol, distribution in symbols:
        encoder.encode(symbol, distribution)
    return _shortest(encoder.finish(), symbols)


def _decode(loaded: ArchiveModel, code: str) -> Generator[list[Coded], None, str]:
    letters, number, tokens = "".join(code.split()), 0, list[int]()
    if not 0 < len(letters) <= 2 * MOST_TOKENS:
        raise PlayError(MISTYPED)
    for letter in letters:
        if letter not in ALPHABET:
            raise PlayError(f"{letter!r} is not a character of these codes")
        number = number << BITS | ALPHABET.index(letter)
    decoder = _decoder(number, len(letters))
    try:
        for _ in range(decoder.decode(Distribution(LENGTHS))):
            tokens.append(decoder.decode(_next_token(loaded.model, tokens)))
            yield []
        content = coder.spell(loaded.model.tokenizer, tokens)
        if decoder.decode(Distribution(CHECKS)) != _check(loaded, content):
            raise PlayError(MISTYPED)
    except Undecodable as error:
        raise PlayError(MISTYPED) from error
    return content.decode(errors="replace")


def answer(loaded: ArchiveModel, query: EncodeMessage | DecodeMessage) -> Steps[Coded]:
    if isinstance(query, EncodeMessage):
        yield [Coded(query.text, (yield from _encode(loaded, query.text)))]
    else:
        yield [Coded((yield from _decode(loaded, query.code)), query.code)]
