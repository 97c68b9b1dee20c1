"""The folder of a PEFT adapter: finding its base, and reading the two as one model."""

from dataclasses import replace
from pathlib import Path

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.catalogue import KNOWN_MODELS, MAIN, Source
from gpt2_play.engine.sources import Sources
from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.families import FAMILIES
from gpt2_play.engine.transformer.translation import ties_head

from . import hub, huggingface, lora

LEVELS_ABOVE = 3  # of the adapter's folder, from which the path of its base may start


def holds_adapter(folder: Path, sources: Sources) -> bool:
    return sources.has(folder / lora.CONFIG) and any(sources.has(folder / name) for name in lora.WEIGHT_FILES)


def _local_base(named: str, adapter: Path) -> Path | None:
    """PEFT records the path as the training script gave it, so it starts from wherever that ran."""
    if named.lower() in KNOWN_MODELS or named.startswith(("//", "\\\\")):  # those would reach another machine
        return None
    starts = (Path(), adapter, *adapter.absolute().parents[:LEVELS_ABOVE])
    return next((start / named for start in starts if (start / named / hub.CONFIG).is_file()), None)


def _hub_base(name: str) -> Path:
    """Training may have cached it under any of its names, and with no tokenizer."""
    short_names = (short for short, known in KNOWN_MODELS.items() if known.repository.lower() == name.lower())
    if found := next(filter(None, map(hub.downloaded, (name, *short_names))), None):
        return found
    repository, _, revision = name.partition("@")
    if huggingface.holds_model(as_named := hub.snapshot(Source(repository, revision or MAIN)), Sources()):
        return as_named
    raise PlayError(
        f"its base, {name}, is not on this disk, and nothing is downloaded just because a file names it; "
        f"open the base once, in the picker or with `gpt2-play info {name}`"
    )


def base_of(folder: Path, sources: Sources) -> Path:
    """As in transformers, a model that lies beside an adapter is its base, whatever the adapter names."""
    if huggingface.holds_model(folder, sources) or not sources.has(folder / lora.CONFIG):
        return folder
    settings = sources.json(folder / lora.CONFIG)
    named, revision = settings.get("base_model_name_or_path"), settings.get("revision")
    remedy = f"put the base's files beside it, or its path in {lora.CONFIG} as base_model_name_or_path"
    if not named or not isinstance(named, str):
        raise PlayError(f"its adapter names no base model; {remedy}")
    if found := _local_base(named, folder):
        return found
    name = f"{named}@{revision}" if revision else named
    if not hub.is_hub_name(name) or hub.gguf_choice(name):
        raise PlayError(f"its base, {named}, is no folder with a config.json here; {remedy}")
    return _hub_base(name)


def _read_base(folder: Path, sources: Sources) -> huggingface.Stored:
    base = base_of(folder, sources)
    if base == folder:
        return huggingface.stored_in(base, sources)
    try:
        if sources.has(base / lora.CONFIG):
            raise PlayError(f"it holds an adapter itself ({lora.CONFIG}); {lora.REMEDY}")
        return huggingface.stored_in(base, sources)
    except PlayError as error:
        raise PlayError(f"its base, {base}, cannot be used: {error}") from error


def read(folder: Path, sources: Sources) -> Checkpoint:
    """The adapter's file comes first among the files, and the base's last."""
    settings = sources.json(folder / lora.CONFIG)
    lora.check(settings)
    path = next((folder / name for name in lora.WEIGHT_FILES if sources.has(folder / name)), None)
    if path is None:
        raise PlayError(f"it has an {lora.CONFIG} with no {lora.WEIGHT_FILES[0]} beside it")
    base = _read_base(folder, sources)
    kind = base.given["model_type"]
    embedding = next(theirs for theirs, ours in FAMILIES[kind].weights.parts.items() if ours == "embedding")
    merger = lora.Merger(settings, is_transposed=kind == "gpt2", is_tied=ties_head(base.given))
    try:
        tensors = merger.merge(base.tensors, huggingface.tensors(sources.use(path)), embedding)
    except (AttributeError, TypeError, ValueError) as error:
        raise PlayError(f"its {lora.CONFIG} has a value of the wrong kind: {error}") from error
    changes: dict[str, object] = {"tie_word_embeddings": merger.is_tied}
    if merger.rows:
        changes["vocab_size"] = merger.rows
    merged = huggingface.as_checkpoint(huggingface.Stored(base.given | changes, (path, *base.files), tensors))
    return replace(
        merged,
        format=f"PEFT adapter on Hugging Face {kind}",
        variant="DoRA" if settings.get("use_dora") else "LoRA",
        derivation=repr((merger.is_tied, merger.scales)),
        notes=(*merged.notes, *merger.notes),
    )
