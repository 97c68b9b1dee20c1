"""A long text as a tuple of short strings, which its versions share."""

from functools import lru_cache

CHUNK = 2048  # characters

Chunks = tuple[str, ...]


def _cut(text: str) -> list[str]:
    return [text[start : start + CHUNK] for start in range(0, len(text), CHUNK)]


def chunked(text: str, earlier: Chunks = ()) -> Chunks:
    """With those chunks of an earlier version that the text still has."""
    chunks: list[str] = []
    end = 0
    for chunk in earlier:
        is_worth_sharing = len(chunk) >= CHUNK // 2  # or each key would leave a scrap of its own
        if is_worth_sharing and (start := text.find(chunk, end)) >= 0:
            chunks += [*_cut(text[end:start]), chunk]
            end = start + len(chunk)
    return (*chunks, *_cut(text[end:]))


@lru_cache(2)
def joined(chunks: Chunks) -> str:
    return "".join(chunks)
