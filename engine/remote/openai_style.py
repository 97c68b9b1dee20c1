"""A server with OpenAI's API for completions and chats, and with the additions to it that vLLM made common."""

from collections.abc import Iterable, Iterator
from typing import ClassVar

from gpt2_play.engine.protocol.prompts import Prompt, thinks
from gpt2_play.engine.protocol.settings import Settings

from . import replies, specials
from .client import Client, Refusal, TooLong
from .replies import ASKED_ALTERNATIVES, Chunk
from .server import Facts, Json, Server, chat_messages, text_or_ids

COMPLETIONS, CHAT = "v1/completions", "v1/chat/completions"


def _with_length(body: Json, length: int) -> Json:
    return body | {name: length for name in ("max_tokens", "min_tokens") if name in body}


class OpenAIStyle(Server):
    notes: ClassVar[tuple[str, ...]] = (
        "This kind of server is not known here; it may ignore top-k, min-p and the ban on end-of-text",
    )
    continuing: ClassVar[Json] = {"continue_final_message": True, "add_generation_prompt": False}  # a begun reply
    spare_context: ClassVar[int] = 0  # places that it will not fill

    def __init__(self, client: Client, served: dict[str, Json]) -> None:
        super().__init__(client, served)
        self._context: int | None = None
        self._harmless: set[str] = set()  # messages and spellings that need not be asked about again

    def load(self) -> Facts:
        entry = self.served[self.model]
        meta = entry["meta"] if isinstance(entry.get("meta"), dict) else {}
        self._context = replies.count(entry.get("max_model_len")) or replies.count(meta.get("n_ctx")) or None
        return Facts(self._context, replies.count(meta.get("n_params"), limit=2**63), self.notes)

    def forget(self) -> None:
        self._harmless.clear()

    def _own_fields(self, settings: Settings) -> Json:
        """What this kind of server needs in a request, to give the settings our meaning."""
        # Its `ignore_eos` only goes on past end-of-text; a least length bans it.
        return {"repetition_penalty": 1.0} | ({"min_tokens": settings.max_tokens} if settings.ignore_eos else {})

    def _ask_for_specials(self, message: str) -> Iterable[str]:
        """The spellings in a message that the server's tokenizer would read as special tokens."""
        return specials.usual_specials(message)

    def _body(self, settings: Settings) -> Json:
        common = {
            "model": self.model,
            "max_tokens": settings.max_tokens,
            "ignore_eos": settings.ignore_eos,
            "stop": [],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        return self.samplers(settings) | common | self._own_fields(settings)

    def request(self, prompt: Prompt, settings: Settings) -> tuple[str, Json]:
        """The path and body that continue a prompt."""
        body, turns = self._body(settings), chat_messages(prompt)
        if not turns:
            return COMPLETIONS, body | {"prompt": text_or_ids(prompt), "logprobs": ASKED_ALTERNATIVES}
        body |= {"logprobs": True, "top_logprobs": ASKED_ALTERNATIVES}
        if not thinks(prompt):
            body["chat_template_kwargs"] = {"enable_thinking": False}
        if turns[-1]["content"]:
            return CHAT, body | self.continuing | {"messages": turns}
        return CHAT, body | {"messages": turns[:-1]}

    def complete(self, prompt: Prompt, settings: Settings) -> Iterator[Chunk]:
        path, body = self.request(prompt, settings)
        is_begun = any(turn["content"] for turn in chat_messages(prompt)[-1:])
        return replies.with_marked_thoughts(map(replies.parse, self._reply(path, body, settings)), is_begun)

    def _reply(self, path: str, body: Json, settings: Settings) -> Iterator[Json]:
        return self._events(path, body)

    def echo(self, text: str | list[int], bos: bool = True) -> Iterator[Chunk]:
        body = self._body(Settings(seed=0))
        body |= {"prompt": text, "logprobs": ASKED_ALTERNATIVES, "echo": True, "max_tokens": 0}
        if not bos:
            body["add_special_tokens"] = False
        return map(replies.parse, self._events(COMPLETIONS, body))

    def _check(self, message: str) -> None:
        if message not in self._harmless:
            try:
                spellings = list(self._ask_for_specials(message))
            except (Refusal, LookupError, TypeError):  # a gateway may pass on only the paths under /v1
                spellings = specials.usual_specials(message)
            specials.refuse_any(spellings)
            self._harmless.add(message)

    def _events(self, path: str, body: Json) -> Iterator[Json]:
        for message in body.get("messages", ()):
            self._check(message["content"])
        has_begun = False
        try:
            for event in self.client.events(path, body):
                has_begun = True
                yield event
        except TooLong:
            # vLLM and SGLang refuse a length that might not fit, where llama-server writes what does.
            room = None if has_begun or body["max_tokens"] <= 1 else self._room(path, body)
            if room is None:
                raise
            yield from self.client.events(path, _with_length(body, min(room, body["max_tokens"])))

    def _room(self, path: str, body: Json) -> int | None:
        """The tokens that fit after a prompt. Asking for one has the server count it, and cache it for what follows."""
        if self._context is None:
            return None
        for event in self.client.events(path, _with_length(body, 1)):
            if isinstance(usage := event.get("usage"), dict) and (taken := replies.count(usage.get("prompt_tokens"))):
                return max(self._context - taken - self.spare_context, 1)
        return None
