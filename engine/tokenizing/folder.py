"""A tokenizer in Hugging Face's files, put together as transformers puts it together."""

import hashlib
from pathlib import Path
from typing import Any

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.sources import Sources
from gpt2_play.engine.storage import JSON_LIMIT, MEBIBYTE, read_text

from . import gpt2
from .base import ENDS_PROMPTS, Tokenizer
from .pipelines import CLASSES, Json, TokenizerClass, byte_level, parts, steps, tokenizer_class

# In the order in which they get their ids, if the vocabulary lacks them.
ROLES = ("bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token")
UNSUPPORTED = ("fast_tokenizer_files", "fix_mistral_regex", "sanitize_control_tokens")
FLAGS = ("single_word", "lstrip", "rstrip")
BPE_OPTIONS = ("dropout", "continuing_subword_prefix", "end_of_word_suffix", "ignore_merges")
NO_DEFAULT_TEMPLATE = "{{ raise_exception('it has several templates, and none is named default') }}"
START_NOT_ADDED = "tokenizer.json adds no start token, and overrules add_bos_token as in transformers; --bos adds one"


def added_token(given: Any, special: bool) -> Json:
    """An entry of `added_tokens`, from a spelling or from any of the ways in which the files describe one."""
    fields = given if isinstance(given, dict) else {"content": given}
    if not isinstance(fields["content"], str):
        raise PlayError(f"{given!r} is not the spelling of a token")
    special = bool(fields.get("special", special))
    flags = {flag: bool(fields.get(flag)) for flag in FLAGS}
    normalized = bool(fields.get("normalized", not special))
    return {
        "id": fields.get("id", 0),
        "content": fields["content"],
        "special": special,
        "normalized": normalized,
    } | flags


def read_description(path: Path, sources: Sources) -> tuple[Json, bool]:
    """`tokenizer.json`, or what `vocab.json` and `merges.txt` hold of one; and whether it was the former."""
    given = sources.json(path)
    if isinstance(given.get("model"), dict):
        return given, True
    if sources.has(listing := path.with_name("merges.txt")):
        lines = read_text(sources.use(listing), JSON_LIMIT).split("\n")
        merges = [line for line in lines if line and not line.startswith("#version")]
    elif gpt2.pieces_if_stock(given):
        merges = None  # its ids are the ranks of its merges
    else:
        raise PlayError("merges.txt is missing")
    model = {"type": "BPE", "vocab": given, "merges": merges}
    return {"model": model, "pre_tokenizer": byte_level(), "decoder": byte_level()}, False


def _read_config(folder: Path, sources: Sources) -> Json:
    config = sources.json(folder / "tokenizer_config.json")
    for key in UNSUPPORTED:
        if config.get(key):
            raise PlayError(f"tokenizer_config.json sets {key}, which is not supported")
    if "additional_special_tokens" in config and not config.get("extra_special_tokens"):
        config["extra_special_tokens"] = config["additional_special_tokens"]  # its older name
    if "added_tokens_decoder" not in config:  # which took the place of this file
        older = sources.json(folder / "special_tokens_map.json")
        if isinstance(older.get("extra_special_tokens"), list):
            older["extra_special_tokens"][:0] = config.get("extra_special_tokens") or ()
        config |= older
    return config


def _named_tokens(config: Json, kind: TokenizerClass | None) -> tuple[dict[str, Json], list[Json]]:
    """The special tokens that have a role, such as `eos_token`, and those that have none."""
    own_roles = [key for key in config if key.endswith("_token") and key not in ROLES]
    given = {**(kind.tokens if kind else {}), **config}
    named = {role: given.get(role) for role in (*ROLES, *own_roles)}
    extra = config.get("extra_special_tokens", config.get("additional_special_tokens")) or []
    if isinstance(extra, dict):
        named, extra = named | extra, []
    return (
        {role: added_token(token, True) for role, token in named.items() if token and isinstance(token, str | dict)},
        [added_token(token, True) for token in extra],
    )


def _listed_tokens(folder: Path, config: Json, in_file: list[Json], specials: set[str], sources: Sources) -> list[Json]:
    """The added tokens that some file gives an id, in that order."""
    if "added_tokens_decoder" in config:
        by_id = {int(number): added_token(token, False) for number, token in config["added_tokens_decoder"].items()}
    else:
        older = sources.json(folder / "added_tokens.json")
        by_id = {number: added_token(spelling, spelling in specials) for spelling, number in older.items()}
        by_id |= {token["id"]: token for token in in_file}
    return [by_id[number] for number in sorted(by_id)]


def _add_tokens(description: Json, listed: list[Json], specials: list[Json], resets_specials: bool) -> None:
    """The library numbers them in this order, after the vocabulary, unless that has them."""
    known = {token["content"]: token for token in (*description["added_tokens"], *listed)}
    added = dict(known)
    for token in specials:
        spelling = token["content"]
        added[spelling] = known.get(spelling, token) | {"special": True}
        if resets_specials:
            added[spelling] = added_token(spelling, True)
    description["added_tokens"] = list(added.values())


def _has_stock_merges(merges: list[Any] | None) -> bool:
    if merges is None:
        return True
    lines = merges if merges and isinstance(merges[0], str) else map(" ".join, merges)
    return hashlib.sha256("\n".join(lines).encode()).hexdigest().startswith(gpt2.MERGES_DIGEST)


def _adds_tokens(post_processor: Json | None) -> bool:
    for part in parts(post_processor):
        if part.get("type") in ("BertProcessing", "RobertaProcessing"):
            return True
        if any("SpecialToken" in item for item in part.get("single", ())):
            return True
    return False


def _as_stock_gpt2(description: Json) -> Tokenizer | None:
    """tiktoken is quicker to start and to run, but it is right for this one pipeline alone."""
    model, added = description["model"], description["added_tokens"]
    is_stock = (
        steps(description) == {"ByteLevel"}
        and (description.get("pre_tokenizer") or {}).get("add_prefix_space") is False
        and not _adds_tokens(description.get("post_processor"))
        and [(token["content"], token["special"]) for token in added] == [(gpt2.END_OF_TEXT, True)]
        and not any(added[0][flag] for flag in FLAGS)
        and model.get("type", "BPE") == "BPE"
        and not any(model.get(option) for option in BPE_OPTIONS)
        and _has_stock_merges(model.get("merges", []))
    )
    pieces = gpt2.pieces_if_stock(model["vocab"]) if is_stock else None
    return gpt2.Gpt2Tokenizer(pieces) if pieces else None


def build(description: Json, splits_specials: bool) -> Tokenizer:
    if not splits_specials and (stock := _as_stock_gpt2(description)):
        return stock
    if description["model"].get("dropout"):
        raise PlayError("tokenizer.json sets dropout, which makes the ids random")
    if description["model"].get("merges", []) is None:
        raise PlayError("merges.txt is missing")
    from .huggingface import HuggingFaceTokenizer

    return HuggingFaceTokenizer(description, splits_specials)


def _chat_template(folder: Path, config: Json, sources: Sources) -> str | None:
    for path in (folder / "additional_chat_templates" / "default.jinja", folder / "chat_template.jinja"):
        if sources.has(path):
            return read_text(sources.use(path), MEBIBYTE)
    template = config.get("chat_template") or sources.json(folder / "chat_template.json").get("chat_template")
    if isinstance(template, list):
        template = {each["name"]: each["template"] for each in template}
    if isinstance(template, dict):
        template = template.get("default", NO_DEFAULT_TEMPLATE)
    if template is not None and not isinstance(template, str):
        raise PlayError("its chat_template is not text")
    return template


def role_ids(tokenizer: Tokenizer, role: str, *model_configs: Json) -> list[int]:
    """The ids that the tokenizer, and then the last of the model's configs to speak of it, give `eos_token` or so."""
    numbered = next((each[f"{role}_id"] for each in reversed(model_configs) if f"{role}_id" in each), None)
    named = tokenizer.specials.get(tokenizer.template_tokens.get(role, ""))
    listed = [named, *(numbered if isinstance(numbered, list) else [numbered])]
    return [token for token in listed if isinstance(token, int) and 0 <= token < len(tokenizer.pieces)]


def _frame(tokenizer: Tokenizer, config: Json, is_whole: bool) -> None:
    """What goes before and after a prompt. `tokenizer.json` has said that already, and overrules the config."""
    if is_whole:
        if config.get("add_bos_token") and not tokenizer.adds_start:
            tokenizer.notes += (START_NOT_ADDED,)
        return
    if config.get("add_bos_token") and "bos_token" in tokenizer.template_tokens:
        tokenizer.adds_start, tokenizer.start = True, tokenizer.specials[tokenizer.template_tokens["bos_token"]]
    if config.get("add_eos_token") and "eos_token" in tokenizer.template_tokens:
        tokenizer.prompt_flaw = ENDS_PROMPTS


def read(path: Path, sources: Sources, model_folder: Path | None, rows: int | None) -> Tokenizer:
    """`path` is `tokenizer.json`, `vocab.json` or SentencePiece's. Added tokens beyond `rows` are set aside."""
    folder = path.parent
    if model_folder is None or not sources.has(model_folder / "config.json"):
        model_folder = folder
    model_configs = [sources.json(model_folder / name) for name in ("config.json", "generation_config.json")]
    config = _read_config(folder, sources)
    if path.suffix == ".model":
        from . import sentence_piece

        is_whole = False
        description, kind, config = sentence_piece.describe(path, config, model_configs[0])
    else:
        description, is_whole = read_description(path, sources)
        kind = tokenizer_class(config, model_configs[0], description)
        if kind is None and not is_whole:
            kind = CLASSES["GPT2Tokenizer"]  # whose files these are
    named, extra = _named_tokens(config, kind)
    specials = [*named.values(), *extra]
    in_file = [added_token(token, False) for token in description.get("added_tokens", [])]
    listed = _listed_tokens(folder, config, in_file, {token["content"] for token in specials}, sources)
    description["added_tokens"] = in_file
    resets_specials = False
    if kind and kind.stands_for(description):
        built, resets_specials = kind.build(config), kind.resets_specials
        built["model"] |= {key: description["model"][key] for key in ("vocab", "merges")}
        description |= built | {"added_tokens": []}
    _add_tokens(description, listed, specials, resets_specials)

    tokenizer = build(description, bool(config.get("split_special_tokens")))
    tokenizer.template_tokens = {role: token["content"] for role, token in named.items()}
    tokenizer.chat_template = _chat_template(folder, config, sources)
    _frame(tokenizer, config, is_whole)
    if rows is not None and rows >= len(description["model"]["vocab"]):
        tokenizer.beyond_model = dict(enumerate(tokenizer.pieces[rows:], rows))
        del tokenizer.pieces[rows:]
    tokenizer.stops |= frozenset(role_ids(tokenizer, "eos_token", *model_configs))
    if not tokenizer.adds_start:
        tokenizer.start = [*role_ids(tokenizer, "bos_token", *model_configs), *sorted(tokenizer.stops), 0][0]
    elif tokenizer.start in tokenizer.beyond_model:
        raise tokenizer.has_no_row(tokenizer.start)
    return tokenizer
