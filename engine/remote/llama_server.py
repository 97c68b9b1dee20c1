"""llama.cpp's server."""

from collections.abc import Iterator
from typing import ClassVar

from gpt2_play.engine.protocol.settings import PENALTY_WINDOW, Settings

from .openai_style import OpenAIStyle
from .replies import Chunk
from .server import Json, llama_cpp_seed
from .specials import BRACKETED


class LlamaServer(OpenAIStyle):
    label = "llama-server"
    notes = ()
    continuing: ClassVar[Json] = {}  # it continues a last reply without being asked

    def _own_fields(self, settings: Settings) -> Json:
        return {
            "seed": llama_cpp_seed(settings.seed),
            "samplers": ["penalties", "temperature", "top_k", "top_p", "min_p"],  # or it applies temperature last
            "repeat_penalty": 1.0,
            "repeat_last_n": PENALTY_WINDOW,
            "dynatemp_range": 0,
            "mirostat": 0,
            "post_sampling_probs": False,
            "timings_per_token": True,  # tells when it has joined the tokens of one character
        }

    def _ask_for_specials(self, message: str) -> list[str]:
        """It can tokenize a text both ways. The text beside a special token may differ too, so that comes last."""
        body = {"model": self.model, "content": message, "with_pieces": True}
        as_read = self.client.post("tokenize", body | {"parse_special": True})["tokens"]
        as_text = self.client.post("tokenize", body | {"parse_special": False})["tokens"]
        plain_ids = {token["id"] for token in as_text}
        unlike = [str(token["piece"]) for token in as_read if token["id"] not in plain_ids]
        return sorted(unlike, key=lambda piece: (bool(BRACKETED.search(piece)), len(piece)), reverse=True)

    def echo(self, text: str | list[int], bos: bool = True) -> Iterator[Chunk]:
        raise self.cannot_score()
