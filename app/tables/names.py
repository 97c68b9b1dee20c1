"""The names of columns."""

import re
import unicodedata
from collections.abc import Collection, Iterable

from gpt2_play.engine.errors import PlayError

NAMES_LISTED = 20
LONGEST_LISTED = 40


def _folded(name: str) -> str:
    return re.sub(r"[-\s_]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()


def same_name(one: str, other: str) -> bool:
    return one == other or _folded(one) == _folded(other)


def matching(name: str, columns: Collection[str]) -> list[str]:
    """The columns that a typed name may mean: those spelt just so, or else those in another case or spacing."""
    return [column for column in columns if column == name] or [each for each in columns if same_name(name, each)]


def listed(columns: Collection[str]) -> str:
    shown = [name if len(name) <= LONGEST_LISTED else name[:LONGEST_LISTED] + "…" for name in columns if name]
    more = f" and {len(shown) - NAMES_LISTED:,} more" if len(shown) > NAMES_LISTED else ""
    return ", ".join(shown[:NAMES_LISTED]) + more


def choose(name: str, columns: Collection[str], table: str) -> str:
    found = matching(name, columns)
    if not found:
        raise PlayError(f"{table} has no column {name!r}; its columns are {listed(columns)}")
    if len(found) > 1:
        raise PlayError(f"{table} has {len(found)} columns called {name!r}; rename all but one")
    return found[0]


def distinct(names: Iterable[str]) -> list[str]:
    """A header's names, with one made up for each column that has none, or has that of an earlier one."""
    names = list(names)
    own = set(names)
    given: dict[str, None] = {}
    for place, name in enumerate(names, 1):
        if not name or name in given:
            name = f"{name or 'column'}_{place}"
            while name in own:
                name += "_"
        given[name] = None
    return list(given)


def beside(columns: Iterable[str], added: Collection[str]) -> dict[str, str]:
    """What each of an input's columns is called in an output that adds others."""
    columns = list(columns)
    taken = {*columns, *added}
    called = {}
    for column in columns:
        name = column
        while name in added or (name != column and name in taken):
            name = f"input_{name}"
        taken.add(name)
        called[column] = name
    return called
