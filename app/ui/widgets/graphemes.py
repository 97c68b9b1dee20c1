"""Steps over what a reader sees as one character, such as an accented letter or a family emoji."""

LOOK_AROUND = 64  # code points; far more than any real character has


def _lengths(text: str) -> list[int]:
    if text.isascii() and "\r" not in text:
        return [1] * len(text)
    import regex

    return [len(cluster) for cluster in regex.findall(r"\X", text)]


def start_before(line: str, column: int) -> int:
    """Where the character that ends at `column` begins."""
    lengths = _lengths(line[max(column - LOOK_AROUND, 0) : column])
    return column - lengths[-1] if lengths else column


def end_after(line: str, column: int) -> int:
    """Where the character that begins at `column` ends."""
    lengths = _lengths(line[column : column + LOOK_AROUND])
    return column + lengths[0] if lengths else column
