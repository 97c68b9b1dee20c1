"""Any other `tokenizer.json`, on the `tokenizers` library."""

import copy
import json
import re
from functools import cached_property
from typing import Any

import tokenizers

from gpt2_play.engine.errors import PlayError

from .base import ENDS_PROMPTS, Found, Tokenizer, check_unicode
from .gpt2 import byte_level_piece
from .pipelines import Json, parts

BYTE_PIECE = re.compile(r"<0x([0-9A-F]{2})>")
NO_SPACE_FIRST = {"prepend": "", "prepend_scheme": "never", "add_prefix_space": False}
SEVERAL_STARTS = "The post_processor of this model's tokenizer.json puts several tokens first, which is not supported"


def _sentence_piece(spelling: str) -> bytes:
    byte = BYTE_PIECE.fullmatch(spelling)
    return bytes.fromhex(byte[1]) if byte else spelling.replace("▁", " ").encode()


def _built(description: Json) -> Any:
    try:
        return tokenizers.Tokenizer.from_str(json.dumps(description | {"truncation": None, "padding": None}))
    except Exception as error:  # the library has no narrower class
        raise PlayError(f"its vocabulary, merges or pipeline are not valid: {error}") from error


def _encoded(library: Any, text: str, specials: bool) -> Any:
    library.encode_special_tokens = not specials  # which means: as plain text
    try:
        return library.encode(text, add_special_tokens=False)
    except Exception as error:
        raise PlayError(f"This model's tokenizer cannot encode the text: {error}") from error


class HuggingFaceTokenizer(Tokenizer):
    def __init__(self, description: Json, splits_specials: bool = False) -> None:
        """With `splits_specials`, not even a prompt or a template can spell a special token."""
        self._description, self._splits_specials = description, splits_specials
        self._opening = _built(description)
        decoders = {part.get("type") for part in parts(description.get("decoder"))}
        if not decoders & {"ByteLevel", "ByteFallback", "Metaspace"}:
            raise PlayError("its tokenizer.json is neither byte-level nor SentencePiece")
        is_byte_level = "ByteLevel" in decoders
        added = self._opening.get_added_tokens_decoder()
        self.added = {number: token.content for number, token in added.items()}
        # Gemma's runs of spaces are added tokens, spelt as in its vocabulary.
        literal = {token: text for token, text in self.added.items() if is_byte_level or text.strip("▁")}
        spellings = {token: spelling for spelling, token in self._opening.get_vocab().items()}
        to_bytes = byte_level_piece if is_byte_level else _sentence_piece
        pieces = [
            literal[token].encode() if token in literal else to_bytes(spellings.get(token, ""))
            for token in range(max(spellings) + 1)
        ]
        self._missing = set(range(256)) - {piece[0] for piece in pieces if len(piece) == 1} if is_byte_level else set()
        self._unknown = self._opening.token_to_id(description["model"].get("unk_token") or "")
        if "unk_id" in description["model"]:
            self._unknown = description["model"]["unk_id"]

        framed = self._opening.encode("a")
        own = [place for place, sequence in enumerate(framed.sequence_ids) if sequence is not None]
        before, after = (own[0], len(framed.ids) - 1 - own[-1]) if own else (len(framed.ids), 0)
        super().__init__(
            name="byte-level pairs" if is_byte_level else "SentencePiece",
            pieces=pieces,
            specials={token.content: number for number, token in added.items() if token.special},
            start=framed.ids[0] if before else 0,
            stops=frozenset(),
            adds_start=before > 0,
            adds_space=bool(own) and pieces[framed.ids[before]].startswith(b" "),
            prompt_flaw=ENDS_PROMPTS if after else SEVERAL_STARTS if before > 1 else None,
        )

    @cached_property
    def _continuing(self) -> Any:
        """The same tokenizer without the space that it puts first."""
        changed = copy.deepcopy({key: self._description.get(key) for key in ("normalizer", "pre_tokenizer")})
        for part in parts(list(changed.values())):
            part.update({key: nothing for key, nothing in NO_SPACE_FIRST.items() if key in part})
        return _built(self._description | changed)

    @cached_property
    def _finder(self) -> tuple[Any, dict[int, int]]:
        """A tokenizer that only finds added tokens, and so is quick; and the ids that its special ones have here."""
        model = {"type": "WordLevel", "vocab": {"": 0}, "unk_token": ""}
        finder = _built({key: self._description.get(key) for key in ("added_tokens", "normalizer")} | {"model": model})
        return finder, {finder.token_to_id(spelling): token for spelling, token in self.specials.items()}

    def _ids(self, text: str, specials: bool, opening: bool) -> list[int]:
        if self._missing.intersection(text.encode()):  # the library would drop these without a word
            raise self.cannot_spell(next(letter for letter in text if self._missing.intersection(letter.encode())))
        specials = specials and not self._splits_specials
        encoding = _encoded(self._opening, text, specials)
        ids: list[int] = encoding.ids
        if opening or not self.adds_space:
            return ids
        # Only the first stretch goes without its space. Those after an added token keep theirs, if they get one.
        unspaced: list[int] = _encoded(self._continuing, text, specials).ids
        return unspaced[: self._first_added(unspaced)] + ids[self._first_added(ids) :]

    def _first_added(self, ids: list[int]) -> int:
        """The unknown token is an added one too, but stands for any character that has no token."""
        places = (place for place, token in enumerate(ids) if token in self.added and token != self._unknown)
        return next(places, len(ids))

    def encode_plain(self, text: str, opening: bool) -> list[int]:
        return self._ids(text, False, opening)

    def _encode_with_specials(self, text: str, opening: bool) -> list[int]:
        return self._ids(text, True, opening)

    def find_specials(self, text: str) -> list[Found]:
        check_unicode(text)
        if self._splits_specials or not self.specials:
            return []
        finder, specials = self._finder
        encoding = _encoded(finder, text, True)
        return [
            Found(start, end, specials[token])
            for token, (start, end) in zip(encoding.ids, encoding.offsets, strict=True)
            if token in specials
        ]

    def opens_after(self, special: int) -> bool:
        if not self.adds_space:
            return False
        spelling = self.added[special]
        tokens = _encoded(self._opening, f"{spelling}.", True).ids
        following = tokens[tokens.index(special) + 1 :] if special in tokens else []
        return bool(following) and self.pieces[following[0]].startswith(b" ")
