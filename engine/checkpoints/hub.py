"""From a model's name to its files. The network is used only for what is not on disk yet."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from logging import ERROR
from pathlib import Path
from typing import NamedTuple

from gpt2_play.engine.errors import Cancelled, NotDownloaded, PlayError, Report, describe
from gpt2_play.engine.protocol.catalogue import KNOWN_MODELS, MAIN, Source, source
from gpt2_play.engine.protocol.settings import suggestion
from gpt2_play.engine.storage import read_json
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.translation import parse_config

from . import huggingface

HUB_NAME = re.compile(
    r"(?!.*\.\.)(?![^@]*--)(\w[\w.-]*/)?\w[\w.-]*(@\w[\w./-]*)?", re.ASCII
)  # [owner/]model[@revision]
FILE_ENDINGS = (".bin", ".pt", ".pth", ".safetensors", ".gguf", ".json")
LOOK_UP_SECONDS = 15
CONFIG, ADAPTER_CONFIG = "config.json", "adapter_config.json"
VOCABULARY_FILES = ("vocab.json", "tokenizer.json")
SMALL_FILES = (
    "tokenizer_config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "added_tokens.json",
    "merges.txt",
    *VOCABULARY_FILES,
)


def is_hub_name(name: str) -> bool:
    return bool(HUB_NAME.fullmatch(name)) and not name.endswith(FILE_ENDINGS)


def cached(name: str, file: str) -> Iterator[Path]:
    """The copies of a file on this disk that a name may stand for, the best first."""
    from huggingface_hub import try_to_load_from_cache

    repository, revision = source(name)
    # A short name that was fetched without its pin, by any program, needs no network either.
    revisions = (revision, MAIN) if name.lower() in KNOWN_MODELS else (revision,)
    for each in revisions:
        found = try_to_load_from_cache(repository, file, revision=each)
        if isinstance(found, str):
            yield Path(found)


def _is_whole(repository: str, folder: Path) -> bool:
    """Weights are fetched last here, so they stand for the rest. Other programs may fetch them with no tokenizer."""
    from huggingface_hub import try_to_load_from_cache

    listings = (folder / file for file in huggingface.WEIGHT_FILES if (folder / file).exists())
    has_weights = any(all((folder / shard).exists() for shard in huggingface.shards(listing)) for listing in listings)
    has_vocabulary = any((folder / file).exists() for file in VOCABULARY_FILES)
    # The cache also has an answer for a file that the hub has said is not there.
    was_asked = all(try_to_load_from_cache(repository, file, revision=folder.name) for file in VOCABULARY_FILES)
    return has_weights and (has_vocabulary or was_asked)


def downloaded(name: str) -> Path | None:
    """The folder of a hub model, if it is whole. The folder's name is its commit."""
    if not is_hub_name(name):
        return None
    folders = (config.parent for config in cached(name, CONFIG))
    return next((folder for folder in folders if _is_whole(source(name).repository, folder)), None)


def lasting_name(name: str) -> str:
    """A name that will give any machine the files that `name` gives here and now."""
    folder = downloaded(name)
    if folder is None or folder.name == source(name).revision:
        return name
    return f"{name.partition('@')[0]}@{folder.name}"


@contextmanager
def explaining(name: str) -> Iterator[None]:
    from huggingface_hub import errors, logging

    logging.set_verbosity(ERROR)  # its retries would write over the screen
    try:
        yield
    except (Cancelled, PlayError):
        raise
    except errors.RevisionNotFoundError as error:
        repository, revision = source(name)
        raise PlayError(f"{repository} has no branch, tag or commit {revision!r} on the Hugging Face hub") from error
    except Exception as error:  # the hub's client passes on the errors of several libraries
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(getattr(response, "status_code", None) in (401, 403, 404) for response in responses):
            hint = "" if name.lower() in KNOWN_MODELS else f"; {suggestion(name, KNOWN_MODELS)}"
            raise PlayError(
                f"{name} is not a file or folder here, nor a model that the Hugging Face hub lets you download "
                f"(a private or gated one needs HF_TOKEN){hint}"
            ) from error
        cause = describe(error.__cause__ or error)
        raise PlayError(f"Cannot download {name} ({cause}); check the network and free disk, then try again") from error


def fetch_file(name: str, file: str, report: Report) -> Path:
    if found := next(cached(name, file), None):
        return found
    from . import transfers

    with explaining(name):
        return transfers.fetch_small(name, source(name), file, report)


def _listed_files(name: str) -> set[str]:
    from huggingface_hub import model_info

    repository, revision = source(name)
    about = model_info(repository, revision=None if revision == MAIN else revision, timeout=LOOK_UP_SECONDS)
    return {file.rfilename for file in about.siblings or ()}


class Plan(NamedTuple):
    """What is left of a download once the files that describe the model are here."""

    commit: Source
    path: Path  # what the model will be opened by
    small_files: list[str]
    large_files: list[str]
    config: Config | None


def plan(name: str, report: Report) -> Plan:
    """A model that would be refused is refused here, before its large files."""
    report(f"Looking up {name}", None)
    from . import transfers

    with explaining(name):
        available = _listed_files(name)
        if ADAPTER_CONFIG in available:
            raise PlayError(f"{name} holds an adapter ({ADAPTER_CONFIG}), which is not supported; merge it first")
        listing = next((file for file in huggingface.WEIGHT_FILES if file in available), None)
        if listing is None or CONFIG not in available:
            raise PlayError(f"{name} has no config.json with safetensors or pytorch_model.bin beside it")
        folder = transfers.fetch_small(name, source(name), CONFIG, report).parent
        try:
            config = parse_config(read_json(folder / CONFIG))
        except PlayError as error:
            raise PlayError(f"Cannot open {name}: {error}") from error
        commit = Source(source(name).repository, folder.name)  # for all the rest, as a branch may move meanwhile
        if listing.endswith(".json"):
            transfers.fetch_small(name, commit, listing, report)
    small_files = [file for file in SMALL_FILES if file in available]
    return Plan(commit, folder, small_files, huggingface.shards(folder / listing), config)


def download(name: str, report: Report) -> Path:
    """Fetch what is missing of a hub model."""
    from huggingface_hub.errors import EntryNotFoundError

    from . import transfers

    commit, path, small_files, large_files, _ = plan(name, report)
    with explaining(name):
        for file in small_files:
            transfers.fetch_small(name, commit, file, report)
        if set(small_files).isdisjoint(VOCABULARY_FILES):
            for file in VOCABULARY_FILES:
                with suppress(EntryNotFoundError):  # asking leaves the record that `_is_whole` reads
                    transfers.fetch_small(name, commit, file, report)
        transfers.fetch_large(name, commit, large_files, report)
    return path


def locate(name: str, report: Report, may_download: bool = True) -> Path:
    """A short name always means the hub's model, so a folder called `gpt2` is opened as `./gpt2`.

    A name that may not be downloaded came from a file. If it reads as a hub's name, no folder here can stand in for it.
    """
    path = Path(name)
    means_hub = name.lower() in KNOWN_MODELS or (is_hub_name(name) and not may_download)
    if not means_hub and name and path.exists():
        return path
    if not is_hub_name(name):
        raise PlayError(f"There is no file or folder {name!r}, and it is not the name of a model")
    if folder := downloaded(name):
        return folder
    if not may_download:
        raise NotDownloaded(name)
    return download(name, report)
