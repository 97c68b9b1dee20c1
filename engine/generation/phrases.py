"""Finding banned phrases in a text that comes a token at a time, whatever its letter case."""

import codecs
import functools
import string
import unicodedata
from collections.abc import Sequence
from enum import IntEnum
from itertools import takewhile
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.sampling.kernels import IdArray
from gpt2_play.engine.tokenizing.base import Tokenizer

EDGE = "\ud800"  # ends a phrase that must end a word. No text holds a lone surrogate.
APOSTROPHE = "\u2019"
END_OF_TEXT = b"\0"  # in place of its spelling, which a ban on "end" would find
UNCOUNTED = bytes(range(0x80, 0xC0)) + string.whitespace.encode()  # what is left has a byte for each character
PLACES_KEPT = 256  # whose verdicts on the vocabulary are remembered

Openings = Literal["anywhere", "at seams", "nowhere"]  # a seam is a token's start, or what follows no letter


class Place(NamedTuple):
    """All that matters of the text so far."""

    begun: frozenset[str] = frozenset()  # of each phrase that it may be in, what is still to come
    is_in_word: bool = False
    unfinished: bytes = b""  # the start of a character

    @property
    def is_open(self) -> bool:
        """Whether a phrase may have begun."""
        return bool(self.begun or self.unfinished)


class Verdict(IntEnum):
    """On a token at some place."""

    UNKNOWN = 0
    HARMLESS = 1  # or nearly: " is" could go on with "hivers", and " p" with "urple", but models hardly write so
    BEGINS = 2
    COMPLETES = 3


def _folded(text: str) -> str:
    return text.casefold().replace(APOSTROPHE, "'")


def _is_of_word(character: str) -> bool:
    return character.isalnum() or unicodedata.category(character).startswith("M")


def _after(begun: Sequence[str], character: str) -> list[str] | None:
    """What is to come of these phrases after one more character, or None if one is whole."""
    rests = []
    for rest in begun:
        if rest == EDGE:
            if not _is_of_word(character):
                return None
        elif rest[0] == " " and character.isspace():
            rests += [rest, rest[1:]]  # a space stands for any run of white space
        elif rest == character:
            return None
        elif rest[0] == character:
            rests.append(rest[1:])
    return rests


class Phrases:
    def __init__(self, tokenizer: Tokenizer, phrases: tuple[str, ...]) -> None:
        self._tokenizer = tokenizer
        self._inside_words: dict[str, list[str]] = {}  # the phrases that can begin there, by their first character
        self._between_words: dict[str, list[str]] = {}
        for phrase in phrases:
            pattern = " ".join(filter(None, _folded(phrase).split(" "))) + (EDGE if phrase.endswith(" ") else "")
            self._between_words.setdefault(pattern[0], []).append(pattern)
            if not phrase.startswith(" "):
                self._inside_words.setdefault(pattern[0], []).append(pattern)
        self.longest = max(len(_folded(phrase)) for phrase in phrases)
        letters = "".join(phrases).replace("'", APOSTROPHE)
        self._spellings = {letter.encode() for letter in letters + letters.upper() + letters.lower()}
        self._verdicts = functools.lru_cache(PLACES_KEPT)(lambda place: np.zeros(len(tokenizer.pieces), np.int8))

    def advance(self, place: Place, token: int, openings: Openings = "anywhere") -> Place | None:
        """The place after a token, or None if that makes a phrase whole. `openings` is where new ones may begin."""
        return self._read(place, self._piece(token), openings, is_past=False)

    def after(self, ids: Sequence[int], is_prompt: bool) -> Place:
        """The place at the end of a text. Phrases that it has in full are past helping."""
        first, letters = len(ids), 0
        while first and letters <= self.longest:
            first -= 1
            letters += len(self._tokenizer.pieces[ids[first]].translate(None, UNCOUNTED))
        place = self._read(Place(), b"".join(map(self._piece, ids[first:])), "anywhere", is_past=True)
        assert place
        # A prompt that ends in a banned word has said it, and the word should not be forced to grow into another.
        return place._replace(begun=place.begun - {EDGE}) if is_prompt else place

    def verdicts(self, place: Place, tokens: IdArray) -> NDArray[np.int8]:
        known: NDArray[np.int8] = self._verdicts(place)
        for token in tokens[known[tokens] == Verdict.UNKNOWN].tolist():
            known[token] = self._verdict(place, token)
        return known[tokens]

    def _piece(self, token: int) -> bytes:
        return END_OF_TEXT if token in self._tokenizer.stops else self._tokenizer.pieces[token]

    def _verdict(self, place: Place, token: int) -> Verdict:
        after = self.advance(place, token)
        if after is None:
            return Verdict.COMPLETES
        if not after.is_open:
            return Verdict.HARMLESS
        from_seams = self.advance(place, token, "at seams")
        assert from_seams
        ends_word = any(not rest[0].isalpha() for rest in after.begun)
        begins_word = any(self._is_usual_split(token, rest) for rest in from_seams.begun)
        begins_letter = after.unfinished and any(each.startswith(after.unfinished) for each in self._spellings)
        return Verdict.BEGINS if ends_word or begins_word or begins_letter else Verdict.HARMLESS

    def _is_usual_split(self, token: int, rest: str) -> bool:
        """Whether the tokenizer itself would part a token from these letters, as in the texts that taught the model."""
        word = "".join(takewhile(str.isalpha, rest))
        try:
            start = self._tokenizer.pieces[token].decode()
            endings = (word, word.upper()) if start.isupper() else (word,)
            return any(self._tokenizer.encode(start + ending, opening=False)[:1] == [token] for ending in endings)
        except (UnicodeDecodeError, PlayError):
            return True

    def _read(self, place: Place, piece: bytes, openings: Openings, is_past: bool) -> Place | None:
        content = place.unfinished + piece
        text, used = codecs.utf_8_decode(content, "replace", False)
        begun, is_in_word, previous = list(place.begun), place.is_in_word, ""
        # A character belongs to the token that began it.
        may_open = openings != "nowhere" or bool(place.unfinished)
        for character in _folded(text):
            if may_open and not (openings == "at seams" and previous.islower()):
                begun += (self._inside_words if is_in_word else self._between_words).get(character, ())
            if is_past:
                begun = list({rest for each in begun for rest in _after([each], character) or ()})
            elif (rests := _after(begun, character)) is None:
                return None
            else:
                begun = rests
            is_in_word, previous, may_open = _is_of_word(character), character, openings != "nowhere"
        matters = bool(begun) or may_open
        return Place(frozenset(begun), is_in_word, content[used:] if matters else b"")


phrases_of = functools.lru_cache(maxsize=8)(Phrases)
