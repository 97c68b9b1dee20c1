"""vLLM, and SGLang, which answers much as it does."""

import re
from collections.abc import Iterator
from typing import ClassVar

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.settings import Settings

from .openai_style import OpenAIStyle
from .server import Json
from .specials import BRACKETED, USUAL_SPECIALS

# Some models have single tokens for HTML's tags or for <think>. They are text, and a local model reads them so too.
ORDINARY = re.compile(r"</?([a-z][a-z0-9]*|tool_call)>|\W+")
MOST_SPELLINGS = 500  # in one message, as each costs a request


class Vllm(OpenAIStyle):
    label = "vLLM"
    notes: ClassVar[tuple[str, ...]] = ()

    def _own_fields(self, settings: Settings) -> Json:
        return super()._own_fields(settings) | {"top_k": settings.top_k or -1}  # its word for off

    def _ask_for_specials(self, message: str) -> Iterator[str]:
        """It does not say which tokens are special, but ordinary text in brackets takes several."""
        spellings = dict.fromkeys(BRACKETED.findall(message))
        if len(spellings) > MOST_SPELLINGS:
            raise PlayError(f"A message to a server can hold {MOST_SPELLINGS} different tags; shorten it")
        for spelling in spellings:
            is_ordinary = ORDINARY.fullmatch(spelling) and not USUAL_SPECIALS.fullmatch(spelling)
            if is_ordinary or spelling in self._harmless:
                continue
            # Twice, as SentencePiece may put a token for a space before the first.
            body = {"model": self.model, "prompt": spelling * 2, "add_special_tokens": False}
            tokens = self.client.post("tokenize", body)["tokens"]
            if len(tokens) in (2, 3) and tokens[-1] == tokens[-2]:
                yield spelling
            else:
                self._harmless.add(spelling)


class Sglang(Vllm):
    label = "SGLang"
    notes = ("SGLang follows a seed only if it was started with --enable-deterministic-inference",)
    spare_context = 1  # in some versions
