"""The names of GGUF files: the parts of a split one, and which file of a repository a quantisation means."""

import re
from collections.abc import Collection
from pathlib import PurePosixPath

from gpt2_play.engine.errors import PlayError

PART = re.compile(r"(.+)-(\d{5})-of-(\d{5})\.gguf", re.ASCII)
QUANTISATION = re.compile(r"(?<![^-._/])(?:[IT]?Q\d\w*|B?FP?(?:16|32)|MXFP4\w*)(?![^-.])", re.ASCII | re.IGNORECASE)
MOST_OFFERED = 30


def all_parts(name: str) -> list[str]:
    """The names of all the files that this is one of, in order."""
    if not (part := PART.fullmatch(name)):
        return [name]
    return [f"{part[1]}-{number:05}-of-{part[3]}.gguf" for number in range(1, max(int(part[3]), 1) + 1)]


def models_among(files: Collection[str]) -> list[str]:
    """The first file of each model. A vision model's projector and an importance matrix are GGUF files too."""
    firsts = {all_parts(file)[0] for file in files if file.lower().endswith(".gguf")}
    return sorted(file for file in firsts if not re.search(r"mmproj|^imatrix|imatrix\.gguf$", file.lower()))


def are_of_one_model(files: Collection[str]) -> bool:
    """Whether their names differ in no more than the quantisation."""
    names = (PurePosixPath(PART.sub(r"\1.gguf", file)).name for file in models_among(files))
    return len({QUANTISATION.sub("", name.replace("-UD-", "-")).lower() for name in names}) == 1


def _matching(wanted: str, models: list[str]) -> list[str]:
    def stem(file: str) -> str:
        part = PART.fullmatch(file)
        return part[1] if part else file[: -len(".gguf")]

    first = all_parts(wanted)[0].lower()
    tag = rf"(?<![^-._/]){re.escape(wanted)}"
    ways = (
        [file for file in models if file.lower() == first],
        [file for file in models if PurePosixPath(file).name.lower() == first],
        [file for file in models if re.search(rf"{tag}$", stem(file), re.IGNORECASE)],
        [file for file in models if re.search(rf"{tag}[-.]", PurePosixPath(file).name, re.IGNORECASE)],
    )
    return next(filter(None, ways), [])


def shortest_name(file: str, models: list[str]) -> str:
    """Its quantisation, if that tells it from the other `models`."""
    tags = QUANTISATION.findall(file)
    return str(tags[-1]) if tags and _matching(tags[-1], models) == [file] else file


def offer(repository: str, files: Collection[str]) -> str:
    models = models_among(files)
    names = [shortest_name(file, models) for file in models[:MOST_OFFERED]]
    return f"name one of {', '.join(names)}, as in {repository}:{names[0]}"


def choose(repository: str, wanted: str, files: Collection[str]) -> list[str]:
    """The parts of the one model among `files` that has this file name or quantisation."""
    models = models_among(files)
    if not models:
        raise PlayError(f"{repository} has no GGUF model; leave out :{wanted}")
    matches = _matching(wanted, models)
    if len(matches) != 1:
        problem = "several GGUF files" if matches else "no GGUF file"
        raise PlayError(f"{repository} has {problem} for {wanted}; {offer(repository, matches or models)}")
    parts = all_parts(matches[0])
    if missing := [part for part in parts if part not in files]:
        raise PlayError(f"{repository} lacks {missing[0]}, which is a part of that model")
    return parts
