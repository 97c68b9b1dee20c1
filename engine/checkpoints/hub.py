"""From a model's name to its files. The network is used only for what is not on disk yet."""

import logging
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpt2_play.engine.errors import Cancelled, NotDownloaded, PlayError, Report, describe
from gpt2_play.engine.protocol import catalogue
from gpt2_play.engine.protocol.catalogue import KNOWN_MODELS, MAIN, Source
from gpt2_play.engine.protocol.settings import suggestion
from gpt2_play.engine.storage import read_json
from gpt2_play.engine.transformer.translation import parse_config

from . import huggingface, lora
from .gguf import parts

if TYPE_CHECKING:
    from huggingface_hub import ModelInfo

# [owner/]model[@revision], or for GGUF owner/repository:choice[@revision]
HUB_NAME = re.compile(
    r"(?!.*\.\.)(?![^@:]*--)(?P<owner>\w[\w.-]*/)?\w[\w.-]*(?(owner)(:(?P<choice>\w[\w./+-]*))?)(@\w[\w./-]*)?",
    re.ASCII,
)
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


def gguf_choice(name: str) -> str | None:
    """The file or the quantisation that a name asks of a repository."""
    parsed = HUB_NAME.fullmatch(name)
    return parsed["choice"] if parsed else None


def is_hub_name(name: str) -> bool:
    return bool(HUB_NAME.fullmatch(name)) and (bool(gguf_choice(name)) or not name.endswith(FILE_ENDINGS))


def source(name: str) -> Source:
    return catalogue.source(re.sub(r":[^@]*", "", name))


def cached(name: str, file: str) -> Iterator[Path]:
    """The copies of a file on this disk that a name may stand for, the best first."""
    repository, revision = source(name)
    # A short name that was fetched without its pin, by any program, needs no network either.
    revisions = (revision, MAIN) if name.lower() in KNOWN_MODELS else (revision,)
    for each in revisions:
        if (found := snapshot(Source(repository, each)) / file).is_file():
            yield found


def _absence(folder: Path, file: str) -> Path:
    """Where the cache records, for every program, that a commit has no such file."""
    return folder.parent.with_name(".no_exist") / folder.name / file


def _record_absence(folder: Path, file: str) -> None:
    with suppress(OSError):  # a cache may be shared, and only to read
        _absence(folder, file).parent.mkdir(parents=True, exist_ok=True)
        _absence(folder, file).touch()


def _is_whole(folder: Path) -> bool:
    """Weights are fetched last here, so they stand for the rest. Other programs may fetch them with no tokenizer."""
    is_adapter = (folder / lora.CONFIG).exists()
    names = lora.WEIGHT_FILES if is_adapter else huggingface.WEIGHT_FILES
    listings = (folder / file for file in names if (folder / file).exists())
    has_weights = any(all((folder / shard).exists() for shard in huggingface.shards(listing)) for listing in listings)
    has_vocabulary = any((folder / file).exists() for file in VOCABULARY_FILES)
    lacks_vocabulary = all(_absence(folder, file).exists() for file in VOCABULARY_FILES)
    return has_weights and (has_vocabulary or lacks_vocabulary)


def snapshot(at: Source) -> Path:
    """Where the cache keeps a revision, if it has it. The hub's own function takes a tenth of a launch to import."""
    from huggingface_hub import constants

    folder = Path(constants.HF_HUB_CACHE) / f"models--{at.repository.replace('/', '--')}"
    branch = folder / "refs" / at.revision
    return folder / "snapshots" / (branch.read_text().strip() if branch.is_file() else at.revision)


def gguf_files(folder: Path) -> list[str]:
    return [file.relative_to(folder).as_posix() for file in folder.glob("**/*.gguf") if file.is_file()]


def downloaded(name: str) -> Path | None:
    """The folder of a hub model, or its first GGUF file, if it is whole."""
    if not is_hub_name(name):
        return None
    if choice := gguf_choice(name):
        folder = snapshot(source(name))
        with suppress(PlayError):
            return folder / parts.choose(name, choice, gguf_files(folder))[0]
        return None
    folders = (config.parent for file in (CONFIG, lora.CONFIG) for config in cached(name, file))
    return next(filter(_is_whole, folders), None)


def may_lack_adapter(path: Path) -> bool:
    """Release 0.2.0 passed over an adapter that a repository holds beside its base, and left no record of it."""
    known_snapshots = {snapshot(source(name)).parent for name in KNOWN_MODELS}
    if path.parent.name != "snapshots" or path.parent in known_snapshots:
        return False
    is_cloned = (path / ".gitattributes").exists()  # which only those fetch that fetch everything
    return not (is_cloned or (path / lora.CONFIG).exists() or _absence(path, lora.CONFIG).exists())


def lasting_name(name: str) -> str:
    """A name that will give any machine the files that `name` gives here and now."""
    if (found := downloaded(name)) is None:
        return name
    commit = snapshot(source(name)).name if gguf_choice(name) else found.name
    return name if commit == source(name).revision else f"{name.partition('@')[0]}@{commit}"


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

    at: Source
    folder: Path | None  # None for GGUF, which has no small files
    small_files: list[str]
    large_files: list[str]
    parameters: int | None = None  # of a GGUF model, if the hub tells them


def _plan_gguf(name: str, at: Source, choice: str, about: "ModelInfo") -> Plan:
    """The hub describes one GGUF file of a repository, so that counts only if the others are its quantisations."""
    from .gguf.architectures import architecture

    files = parts.choose(at.repository, choice, _files(about))
    described = about.gguf or {}
    if not parts.are_of_one_model(_files(about)) or described.get("architecture") in (None, "clip"):
        return Plan(at, None, [], files)
    try:
        architecture(described["architecture"])
    except PlayError as error:
        raise PlayError(f"Cannot open {name}: {error}") from error
    return Plan(at, None, [], files, parameters=described.get("total"))


def _check_configs(name: str, folder: Path, has_base: bool, has_adapter: bool) -> None:
    try:
        if has_adapter:
            lora.check(read_json(folder / lora.CONFIG))
        if has_base:
            parse_config(read_json(folder / CONFIG))
    except PlayError as error:
        raise PlayError(f"Cannot open {name}: {error}") from error


def _plan_folder(name: str, at: Source, available: set[str], report: Report) -> Plan:
    from . import transfers

    def first_of(config: str, weights: tuple[str, ...]) -> str | None:
        return next((file for file in weights if {file, config} <= available), None)

    base, adapter = first_of(CONFIG, huggingface.WEIGHT_FILES), first_of(lora.CONFIG, lora.WEIGHT_FILES)
    if lora.CONFIG in available and not adapter:
        raise PlayError(f"{name} has an {lora.CONFIG} with no {lora.WEIGHT_FILES[0]} beside it")
    if not (base or adapter) and parts.models_among(available):
        raise PlayError(f"{name} holds GGUF files; {parts.offer(at.repository, available)}")
    if not (base or adapter):
        raise PlayError(f"{name} has no config.json with safetensors or pytorch_model.bin beside it")
    folder = transfers.fetch_small(name, at, lora.CONFIG if adapter else CONFIG, report).parent
    commit = Source(at.repository, folder.name)  # for all the rest, as a branch may move meanwhile
    if base:
        transfers.fetch_small(name, commit, CONFIG, report)
    _check_configs(name, folder, bool(base), bool(adapter))
    if base and base.endswith(".json"):
        transfers.fetch_small(name, commit, base, report)
    small_files = [file for file in SMALL_FILES if file in available]
    if "tokenizer.json" in available and "tokenizer.model" in available:
        small_files.remove("tokenizer.model")
    for file in {lora.CONFIG, *VOCABULARY_FILES} - available:
        _record_absence(folder, file)
    large_files = [file for listing in (base, adapter) if listing for file in huggingface.shards(folder / listing)]
    return Plan(commit, folder, small_files, large_files)


def plan(name: str, report: Report, at: Source | None = None) -> Plan:
    """A model that would be refused is refused here, before its large files."""
    report(f"Looking up {name}", None)
    at = at or source(name)
    with explaining(name):
        about = _about(at, LOOK_UP_SECONDS)
        if choice := gguf_choice(name):
            return _plan_gguf(name, at, choice, about)
        return _plan_folder(name, at, _files(about), report)


def download(name: str, report: Report, at: Source | None = None) -> Path:
    """Fetch what is missing of a hub model."""
    from . import transfers

    planned = plan(name, report, at)
    with explaining(name):
        for file in planned.small_files:
            transfers.fetch_small(name, planned.at, file, report)
        transfers.fetch_large(name, planned.at, planned.large_files, report)
    if found := planned.folder or downloaded(name):
        return found
    raise PlayError(f"{name} changed on the hub while it was downloaded; try again")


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
