"""Finding and reading the tokenizer of a model."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .. import hub
from ..checkpoints.model import Checkpoint
from ..errors import PlayError, Report
from ..storage import MEBIBYTE, read_json, read_limited, read_text
from . import gpt2
from .base import Tokenizer, fingerprint
from .characters import CharacterTokenizer
from .llama2c import Llama2cTokenizer

LLMC_MAGIC = struct.pack("<I", 20240328)
SIZE_LIMIT = 128 * MEBIBYTE
MOST_PADDING = 512  # rows that a model may have beyond its tokenizer's, to make a round number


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


def _optional_json(path: Path) -> dict[str, Any]:
    return read_json(path) if path.exists() else {}


def _as_gpt2(vocabulary: Any, added: set[str]) -> Tokenizer | None:
    if not isinstance(vocabulary, dict) or len(vocabulary) != gpt2.SIZE or not added <= {gpt2.END_OF_TEXT}:
        return None
    pieces = [gpt2.byte_level_piece(spelling) for spelling in sorted(vocabulary, key=vocabulary.__getitem__)]
    return gpt2.Gpt2Tokenizer(pieces) if fingerprint(pieces) == gpt2.FINGERPRINT else None


def _described(folder: Path, added: dict[str, int]) -> dict[str, Any]:
    """The `tokenizer.json` that the older pair of files stands for."""
    import tokenizers

    built = tokenizers.ByteLevelBPETokenizer(str(folder / "vocab.json"), str(folder / "merges.txt"))
    built.add_special_tokens([gpt2.END_OF_TEXT] * (gpt2.END_OF_TEXT in built.get_vocab()))
    built.add_special_tokens(sorted(added, key=added.__getitem__))
    description: dict[str, Any] = json.loads(built.to_str())
    return description


def _huggingface(path: Path) -> Tokenizer:
    folder, given = path.parent, read_json(path)
    config = _optional_json(folder / "tokenizer_config.json")
    if is_whole := isinstance(given.get("model"), dict):
        added = {token["content"]: token["id"] for token in given.get("added_tokens", [])}
    else:
        added = _optional_json(folder / "added_tokens.json")
    vocabulary = given["model"].get("vocab") if is_whole else given
    tokenizer = None if config.get("add_prefix_space") else _as_gpt2(vocabulary, set(added))
    if tokenizer is None:
        from .huggingface import HuggingFaceTokenizer

        if not is_whole and not (folder / "merges.txt").exists():
            raise PlayError("merges.txt is missing")
        tokenizer = HuggingFaceTokenizer(given if is_whole else _described(folder, added))
    _configure(tokenizer, folder, config)
    return tokenizer


def _configure(tokenizer: Tokenizer, folder: Path, config: dict[str, Any]) -> None:
    """Apply what the folder's other files say about special tokens and chat."""
    for key, value in config.items():
        spelling = value.get("content") if isinstance(value, dict) else value
        if key.endswith("_token") and isinstance(spelling, str):
            tokenizer.template_tokens[key] = spelling
    of_model = _optional_json(folder / "config.json") | _optional_json(folder / "generation_config.json")

    def ids(role: str) -> list[int]:
        numbered = of_model.get(f"{role}_id")
        named = tokenizer.specials.get(tokenizer.template_tokens.get(role, ""))
        listed = [named, *(numbered if isinstance(numbered, list) else [numbered])]
        return [token for token in listed if isinstance(token, int) and 0 <= token < len(tokenizer.pieces)]

    tokenizer.stops |= frozenset(ids("eos_token"))
    if not tokenizer.adds_start:
        tokenizer.start = [*ids("bos_token"), *sorted(tokenizer.stops), 0][0]
        tokenizer.adds_start = bool(config.get("add_bos_token"))
    template = config.get("chat_template")
    if (separate := folder / "chat_template.jinja").exists():
        template = read_text(separate, MEBIBYTE)
    elif isinstance(template, list):
        template = {each["name"]: each["template"] for each in template}.get("default")
    tokenizer.chat_template = template


def _in_folder(folder: Path) -> Iterator[Path]:
    names = ("tokenizer.json", "vocab.json", "meta.pkl", "gpt2_tokenizer.bin", "tokenizer.bin")
    yield from (folder / name for name in names if (folder / name).is_file())
    yield from sorted(folder.glob("tok[0-9]*.bin"))  # llama2.c's name for a vocabulary of one's own


def read(path: Path) -> Tokenizer:
    """A tokenizer file, known by its content, or the first one in a folder."""
    try:
        if path.is_dir():
            if (found := next(_in_folder(path), None)) is None:
                raise PlayError("it holds no tokenizer file")
            path = found
        with path.open("rb") as file:
            content = read_limited(file, "it", SIZE_LIMIT)
        if content.startswith(LLMC_MAGIC):
            return _llmc(content)
        if content[2:4] == b"\0\0":  # llama2.c begins with a small int32
            return Llama2cTokenizer(content)
        return CharacterTokenizer(content) if content.startswith(b"\x80") else _huggingface(path)
    except OSError as error:
        raise PlayError(f"Cannot read the tokenizer {path}: {error.strerror}") from error
    except (PlayError, LookupError, TypeError, ValueError) as error:
        raise PlayError(f"Cannot read the tokenizer {path}: {error}") from error


def _fits(tokens: int, rows: int) -> bool:
    return tokens == rows or (0 < rows - tokens <= min(MOST_PADDING, tokens) and rows % 8 == 0)


def for_model(checkpoint: Checkpoint, given: str | None, report: Report) -> Tokenizer:
    """The tokenizer that was asked for, or else one beside the model that fits it, or else GPT-2's if that fits."""
    rows, folder = checkpoint.config.vocabulary, checkpoint.files[0].parent
    paths = [Path(given)] if given else list(_in_folder(folder))
    if not given and checkpoint.dataset:  # nanoGPT writes out/ckpt.pt and data/DATASET/meta.pkl
        metas = (root / "data" / Path(checkpoint.dataset).name / "meta.pkl" for root in (folder.parent, folder))
        paths = [path for path in metas if path.is_file()] + paths
    problem = f"No tokenizer for its {rows:,} tokens lies beside {checkpoint.files[0]}"
    for path in paths:
        tokenizer = read(path)
        if _fits(len(tokenizer.pieces), rows):
            return tokenizer
        problem = f"The tokenizer {path} has {len(tokenizer.pieces):,} tokens, and the model has {rows:,}"
    if not given and _fits(gpt2.SIZE, rows):
        return read(hub.fetch_file("gpt2", "vocab.json", report))
    raise PlayError(f"{problem}; name the right one with --tokenizer")
