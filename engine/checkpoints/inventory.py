"""What a hub model would cost, and which are on this disk already. Neither reads any weights."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gpt2_play.engine.errors import PlayError, Report, quiet
from gpt2_play.engine.protocol.catalogue import KNOWN_MODELS, MAIN
from gpt2_play.engine.sources import Sources
from gpt2_play.engine.storage import read_json
from gpt2_play.engine.transformer.config import Config
from gpt2_play.engine.transformer.translation import parse_config

from . import adapters, hub

BYTES_A_WEIGHT = 2  # at most, as the CPU kernels and a GPU hold them, however the file does


class Cost(NamedTuple):
    download: int  # bytes that are still to fetch
    config: Config | None  # None where only the weights' own file tells it

    @property
    def parameters(self) -> int | None:
        return _weights(self.config) if self.config else None

    @property
    def memory(self) -> int | None:
        """Roughly, in bytes. Loading checks the exact figure."""
        return BYTES_A_WEIGHT * _weights(self.config) if self.config else None


class Stored(NamedTuple):
    name: str  # which opens it
    size: int  # bytes on disk
    parameters: int | None


def _weights(config: Config) -> int:
    """Those of its matrices, with the embedding and the head counted as one."""
    return sum(outputs * inputs for outputs, inputs in config.matrices().values())


def _config_at(path: Path) -> Config | None:
    return parse_config(read_json(adapters.base_of(path, Sources()) / hub.CONFIG))


def look_up(name: str, report: Report = quiet) -> Cost:
    """The network is asked only about a model that is not on this disk. One that would be refused is refused here."""
    if not hub.is_hub_name(name):
        raise PlayError(f"{name!r} is not the name of a model on the Hugging Face hub")
    if path := hub.downloaded(name):
        return Cost(0, _config_at(path))
    from . import transfers

    plan = hub.plan(name, report)
    with hub.explaining(name):
        sizes = transfers.missing_bytes(name, plan.commit, [*plan.small_files, *plan.large_files], report)
    return Cost(sum(sizes.values()), plan.config or _config_at(plan.folder))


def _names_in_cache() -> Iterator[str]:
    """Every name that may lead to a snapshot, the plainest first."""
    from huggingface_hub import constants

    yield from KNOWN_MODELS
    for folder in sorted(Path(constants.HF_HUB_CACHE).glob("models--*")):
        repository = folder.name.removeprefix("models--").replace("--", "/")
        refs = sorted(ref.relative_to(folder / "refs").as_posix() for ref in folder.glob("refs/**/*") if ref.is_file())
        commits = sorted(snapshot.name for snapshot in folder.glob("snapshots/*"))
        yield repository
        yield from (f"{repository}@{revision}" for revision in (*refs, *commits) if revision != MAIN)


def on_disk() -> list[Stored]:
    """The models in the hub's cache that are whole and of a kind that we run, each once."""
    found: dict[Path, Stored] = {}
    for name in _names_in_cache():
        with suppress(PlayError, OSError):
            if (path := hub.downloaded(name)) and path not in found:
                size = sum(file.stat().st_size for file in path.iterdir() if file.is_file())
                found[path] = Stored(name, size, Cost(0, _config_at(path)).parameters)
    return list(found.values())
