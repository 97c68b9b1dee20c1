"""From a model's name to its files. The network is used only for what is not on disk yet."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpt2_play.engine.errors import Cancelled, NotDownloaded, PlayError, Report, describe
from gpt2_play.engine.protocol.catalogue import KNOWN_MODELS, MAIN, Source, source
from gpt2_play.engine.protocol.settings import suggestion
from gpt2_play.engine.storage import read_json
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.translation import parse_config

from . import huggingface, lora

if TYPE_CHECKING:
    from huggingface_hub import ModelInfo

HUB_NAME = re.compile(
    r"(?!.*\.\.)(?![^@]*--)(\w[\w.-]*/)?\w[\w.-]*(@\w[\w./-]*)?", re.ASCII
)  # [owner/]model[@revision]
FILE_ENDINGS = (".bin", ".pt", ".pth", ".safetensors", ".gguf", ".json")
LOOK_UP_SECONDS = 15
CHECK_SECONDS = 2  # about a model that is on disk
CONFIG = "config.json"
VOCABULARY_FILES = ("vocab.json", "tokenizer.json", "tokenizer.model")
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


def _absence(snapshot: Path, file: str) -> Path:
    """Where the cache records, for every program, that a commit has no such file."""
    return snapshot.parent.with_name(".no_exist") / snapshot.name / file


def _record_absence(snapshot: Path, file: str) -> None:
    with suppress(OSError):  # a cache may be shared, and only to read
        _absence(snapshot, file).parent.mkdir(parents=True, exist_ok=True)
        _absence(snapshot, file).touch()


def _is_whole(folder: Path) -> bool:
    """Weights are fetched last here, so they stand for the rest. Other programs may fetch them with no tokenizer."""
    is_adapter = (folder / lora.CONFIG).exists()
    names = lora.WEIGHT_FILES if is_adapter else huggingface.WEIGHT_FILES
    listings = (folder / file for file in names if (folder / file).exists())
    has_weights = any(all((folder / shard).exists() for shard in huggingface.shards(listing)) for listing in listings)
    has_vocabulary = any((folder / file).exists() for file in VOCABULARY_FILES)
    lacks_vocabulary = all(_absence(folder, file).exists() for file in VOCABULARY_FILES)
    return has_weights and (has_vocabulary or lacks_vocabulary)


def downloaded(name: str) -> Path | None:
    """The folder of a hub model, if it is whole. The folder's name is its commit."""
    if not is_hub_name(name):
        return None
    folders = (config.parent for file in (CONFIG, lora.CONFIG) for config in cached(name, file))
    return next(filter(_is_whole, folders), None)


def may_lack_adapter(path: Path) -> bool:
    """Release 0.2.0 passed over an adapter that a repository holds beside its base, and left no record of it."""
    from huggingface_hub import constants

    is_snapshot = path.is_relative_to(constants.HF_HUB_CACHE) and path.parent.name == "snapshots"
    is_known = any(f"models--{known.repository.replace('/', '--')}" in path.parts for known in KNOWN_MODELS.values())
    if not is_snapshot or is_known:
        return False
    is_cloned = (path / ".gitattributes").exists()  # which only those fetch that fetch everything
    return not (is_cloned or (path / lora.CONFIG).exists() or _absence(path, lora.CONFIG).exists())


def lasting_name(name: str) -> str:
    """A name that will give any machine the files that `name` gives here and now."""
    folder = downloaded(name)
    if folder is None or folder.name == source(name).revision:
        return name
    return f"{name.partition('@')[0]}@{folder.name}"


@contextmanager
def _hushed() -> Iterator[None]:
    """The hub's word of its retries would write over the screen. What it tells the rest of the process still shows."""
    from .transfers import THREAD_NAME  # which imports the hub's client, and so gives its logger a handler

    caller = threading.get_ident()

    def is_for_others(record: logging.LogRecord) -> bool:
        return record.thread != caller and record.threadName != THREAD_NAME

    handlers = list(logging.getLogger("huggingface_hub").handlers)
    for handler in handlers:
        handler.addFilter(is_for_others)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(is_for_others)


@contextmanager
def explaining(name: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        with _hushed():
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


def _about(at: Source, seconds: float) -> "ModelInfo":
    from huggingface_hub import model_info

    return model_info(at.repository, revision=None if at.revision == MAIN else at.revision, timeout=seconds)


def _files(about: "ModelInfo") -> set[str]:
    return {file.rfilename for file in about.siblings or ()}


class Plan(NamedTuple):
    """What is left of a download once the files that describe the model are here."""

    commit: Source
    folder: Path
    small_files: list[str]
    large_files: list[str]
    config: Config | None  # None for an adapter whose base is elsewhere


def _checked_config(name: str, folder: Path, has_base: bool, has_adapter: bool) -> Config | None:
    try:
        if has_adapter:
            lora.check(read_json(folder / lora.CONFIG))
        return parse_config(read_json(folder / CONFIG)) if has_base else None
    except PlayError as error:
        raise PlayError(f"Cannot open {name}: {error}") from error


def _plan_folder(name: str, at: Source, available: set[str], report: Report) -> Plan:
    from . import transfers

    def first_of(config: str, weights: tuple[str, ...]) -> str | None:
        return next((file for file in weights if {file, config} <= available), None)

    base, adapter = first_of(CONFIG, huggingface.WEIGHT_FILES), first_of(lora.CONFIG, lora.WEIGHT_FILES)
    if lora.CONFIG in available and not adapter:
        raise PlayError(f"{name} has an {lora.CONFIG} with no {lora.WEIGHT_FILES[0]} beside it")
    if not (base or adapter):
        raise PlayError(f"{name} has no config.json with safetensors or pytorch_model.bin beside it")
    folder = transfers.fetch_small(name, at, lora.CONFIG if adapter else CONFIG, report).parent
    commit = Source(at.repository, folder.name)  # for all the rest, as a branch may move meanwhile
    if base:
        transfers.fetch_small(name, commit, CONFIG, report)
    config = _checked_config(name, folder, bool(base), bool(adapter))
    if base and base.endswith(".json"):
        transfers.fetch_small(name, commit, base, report)
    small_files = [file for file in SMALL_FILES if file in available]
    if "tokenizer.json" in available and "tokenizer.model" in available:
        small_files.remove("tokenizer.model")
    for file in {lora.CONFIG, *VOCABULARY_FILES} - available:
        _record_absence(folder, file)
    large_files = [file for listing in (base, adapter) if listing for file in huggingface.shards(folder / listing)]
    return Plan(commit, folder, small_files, large_files, config)


def plan(name: str, report: Report, at: Source | None = None) -> Plan:
    """A model that would be refused is refused here, before its large files."""
    report(f"Looking up {name}", None)
    at = at or source(name)
    with explaining(name):
        return _plan_folder(name, at, _files(_about(at, LOOK_UP_SECONDS)), report)


def download(name: str, report: Report, at: Source | None = None) -> Path:
    """Fetch what is missing of a hub model."""
    from . import transfers

    planned = plan(name, report, at)
    with explaining(name):
        for file in planned.small_files:
            transfers.fetch_small(name, planned.commit, file, report)
        transfers.fetch_large(name, planned.commit, planned.large_files, report)
    return planned.folder


def _with_any_adapter(name: str, folder: Path, report: Report, may_download: bool) -> Path:
    """The hub is asked once. If it cannot be, the model runs as it is, and `may_lack_adapter` stays true."""
    commit = Source(source(name).repository, folder.name)
    try:
        with explaining(name):
            available = _files(_about(commit, CHECK_SECONDS))
    except PlayError:
        return folder
    if lora.CONFIG not in available:
        _record_absence(folder, lora.CONFIG)
        return folder
    if not may_download:
        raise NotDownloaded(name)
    return download(name, report, commit)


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
    if found := downloaded(name):
        return _with_any_adapter(name, found, report, may_download) if may_lack_adapter(found) else found
    if not may_download:
        raise NotDownloaded(name)
    return download(name, report)
