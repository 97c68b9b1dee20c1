"""Which tokenizer an archive is made with. Every rule here is part of the archive format.

Decoding needs the same pieces and the same start token as encoding had, whether or not they suit the model. So these
rules stay as they are, however the reading of tokenizers for everything else improves.
"""

from functools import partial
from pathlib import Path

from gpt2_play.engine.errors import Report
from gpt2_play.engine.sources import Sources
from gpt2_play.engine.tokenizing import files, folder, gpt2
from gpt2_play.engine.tokenizing.base import Tokenizer
from gpt2_play.engine.transformer.checkpoint import Checkpoint

GUESSED = "The archive's tokenizer is GPT-2's, as none that fits lies beside the model; --tokenizer names another"


def _unconfigured(path: Path, sources: Sources, has_prefix_space: bool, is_literal: bool) -> Tokenizer:
    description, is_whole = folder.read_description(path, sources)
    vocabulary = description["model"].get("vocab")
    if is_whole:
        added = [token["content"] for token in description.get("added_tokens", [])]
    else:
        numbered = sources.json(path.with_name("added_tokens.json"))
        added = sorted(numbered, key=numbered.__getitem__)
        if gpt2.END_OF_TEXT in vocabulary:
            added.insert(0, gpt2.END_OF_TEXT)
        description["added_tokens"] = [folder.added_token(spelling, True) for spelling in dict.fromkeys(added)]
    if not has_prefix_space and set(added) <= {gpt2.END_OF_TEXT} and (pieces := gpt2.pieces_if_stock(vocabulary)):
        return gpt2.Gpt2Tokenizer(pieces)
    from gpt2_play.engine.tokenizing.huggingface import HuggingFaceTokenizer

    tokenizer = HuggingFaceTokenizer(description)
    if is_literal:
        for token, spelling in tokenizer.added.items():
            tokenizer.pieces[token] = spelling.encode()  # even a run of ▁, which everywhere else is spaces
    return tokenizer


def _read_json(path: Path, sources: Sources, is_literal: bool) -> Tokenizer:
    if path.suffix == ".model":
        return folder.read(path, sources, None, None)
    config = sources.json(path.with_name("tokenizer_config.json"))
    tokenizer = _unconfigured(path, sources, bool(config.get("add_prefix_space")), is_literal)
    for role in ("bos_token", "eos_token"):
        named = config.get(role)
        tokenizer.template_tokens[role] = str(named.get("content") if isinstance(named, dict) else named or "")
    model_configs = [sources.json(path.with_name(name)) for name in ("config.json", "generation_config.json")]
    if not tokenizer.adds_start:
        stops = tokenizer.stops.union(folder.role_ids(tokenizer, "eos_token", *model_configs))
        tokenizer.start = [*folder.role_ids(tokenizer, "bos_token", *model_configs), *sorted(stops), 0][0]
    return tokenizer


def for_model(checkpoint: Checkpoint, given: str | None, report: Report, may_download: bool) -> Tokenizer:
    """The first that fits of those given or beside the model, or else GPT-2's if that fits, or else the usual one."""
    if checkpoint.derivation or checkpoint.metadata:
        return files.for_model(checkpoint, given, report, may_download)  # kinds that are younger than these rules
    rows, sources = checkpoint.config.vocabulary, checkpoint.sources
    beside = [*files.of_dataset(checkpoint), *files.in_folder(checkpoint.files[0].parent, sources)]
    is_gemma = checkpoint.config.layer(0).post_norm  # whose runs of spaces are added tokens
    for path in [Path(given)] if given else beside:
        tokenizer = files.read_with(partial(_read_json, is_literal=not is_gemma), path, sources)
        if files.fits(len(tokenizer.pieces), rows):
            return tokenizer
    if not given and files.fits(gpt2.SIZE, rows):
        return files.guess(GUESSED, report, may_download)
    return files.for_model(checkpoint, given, report, may_download)
