"""Keeping a chat message as text. A server tokenizes it with the template, so `<|im_end|>` in it would end the turn."""

import re
from contextlib import suppress

from gpt2_play.engine.errors import PlayError

from .client import Client, Refusal
from .requests import LLAMA_CPP, SGLANG, VLLM

BRACKETED = re.compile(r"<[^<>\s]{1,60}>|\[/?[A-Z_]{3,30}\]")
USUAL_SPECIALS = re.compile(
    r"<[|｜][^<>\s]{1,60}[|｜]>|<(/?s|[be]os|[se]op|pad|unk|mask|(start|end)_of_turn)>|\[(/?INST|/?SYSTEM_PROMPT|TOOL_CALLS)\]"
)
# Some models have single tokens for HTML's tags or for <think>. They are text, and a local model reads them so too.
ORDINARY = re.compile(r"</?([a-z][a-z0-9]*|tool_call)>|\W+")
MOST_SPELLINGS = 500  # in one message, as each costs a request


class SpecialTokens:
    def __init__(self, client: Client, kind: str, model: str) -> None:
        self._client, self._kind, self._model = client, kind, model
        self._harmless: set[str] = set()  # messages and spellings that need not be asked about again

    def check(self, message: str) -> None:
        if message in self._harmless:
            return
        if spelling := self._first_in(message):
            raise PlayError(
                f"The server would read {spelling} in a message as a special token, not as text; "
                "take it out, or put a space in it"
            )
        self._harmless.add(message)

    def _first_in(self, message: str) -> str | None:
        with suppress(Refusal, LookupError, TypeError):  # a gateway may pass on only the paths under /v1
            if self._kind == LLAMA_CPP:
                return self._parsed_by_llama_cpp(message)
            if self._kind in (VLLM, SGLANG):
                return self._single_token(message)
        found = USUAL_SPECIALS.search(message)
        return found[0] if found else None

    def _parsed_by_llama_cpp(self, message: str) -> str | None:
        """It can tokenize a text both ways."""
        body = {"model": self._model, "content": message, "with_pieces": True}
        as_read, as_text = (
            self._client.post("tokenize", body | {"parse_special": parses})["tokens"] for parses in (True, False)
        )
        plain_ids = {token["id"] for token in as_text}
        unlike = [str(token["piece"]) for token in as_read if token["id"] not in plain_ids]
        return max(unlike, key=lambda piece: (bool(BRACKETED.search(piece)), len(piece)), default=None)

    def _single_token(self, message: str) -> str | None:
        """These do not say which tokens are special, but ordinary text in brackets takes several."""
        spellings = dict.fromkeys(BRACKETED.findall(message))
        if len(spellings) > MOST_SPELLINGS:
            raise PlayError(f"A message to a server can hold {MOST_SPELLINGS} different tags; shorten it")
        for spelling in spellings:
            is_ordinary = ORDINARY.fullmatch(spelling) and not USUAL_SPECIALS.fullmatch(spelling)
            if not is_ordinary and spelling not in self._harmless:
                # Twice, as SentencePiece may put a token for a space before the first.
                body = {"model": self._model, "prompt": spelling * 2, "add_special_tokens": False}
                tokens = self._client.post("tokenize", body)["tokens"]
                if len(tokens) in (2, 3) and tokens[-1] == tokens[-2]:
                    return str(spelling)
                self._harmless.add(spelling)
        return None
