"""From a model's name to its files. The network is used only for what is not on disk yet."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from logging import ERROR
from pathlib import Path
from typing import Any

from .catalogue import KNOWN_MODELS, repository
from .checkpoints import huggingface
from .errors import Cancelled, NotDownloaded, PlayError, Report, describe
from .settings import suggestion
from .storage import read_json

HUB_ID = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
FILE_ENDINGS = (".bin", ".pt", ".pth", ".safetensors", ".gguf", ".json")
LOOK_UP_SECONDS = 15
SMALL_FILES = (
    "tokenizer_config.json",
    "generation_config.json",
    "chat_template.jinja",
    "added_tokens.json",
    "merges.txt",
    "vocab.json",
    "tokenizer.json",
)


def _cached(name: str, file: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    found = try_to_load_from_cache(repository(name), file)
    return Path(found) if isinstance(found, str) else None


def downloaded(name: str) -> Path | None:
    """The folder of a hub model, if it is whole. Weights are fetched last, so they stand for the rest."""
    if (config := _cached(name, "config.json")) is None:
        return None
    folder = config.parent
    listings = (folder / file for file in huggingface.WEIGHT_FILES if (folder / file).exists())
    has_weights = any(all((folder / shard).exists() for shard in huggingface.shards(listing)) for listing in listings)
    return folder if has_weights and any((folder / file).exists() for file in SMALL_FILES[-2:]) else None


@contextmanager
def _explaining(name: str) -> Iterator[None]:
    from huggingface_hub import logging

    logging.set_verbosity(ERROR)  # its retries would write over the screen
    try:
        yield
    except (Cancelled, PlayError):
        raise
    except Exception as error:  # the hub's client passes on the errors of several libraries
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(getattr(response, "status_code", None) in (401, 403, 404) for response in responses):
            raise PlayError(
                f"{name} is not a file or folder here, nor a model that the Hugging Face hub lets you download "
                f"(a private or gated one needs HF_TOKEN); {suggestion(name, KNOWN_MODELS)}"
            ) from error
        cause = describe(error.__cause__ or error)
        raise PlayError(f"Cannot download {name} ({cause}); check the network and free disk, then try again") from error


def fetch_file(name: str, file: str, report: Report) -> Path:
    if cached := _cached(name, file):
        return cached
    from huggingface_hub import hf_hub_download
    from tqdm import tqdm

    class Reporting(tqdm):  # type: ignore[type-arg]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options.update(file=io.StringIO(), disable=False)
            super().__init__(*arguments, **options)

        def update(self, n: float | None = 1) -> None:
            self.n, total = (self.n or 0) + (n or 0), self.total or 0
            if total > 1e7:
                report(f"Downloading {name} ({total / 1e6:,.0f} MB)", self.n / total)

    with _explaining(name):
        return Path(hf_hub_download(repository(name), file, tqdm_class=Reporting))


def _download(name: str, report: Report) -> Path:
    from huggingface_hub import model_info

    report(f"Looking up {name}", None)
    with _explaining(name):
        available = {file.rfilename for file in model_info(repository(name), timeout=LOOK_UP_SECONDS).siblings or ()}
    listing = next((file for file in huggingface.WEIGHT_FILES if file in available), None)
    if listing is None or "config.json" not in available:
        raise PlayError(f"{name} has no config.json with safetensors or pytorch_model.bin beside it")
    config = fetch_file(name, "config.json", report)
    try:
        huggingface.parse_config(read_json(config))  # refuse before the large files
    except PlayError as error:
        raise PlayError(f"Cannot open {name}: {error}") from error
    for file in SMALL_FILES:
        if file in available:
            fetch_file(name, file, report)
    for shard in huggingface.shards(fetch_file(name, listing, report)):
        fetch_file(name, shard, report)
    return config.parent


def locate(name: str, report: Report, may_download: bool = True) -> Path:
    """A short name always means the hub's model, so a folder called `gpt2` is opened as `./gpt2`."""
    path = Path(name)
    if name.lower() not in KNOWN_MODELS:
        if name and path.exists():
            return path
        if not HUB_ID.fullmatch(name) or name.endswith(FILE_ENDINGS):
            raise PlayError(f"There is no file or folder {name!r}, and it is not the name of a model")
    if folder := downloaded(name):
        return folder
    if not may_download:
        raise NotDownloaded(name)
    return _download(name, report)
