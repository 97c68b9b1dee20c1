"""A model in a GGUF file, or in the parts of a split one."""

from collections import Counter
from contextlib import suppress
from pathlib import Path

from gguf.constants import LlamaFileType

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.sources import Sources
from gpt2_play.engine.transformer.checkpoint import Checkpoint
from gpt2_play.engine.transformer.translation import translate

from .architectures import Keys, architecture
from .header import Header, read_header
from .parts import all_parts

EMBEDDING, HEAD = "token_embd.weight", "output.weight"


def _whole(path: Path, sources: Sources) -> tuple[tuple[Path, ...], Header]:
    first = read_header(path)
    count = first.metadata.get("split.count")
    if count in (None, 0, 1):  # whatever its name, which joining the parts may have left
        return (path,), first
    files = tuple(path.with_name(name) for name in all_parts(path.name))
    if len(files) != count:
        raise PlayError(f"it is one of {count} parts, whose names must end as in -00001-of-{count!s:0>5}.gguf")
    if missing := [file.name for file in files if not sources.has(file)]:
        raise PlayError(f"its part {missing[0]} is missing")
    parts = [first if file == path else read_header(sources.use(file)) for file in files]
    tensors = {name: tensor for part in parts for name, tensor in part.tensors.items()}
    is_in_order = [part.metadata.get("split.no") for part in parts] == list(range(len(parts)))
    if not is_in_order or any(part.metadata.get("split.tensors.count") != len(tensors) for part in parts):
        raise PlayError("its parts do not belong together")
    return files, Header(parts[0].metadata, tensors, sum((part.weights_by_type for part in parts), Counter()))


def _quantisation(header: Header) -> str:
    """The name that llama-quantize gave its mixture, or else the type of most of its weights."""
    with suppress(KeyError, ValueError):
        stated = LlamaFileType(header.metadata["general.file_type"])
        if stated != LlamaFileType.GUESSED:
            return stated.name.partition("_")[2]
    return header.weights_by_type.most_common(1)[0][0]


def read(path: Path, sources: Sources) -> Checkpoint:
    files, header = _whole(path, sources)
    metadata, tensors = header.metadata, header.tensors
    if (kind := metadata.get("general.type", "model")) != "model":
        remedy = "merge it into its base with llama-export-lora" if kind == "adapter" else "open the model's own file"
        raise PlayError(f"its general.type is {kind}, and not model; {remedy}")
    name = metadata.get("general.architecture")
    family, keys = architecture(name), Keys(metadata, str(name))
    if EMBEDDING not in tensors:
        raise PlayError(f"it has no {EMBEDDING}")
    given = {"model_type": family.model_type, "vocab_size": tensors[EMBEDDING].shape[0]}
    given |= {"tie_word_embeddings": HEAD not in tensors} | family.config(keys, tensors)
    keys.refuse_the_rest()
    try:
        model = translate(given, family.weights(tensors, given))
    except PlayError as error:
        raise PlayError(str(error).replace("config.json", "its metadata")) from error
    return Checkpoint(
        f"GGUF {name}",
        files,
        model.config,
        model.tensors,
        is_tied=model.is_tied,
        variant=_quantisation(header),
        metadata=metadata,
        flaw=model.flaw,
    )
