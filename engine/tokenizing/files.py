"""Finding and reading the tokenizer of a model."""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from gpt2_play.engine.checkpoints import hub
from gpt2_play.engine.errors import NotDownloaded, PlayError, Report
from gpt2_play.engine.sources import Sources
from gpt2_play.engine.storage import MEBIBYTE, read_json, read_limited
from gpt2_play.engine.transformer.checkpoint import Checkpoint

from . import folder, gpt2
from .base import Tokenizer
from .characters import CharacterTokenizer
from .llama2c import Llama2cTokenizer

LLMC_MAGIC = struct.pack("<I", 20240328)
SIZE_LIMIT = 128 * MEBIBYTE
MOST_PADDING = 512  # rows that a model may have beyond its tokenizer's, to make a round number
NAMES = ("tokenizer.json", "vocab.json", "meta.pkl", "gpt2_tokenizer.bin", "tokenizer.bin")
GUESSED = "No tokenizer lies with this model, so GPT-2's is assumed; if it has its own, name that with --tokenizer"

JsonReader = Callable[[Path, Sources], Tokenizer]


def _llmc(content: bytes) -> Tokenizer:
    pieces, at = [], 1024
    while at < len(content):
        pieces.append(content[at + 1 : at + 1 + content[at]])
        at += 1 + content[at]
    if at != len(content) or len(pieces) != int.from_bytes(content[8:12], "little"):
        raise PlayError("it is cut off or damaged")
    if not {bytes([byte]) for byte in range(256)} <= set(pieces) or len(set(pieces)) < len(pieces):
        raise PlayError("it is not a byte-level vocabulary")
    return gpt2.Gpt2Tokenizer(pieces)


def in_folder(place: Path, sources: Sources) -> list[Path]:
    own_vocabularies = sorted(place.glob("tok[0-9]*.bin"))  # as llama2.c names them
    return [path for path in (*(place / name for name in NAMES), *own_vocabularies) if sources.has(path)]


def of_dataset(checkpoint: Checkpoint) -> list[Path]:
    """nanoGPT writes out/ckpt.pt and data/DATASET/meta.pkl."""
    if not checkpoint.dataset:
        return []
    out = checkpoint.files[0].parent
    metas = (root / "data" / Path(checkpoint.dataset).name / "meta.pkl" for root in (out.parent, out))
    return [path for path in metas if checkpoint.sources.has(path)]


def read_with(read_json_file: JsonReader, path: Path, sources: Sources) -> Tokenizer:
    """A tokenizer file, known by its content, or the first one in a folder."""
    try:
        if path.is_dir():
            if not (found := _candidates(path, sources)):
                raise PlayError("it holds no tokenizer file")
            path = found[0]
        with sources.use(path).open("rb") as file:
            content = read_limited(file, "it", SIZE_LIMIT)
        if path.suffix == ".model":
            return read_json_file(path, sources)  # with the JSON files beside it
        if content.startswith(LLMC_MAGIC):
            return _llmc(content)
        if content[2:4] == b"\0\0":  # llama2.c begins with a small int32
            return Llama2cTokenizer(content)
        return CharacterTokenizer(content) if content.startswith(b"\x80") else read_json_file(path, sources)
    except OSError as error:
        raise PlayError(f"Cannot read the tokenizer {path}: {error.strerror}") from error
    except KeyError as error:
        raise PlayError(f"Cannot read the tokenizer {path}: its files lack {error}") from error
    except (PlayError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise PlayError(f"Cannot read the tokenizer {path}: {error}") from error


def read(path: Path) -> Tokenizer:
    """A tokenizer by itself, with no model to fit."""
    return read_with(partial(folder.read, model_folder=None, rows=None), path, Sources())


def fits(tokens: int, rows: int) -> bool:
    return tokens == rows or (0 < rows - tokens <= min(MOST_PADDING, tokens) and rows % 8 == 0)


def guess(note: str, report: Report, may_download: bool) -> Tokenizer:
    if not may_download and not any(hub.cached("gpt2", "vocab.json")):
        raise NotDownloaded("GPT-2's tokenizer")
    path = hub.fetch_file("gpt2", "vocab.json", report)
    if not (pieces := gpt2.pieces_if_stock(read_json(path))):
        raise PlayError(f"{path} is not GPT-2's vocabulary; delete it, and it is downloaded again")
    tokenizer = gpt2.Gpt2Tokenizer(pieces)
    tokenizer.notes = (note,)
    return tokenizer


def _candidates(place: Path, sources: Sources) -> list[Path]:
    """The tokenizers in a folder, less those that are an older form of another."""
    found = in_folder(place, sources)
    if place / "tokenizer.json" in found:  # the older files beside it are the same tokenizer, less its pipeline
        found = [path for path in found if path.name != "vocab.json"]
    if not found and sources.has(place / "tokenizer.model"):
        return [place / "tokenizer.model"]
    return found


def _places(checkpoint: Checkpoint) -> Iterator[tuple[Path, bool]]:
    """The model's folder and then its training run's, and the same for an adapter's base; and which are a run's."""
    for saved in dict.fromkeys((checkpoint.files[0].parent, checkpoint.files[-1].parent)):
        run = saved.resolve().parent
        yield from ((saved, False), (run, True))
        if run.name == "checkpoints":
            yield run.parent, True


def _search(checkpoint: Checkpoint) -> tuple[list[Path], bool]:
    """The tokenizers in the first place that has any, and whether that is a run's folder."""
    for place, is_above in _places(checkpoint):
        if found := of_dataset(checkpoint) + _candidates(place, checkpoint.sources):
            return found, is_above
    return [], False


def for_model(checkpoint: Checkpoint, given: str | None, report: Report, may_download: bool = True) -> Tokenizer:
    """The tokenizer that was asked for, or else one in or with the model's files. Only if there is none, GPT-2's."""
    rows, weights = checkpoint.config.vocabulary, checkpoint.files[0]
    if checkpoint.metadata and not given:
        from . import gguf

        return gguf.read(checkpoint.metadata, rows, weights.name)
    paths, is_above = ([Path(given)], False) if given else _search(checkpoint)
    read_json_file = partial(folder.read, model_folder=checkpoint.files[-1].parent, rows=rows)
    misfits = []
    for path in paths:
        tokenizer = read_with(read_json_file, path, checkpoint.sources)
        if fits(len(tokenizer.pieces), rows):
            if is_above:
                tokenizer.notes += (f"No tokenizer lies beside this model, so {path} is used",)
            return tokenizer
        is_strangers = isinstance(tokenizer, Llama2cTokenizer) and checkpoint.config.rope_base is None
        if given or not is_strangers:  # llama2.c makes only Llamas
            misfits.append(f"The tokenizer {path} has {len(tokenizer.pieces):,} tokens, and the model has {rows:,}")
    if not misfits and fits(gpt2.SIZE, rows):
        return guess(GUESSED, report, may_download)
    problem = misfits[0] if misfits else f"No tokenizer for its {rows:,} tokens lies beside {weights}"
    raise PlayError(f"{problem}; name the right one with --tokenizer")
