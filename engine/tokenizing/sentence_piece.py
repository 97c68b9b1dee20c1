"""SentencePiece's own `tokenizer.model`, as the `tokenizer.json` that transformers would make of it."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError
from sentencepiece import sentencepiece_model_pb2

from gpt2_play.engine.errors import PlayError

from .pipelines import Json, TokenizerClass, tokenizer_class

NORMAL, CONTROL, USER_DEFINED = 1, 3, 4  # kinds of piece
UNIGRAM, PAIRS = 1, 2  # kinds of model
SPACE = "▁"


def _parsed(path: Path) -> Any:
    model = sentencepiece_model_pb2.ModelProto()
    try:
        model.ParseFromString(path.read_bytes())
    except DecodeError as error:
        raise PlayError("it is cut off, or is not SentencePiece's; put the model's tokenizer.json beside it") from error
    if not (model.pieces and model.HasField("trainer_spec")):
        raise PlayError("it is cut off or damaged")
    if model.trainer_spec.model_type not in (UNIGRAM, PAIRS):
        raise PlayError("its model_type is word or char; only bpe and unigram are supported")
    if model.trainer_spec.treat_whitespace_as_suffix:
        raise PlayError("it sets treat_whitespace_as_suffix, which is not supported")
    return model


def _merges(ranks: Mapping[str, object]) -> list[tuple[str, str]]:
    """Every way to make a piece of two others, for the pieces in the order given."""
    halves = ((piece[:cut], piece[cut:]) for piece in ranks for cut in range(1, len(piece)))
    return [(left, right) for left, right in halves if left in ranks and right in ranks]


def _replace(kind: str, pattern: str, content: str) -> Json:
    return {"type": "Replace", "pattern": {kind: pattern}, "content": content}


def _normalizer(spec: Any, is_legacy: bool) -> Json:
    steps: list[Json] = []
    if spec.precompiled_charsmap:
        table = base64.b64encode(spec.precompiled_charsmap).decode()
        steps.append({"type": "Precompiled", "precompiled_charsmap": table})
    if spec.remove_extra_whitespaces:
        steps += [_replace("Regex", r"\A +| +\z", ""), _replace("Regex", "  +", " ")]
    if spec.escape_whitespaces:
        steps.append(_replace("String", " ", SPACE))
    if spec.add_dummy_prefix and is_legacy:  # Metaspace adds no space to a text that begins with one
        steps.append(_replace("Regex", rf"\A{SPACE}", 2 * SPACE))
    return {"type": "Sequence", "normalizers": steps}


def _as_trained(model: Any, is_legacy: bool) -> Json:
    """The pipeline that the file itself describes."""
    pieces, trainer = model.pieces, model.trainer_spec
    whole = sorted((each.piece for each in pieces if each.type == USER_DEFINED), key=len, reverse=True)
    splitters: list[Json] = []
    if model.normalizer_spec.add_dummy_prefix:
        scheme = "always" if is_legacy else "first"
        splitters.append({"type": "Metaspace", "replacement": SPACE, "prepend_scheme": scheme, "split": False})
    if whole:
        pattern = {"Regex": "|".join(map(re.escape, whole))}
        splitters.append({"type": "Split", "pattern": pattern, "behavior": "Isolated", "invert": False})
    if trainer.model_type == UNIGRAM:
        own = {"type": "Unigram", "vocab": [(each.piece, each.score) for each in pieces], "unk_id": trainer.unk_id}
    else:
        best_first = sorted((each for each in pieces if each.type == NORMAL), key=lambda each: -each.score)
        own = {
            "type": "BPE",
            "vocab": {each.piece: token for token, each in enumerate(pieces)},
            "merges": _merges(dict.fromkeys(each.piece for each in best_first)),
            "unk_token": trainer.unk_piece,
            "fuse_unk": True,
            "ignore_merges": bool(whole),
        }
    return {
        "normalizer": _normalizer(model.normalizer_spec, is_legacy),
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splitters},
        "decoder": {"type": "ByteFallback"},
        "model": own | {"byte_fallback": trainer.byte_fallback},
    }


def describe(path: Path, config: Json, model_config: Json) -> tuple[Json, TokenizerClass | None, Json]:
    """The description, the class that supplies its pipeline if any does, and `config` with the file's own tokens."""
    model = _parsed(path)
    kind = tokenizer_class(config, model_config, {})
    # A class that is made for another kind of vocabulary would give ids that the model was not trained on.
    if kind and kind.build(config)["model"].get("byte_fallback") and model.trainer_spec.model_type == PAIRS:
        vocabulary = {each.piece: token for token, each in enumerate(model.pieces)}
        description = {"model": {"type": "BPE", "vocab": vocabulary, "merges": _merges(vocabulary)}}
        kept_whole = {CONTROL, USER_DEFINED}
    else:
        kind, description, kept_whole = None, _as_trained(model, config.get("legacy", True)), {CONTROL}
        numbers = {role: getattr(model.trainer_spec, f"{role}_id") for role in ("bos", "eos", "unk")}
        config = {f"{role}_token": model.pieces[at].piece for role, at in numbers.items() if at >= 0} | config
    own_tokens = [each.piece for each in model.pieces if each.type in kept_whole]
    return description, kind, config | {"extra_special_tokens": config.get("extra_special_tokens") or own_tokens}
