"""What a hub model would cost, and which are on this disk already. Neither reads any weights."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError, Report, quiet
from gpt2_play.engine.protocol.catalogue import KNOWN_MODELS, MAIN, Source
from gpt2_play.engine.sources import Sources
from gpt2_play.engine.storage import read_json
from gpt2_play.engine.transformer.translation import parse_config, ties_head

from . import adapters, hub
from .digest import Fingerprint
from .formats import open_checkpoint
from .gguf import parts

BYTES_A_WEIGHT = 2  # at most, as the CPU kernels and a GPU hold them, however the file does


class Cost(NamedTuple):
    download: int  # bytes that are still to fetch
    parameters: int | None  # None where only the weights' own file tells them

    @property
    def memory(self) -> int | None:
        """Roughly, in bytes. Loading checks the exact figure."""
        return self.parameters and BYTES_A_WEIGHT * self.parameters


class Stored(NamedTuple):
    name: str  # which opens it
    size: int  # bytes on disk
    parameters: int | None


def _parameters_of_folder(folder: Path) -> int:
    """Those of its matrices and its embedding, which are nearly all."""
    given = read_json(adapters.base_of(folder, Sources()) / hub.CONFIG)
    config = parse_config(given)
    matrices = sum(outputs * inputs for outputs, inputs in config.matrices().values())
    return matrices if ties_head(given) else matrices + config.vocabulary * config.width


def _parameters(path: Path) -> int:
    """A GGUF file's header holds its whole vocabulary, and is too slow to read each time that a list is shown."""

    def count() -> str:
        return str(open_checkpoint(path, for_archives=True).parameters)  # which compares no head with the embedding

    return _parameters_of_folder(path) if path.is_dir() else int(Fingerprint([path]).remembered("parameters", count))


def look_up(name: str, report: Report = quiet) -> Cost:
    """The network is asked only about a model that is not on this disk. One that would be refused is refused here."""
    if not hub.is_hub_name(name):
        raise PlayError(f"{name!r} is not the name of a model on the Hugging Face hub")
    if path := hub.downloaded(name):
        return Cost(0, _parameters(path))
    from . import transfers

    plan = hub.plan(name, report)
    with hub.explaining(name):
        sizes = transfers.missing_bytes(name, plan.at, [*plan.small_files, *plan.large_files], report)
    return Cost(sum(sizes.values()), _parameters(plan.folder) if plan.folder else plan.parameters)


def _names_in_cache() -> Iterator[str]:
    """Every name that may lead to a snapshot, the plainest first."""
    from huggingface_hub import constants

    yield from KNOWN_MODELS
    for folder in sorted(Path(constants.HF_HUB_CACHE).glob("models--*")):
        repository = folder.name.removeprefix("models--").replace("--", "/")
        refs = sorted(ref.relative_to(folder / "refs").as_posix() for ref in folder.glob("refs/**/*") if ref.is_file())
        commits = sorted(snapshot.name for snapshot in folder.glob("snapshots/*"))
        for revision in dict.fromkeys((MAIN, *refs, *commits)):
            suffix = "" if revision == MAIN else f"@{revision}"
            yield repository + suffix
            models = parts.models_among(hub.gguf_files(hub.snapshot(Source(repository, revision))))
            yield from (f"{repository}:{parts.shortest_name(file, models)}{suffix}" for file in models)


def _size(path: Path) -> int:
    files = map(path.with_name, parts.all_parts(path.name)) if path.is_file() else path.iterdir()
    return sum(file.stat().st_size for file in files if file.is_file())


def on_disk() -> list[Stored]:
    """The models in the hub's cache that are whole and of a kind that we run, each once."""
    found: dict[Path, Stored] = {}
    for name in _names_in_cache():
        with suppress(PlayError, OSError):
            if (path := hub.downloaded(name)) and path not in found:
                found[path] = Stored(name, _size(path), _parameters(path))
    return list(found.values())
