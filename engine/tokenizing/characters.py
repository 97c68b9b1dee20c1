"""nanoGPT's `meta.pkl`: a token for each character."""

import io
import pickle
from typing import Never

from gpt2_play.engine.errors import PlayError

from .base import Tokenizer


class _DataOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Never:
        raise PlayError(f"it asks for the Python object {module}.{name}, and loading that could run code")


class CharacterTokenizer(Tokenizer):
    def __init__(self, content: bytes) -> None:
        try:
            listed = _DataOnly(io.BytesIO(content)).load()["itos"]
            letters = [listed[token] for token in range(len(listed))]
            pieces = [letter.encode() for letter in letters]
        except PlayError:
            raise
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise PlayError("it is damaged, or has no `itos` table of characters") from error
        self._ids = {letter: token for token, letter in enumerate(letters)}
        # With no start token, an empty prompt is a new line, as in nanoGPT's own sampler.
        super().__init__(name="characters", pieces=pieces, specials={}, start=self._ids.get("\n", 0), stops=frozenset())

    def encode_plain(self, text: str, opening: bool) -> list[int]:
        try:
            return [self._ids[letter] for letter in text]
        except KeyError as error:
            raise self.cannot_spell(error.args[0]) from None
