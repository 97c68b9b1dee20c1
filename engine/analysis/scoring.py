"""Scoring a file through a sliding window, in memory that does not grow with the file."""

import io
import re
import struct
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.generation.language_model import LanguageModel
from gpt2_play.engine.protocol.events import FileScored, Score
from gpt2_play.engine.protocol.requests import ScoreFile
from gpt2_play.engine.protocol.steps import Steps
from gpt2_play.engine.protocol.tokens import Token
from gpt2_play.engine.sources import refuse_lfs_pointer
from gpt2_play.engine.tokenizing.base import Tokenizer

LONGEST_DEFAULT_WINDOW = 2048
READ_AT_ONCE = 2**16
LONGEST_UNBROKEN = 2**22  # characters with no space between words, after which the text is cut anyway
WORD_END = re.compile(r"\S(?= \S)")
AROUND_A_CUT = 256  # characters on either side that are encoded to try it; more than any token has
CUTS_TRIED = 32
LLMC_TOKEN_FILES = {20240520: "<u2", 20240801: "<u4"}  # by magic number

Stretches = Iterator[tuple[list[int], float]]  # ids, and the share of the file that has been read


def _clean_cut(text: str, tokenizer: Tokenizer) -> int:
    """A place near the end where the text can be cut without changing a token, or 0. Some tokens span a space."""
    first = max(AROUND_A_CUT, len(text) - READ_AT_ONCE - AROUND_A_CUT)
    word_ends = [match.end() for match in WORD_END.finditer(text, first, max(len(text) - AROUND_A_CUT, 0))]
    encode = partial(tokenizer.encode, opening=False)
    for cut in reversed(word_ends[-CUTS_TRIED:]):
        before, after = text[cut - AROUND_A_CUT : cut], text[cut : cut + AROUND_A_CUT]
        if encode(before) + encode(after) == encode(before + after):
            return cut
    return 0


def _text_ids(path: Path, tokenizer: Tokenizer) -> Stretches:
    size, pending, opening = path.stat().st_size, "", True
    with path.open("rb") as raw, io.TextIOWrapper(raw, "utf-8-sig") as file:
        while more := file.read(READ_AT_ONCE):
            if "\0" in more:
                raise PlayError(f"{path} holds NUL bytes, so it is binary or UTF-16; save it as UTF-8")
            pending += more
            cut = _clean_cut(pending, tokenizer)
            if not cut and len(pending) > LONGEST_UNBROKEN:
                cut = len(pending)
            if cut:
                yield tokenizer.encode(pending[:cut], opening=opening), raw.tell() / size if size else 0.0
                pending, opening = pending[cut:], False
    yield tokenizer.encode(pending, opening=opening), 1.0


def _stored_ids(path: Path, tokenizer: Tokenizer) -> Stretches:
    """nanoGPT's token files are bare uint16. llm.c's have a header of 256 int32: magic, version, count."""
    refuse_lfs_pointer(path)
    size = path.stat().st_size
    with path.open("rb") as file:
        magic, _, count = struct.unpack("<3i", file.read(12).ljust(12, b"\0"))
        kind, start = np.dtype(LLMC_TOKEN_FILES.get(magic, "<u2")), 1024 if magic in LLMC_TOKEN_FILES else 0
        if size % kind.itemsize or (start and size != start + count * kind.itemsize):
            raise PlayError(f"{path} is cut off, or is not a token file of nanoGPT or llm.c")
        file.seek(start)
        while ids := np.frombuffer(file.read(READ_AT_ONCE), kind).tolist():
            tokenizer.check(ids)
            yield ids, file.tell() / size


def _file_ids(path: Path, tokenizer: Tokenizer) -> Iterator[tuple[int, float]]:
    before = 0.0
    try:
        for ids, after in (_stored_ids if path.suffix.lower() == ".bin" else _text_ids)(path, tokenizer):
            yield from ((token, before + (after - before) * place / len(ids)) for place, token in enumerate(ids, 1))
            before = after
    except UnicodeDecodeError as error:
        raise PlayError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except OSError as error:
        raise PlayError(f"Cannot read {path}: {error.strerror}") from error


def _window_and_stride(model: LanguageModel, query: ScoreFile) -> tuple[int, int]:
    window = min(model.context, LONGEST_DEFAULT_WINDOW) if query.window is None else query.window
    stride = window // 2 if query.stride is None else query.stride
    if not 2 <= window <= model.context:
        raise PlayError(f"window must be from 2 to this model's context of {model.context:,}, not {window}")
    if not 1 <= stride < window:
        raise PlayError(f"stride must be from 1 to {window - 1:,}, one less than the window, not {stride}")
    return window, stride


def score_file(model: LanguageModel, query: ScoreFile) -> Steps[FileScored]:
    """Windows begin a stride apart, and each scores the tokens that no earlier one has."""
    window, stride = _window_and_stride(model, query)
    tokenizer = model.tokenizer
    began = time.perf_counter()
    start = (tokenizer.start,) if query.bos or tokenizer.adds_start else ()  # in every window
    source = _file_ids(query.path, tokenizer)
    score = Score(window, stride, 0, 0, 0.0, 0.0)
    seen: tuple[int, ...] = ()
    previous = tokenizer.start if start else None
    done = 0.0
    while fresh := list(islice(source, window - len(start) - len(seen))):
        ids = (*start, *seen, *(token for token, _ in fresh))
        tokens: list[Token] = []
        if previous is None:  # the file's first token, which has no odds
            previous, _ = fresh.pop(0)
            tokens += model.bare([previous], None)
        pending = iter(fresh)
        for chunk in model.predictor.logits_over(ids, len(ids) - len(fresh), model.edit(query.edits)):
            scored = []
            for logits in chunk:
                token, done = next(pending)
                scored.append(model.scored(logits, token, previous))
                previous = token
            score = _with(score, scored, time.perf_counter() - began)
            yield [FileScored((*tokens, *scored), score, done, model.info)]
            tokens = []
        seen = ids[len(start) + stride :]
    if not score.scored_tokens:
        raise PlayError(f"{query.path} is too short to score: it needs a token with another before it")


def _with(score: Score, tokens: list[Token], seconds: float) -> Score:
    return replace(
        score,
        scored_tokens=score.scored_tokens + len(tokens),
        scored_bytes=score.scored_bytes + sum(len(token.piece) for token in tokens),
        nats=score.nats - sum(token.logprob or 0 for token in tokens),
        seconds=seconds,
    )
