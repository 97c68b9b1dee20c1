"""Values as the cells of a CSV file, where no text may become a spreadsheet's formula."""

import json
import re

GUARD = "'"  # a spreadsheet takes what follows it as text
FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@＝＋－＠])")  # text with guards of its own gets one more, so none is lost
NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|\A\s|\s\Z')
NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?")


def plain(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def _needs_guard(text: str) -> bool:
    return bool(FORMULA.match(text)) and not NUMBER.fullmatch(text)


def guarded(value: object) -> str:
    text = plain(value)
    return GUARD + text if _needs_guard(text) else text


def quoted(cell: str) -> str:
    """Python's csv would leave a space at the start bare, and readers drop it: a sample's text begins with one."""
    return '"' + cell.replace('"', '""') + '"' if NEEDS_QUOTES.search(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith(GUARD) and _needs_guard(cell[1:]) else cell
