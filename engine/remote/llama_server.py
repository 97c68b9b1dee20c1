"""llama.cpp's server."""

from collections.abc import Iterator
from typing import ClassVar

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.settings import PENALTY_WINDOW, WORD_CONTROLS, Settings
from gpt2_play.engine.protocol.words import BANNED, Bias, biases

from .openai_style import OpenAIStyle
from .replies import Chunk
from .server import Json, llama_cpp_seed
from .specials import BRACKETED

OUR_ORDER = ["penalties", "dry", "temperature", "top_k", "top_p", "min_p", "xtc"]  # or it applies temperature last


class LlamaServer(OpenAIStyle):
    label = "llama-server"
    honoured = (*OpenAIStyle.honoured, "bias", "dry", *WORD_CONTROLS["dry"], "xtc", *WORD_CONTROLS["xtc"])
    notes = ()
    continuing: ClassVar[Json] = {}  # it continues a last reply without being asked

    def _own_fields(self, settings: Settings) -> Json:
        return {
            "seed": llama_cpp_seed(settings.seed),
            "samplers": OUR_ORDER,
            "dry_multiplier": settings.dry,
            "dry_base": settings.dry_base,
            "dry_allowed_length": settings.dry_allowed_length,
            "dry_penalty_last_n": settings.dry_window or self._context or -1,  # later versions refuse -1, its "all"
            "dry_sequence_breakers": settings.dry_breaker or [""],  # it refuses an empty list, and skips an empty text
            "xtc_probability": settings.xtc,
            "xtc_threshold": settings.xtc_threshold,
            "repeat_penalty": 1.0,
            "repeat_last_n": PENALTY_WINDOW,
            "dynatemp_range": 0,
            "mirostat": 0,
            "post_sampling_probs": False,
            "timings_per_token": True,  # tells when it has joined the tokens of one character
        }

    def _reply(self, path: str, body: Json, settings: Settings) -> Iterator[Json]:
        amounts = biases(settings.bias).items()
        pairs = [[self._token(piece), False if amount == BANNED else amount] for piece, amount in amounts]
        yield from self._events(path, body | ({"logit_bias": pairs} if pairs else {}))

    def _token(self, piece: bytes) -> int:
        """Given a text to bias, the server would bias each token of it."""
        text = piece.decode(errors="replace")
        for content in (text, text.removeprefix(" ")):  # SentencePiece adds a space of its own
            body = {"model": self.model, "content": content, "with_pieces": True}
            for token in self.client.post("tokenize", body)["tokens"]:
                if token["piece"] == text and text.encode() == piece:
                    return int(token["id"])
        raise PlayError(f"The bias on {Bias(piece, 0).token!r} names no token that {self.label} can find; change it")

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
