"""Ollama, through its own API. Its copy of OpenAI's puts every prompt in a template, and drops odds and samplers.

A chat is laid out by Ollama and then sent back as a raw prompt. Its own chat would take the marks of thinking out of a
reply, with their odds, and could not go on from the middle of one.
"""

import re
from collections.abc import Iterator
from functools import cached_property

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.generation.chat import TRANSCRIPT_STOPS, transcript
from gpt2_play.engine.protocol.prompts import Prompt, thinks
from gpt2_play.engine.protocol.settings import PENALTY_WINDOW, SPECS, Settings

from . import ollama_replies, replies, specials
from .client import Client, Reported
from .replies import ASKED_ALTERNATIVES, Chunk
from .server import PENALTIES, SAMPLERS, Facts, Json, Server, chat_messages, llama_cpp_seed, text_or_ids

FIRST_WITH_ODDS = (0, 12, 11)
STALL_SECONDS = 1800  # a request is silent while it waits its turn, and by default they go one at a time
REPEATS_ALLOWED = 30  # of one token in a row, after which Ollama drops the reply
WHOLE_TEXT = {"truncate": False, "shift": False}  # or it drops the start of a long text without a word
SPECIAL_TYPES = (2, 3)  # GGUF's unknown and control tokens
PLAIN_WEIGHTS = ("unknown", "F32", "F16", "BF16")
ORDER_NOTE = "For some models, Ollama applies temperature after top-p and min-p, not before"


class Ollama(Server):
    label = "Ollama"
    honoured = (*SAMPLERS, "max_tokens", "no_thinking")
    # It sends no odds with end-of-text or with a part of a character, so other tokens are drawn.
    inspections = (
        *Server.inspections,
        *(Settings(temperature=100, top_k=1000, top_p=1, seed=seed, max_tokens=1) for seed in range(3)),
    )

    def __init__(self, client: Client) -> None:
        client.stall_seconds = STALL_SECONDS
        client.if_too_long = "shorten the text, or start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
        version = str(client.get("api/version")["version"])
        if (0, 0, 0) < tuple(map(int, re.findall(r"\d+", version)[:3])) < FIRST_WITH_ODDS:  # 0.0.0 is from source
            needed = ".".join(map(str, FIRST_WITH_ODDS))
            raise client.failure(f"is Ollama {version}, which gives no odds; update it to {needed} or later")
        listed = {str(entry["name"]): entry for entry in client.get("api/tags")["models"] or ()}
        self._in_the_cloud = [name for name, entry in listed.items() if entry.get("remote_host")]
        super().__init__(client, {name: entry for name, entry in listed.items() if name not in self._in_the_cloud})
        self._shown: Json = {}
        self._has_template = True

    def choose(self, name: str) -> None:
        """With no name, it is the newest model that writes text."""
        tagged = name if not name or ":" in name else f"{name}:latest"
        if tagged in self._in_the_cloud:
            raise PlayError(f"Ollama would send your text to another machine to run {tagged}; choose a local model")
        if not self.served:
            raise self.client.failure("has no local models; get one with `ollama pull`")
        for candidate in [tagged] if name else self.served:
            super().choose(candidate)
            self._shown = self.client.post("api/show", {"model": self.model})
            if "completion" in self._shown["capabilities"]:
                return
        raise PlayError(f"{self.model} does not write text; choose another of Ollama's models")

    def load(self) -> Facts:
        # Laying out a chat loads the model. Ollama's default template gives the message back as it is.
        self._has_template = self._render([{"role": "user", "content": "?"}]) != "?"
        running = {entry["name"]: entry for entry in self.client.get("api/ps")["models"]}
        notes = [ORDER_NOTE]
        if self._shown.get("system") or self._shown.get("messages"):
            notes.append(f"A chat with {self.model} begins with the system prompt or messages in its Modelfile")
        quantisation = str(self._shown["details"].get("quantization_level") or "")
        return Facts(
            context=replies.count(running.get(self.model, {}).get("context_length")) or None,
            parameters=replies.count(self._shown.get("model_info", {}).get("general.parameter_count"), limit=2**63),
            notes=tuple(notes),
            has_chat_template=self._has_template,
            variant="" if quantisation in PLAIN_WEIGHTS else quantisation,
        )

    # Chats

    def _render(self, turns: list[dict[str, str]], may_think: bool = True) -> str:
        body = {"model": self.model, "messages": turns, "stream": False, "options": {"num_predict": 1}}
        if not may_think:
            body["think"] = False
        answer = self.client.post("api/chat", body | WHOLE_TEXT | {"_debug_render_only": True})
        return str(answer["_debug_info"]["rendered_template"])

    @cached_property
    def _specials(self) -> dict[str, bool]:
        """The spelling of each special token, and whether it ends a text. The vocabulary is megabytes long."""
        facts = self.client.post("api/show", {"model": self.model, "verbose": True}).get("model_info", {})
        tokens, types = (facts.get(f"tokenizer.ggml.{key}") or () for key in ("tokens", "token_type"))
        ends = {facts.get("tokenizer.ggml.eos_token_id"), *(facts.get("tokenizer.ggml.eos_token_ids") or ())}
        return {
            spelling: token in ends
            for token, (spelling, kind) in enumerate(zip(tokens, types, strict=False))
            if spelling and (kind in SPECIAL_TYPES or token in ends)
        }

    def _check(self, role: str, message: str) -> None:
        spellings = [each for each in self._specials if each in message]
        if not self._specials:
            spellings = specials.usual_specials(message)
        if role == "assistant" and "thinking" in self._shown["capabilities"]:  # some mark thoughts with special tokens
            spellings = [each for each in spellings if self._specials.get(each)]
        specials.refuse_any(spellings)

    def _reply(self, turns: list[dict[str, str]], may_think: bool, options: Json) -> Iterator[Chunk]:
        for turn in turns:
            self._check(turn["role"], turn["content"])
        *earlier, reply = turns
        if self._has_template:
            opening = self._render(earlier, may_think)  # a Modelfile's stop strings apply, as they end its turns
        else:
            opening = transcript([turn["role"] for turn in earlier], [turn["content"] for turn in earlier])
            options = options | {"stop": TRANSCRIPT_STOPS}
        yield from self._continue(opening + reply["content"], options)

    # Generating

    def complete(self, prompt: Prompt, settings: Settings) -> Iterator[Chunk]:
        options = self.samplers(settings) | {
            "seed": llama_cpp_seed(settings.seed),
            "num_predict": settings.max_tokens,
            "repeat_penalty": 1.0,
            "repeat_last_n": PENALTY_WINDOW,
        }
        if "typical_p" in self._shown.get("parameters", ""):  # versions that have dropped it refuse it
            options["typical_p"] = 1.0
        if turns := chat_messages(prompt):
            return self._reply(turns, thinks(prompt), options)
        text = text_or_ids(prompt)
        if not isinstance(text, str):
            raise PlayError("Ollama takes a prompt as text, not as ids")
        return self._continue(text, options | {"stop": []})

    def _lines(self, text: str, options: Json) -> Iterator[Json]:
        # With `think` on, which is the default, it takes thoughts out of a raw reply too. The prompt is not changed.
        body = {"model": self.model, "prompt": text, "raw": True, "think": False, "options": options}
        odds = {"logprobs": True, "top_logprobs": ASKED_ALTERNATIVES}
        try:
            yield from self.client.lines("api/generate", body | odds | WHOLE_TEXT)
        except Reported as error:
            if "token repeat limit" not in str(error):  # where older versions only stop
                raise

    @cached_property
    def _applies_penalties(self) -> bool:
        """One of Ollama's two engines ignores them, and it does not say which runs a model.

        Where they work, a huge reward for repeating makes the model say its first token again.
        """
        options = {"temperature": 0, "num_predict": 3, "stop": [], "presence_penalty": -1000, "repeat_last_n": 8}
        said = [line["response"] for line in self._lines("a b c d e f g", options) if line["response"]]
        return len(said) == 3 and len(set(said)) == 1

    def _continue(self, text: str, options: Json) -> Iterator[Chunk]:
        """A reply that is dropped for repeating itself is asked for again, from the text so far."""
        for name in PENALTIES:
            if options[name] and not self._applies_penalties:
                raise PlayError(f"Ollama ignores {SPECS[name].label.lower()} for {self.model}; turn that setting off")
        made = 0
        while made < options["num_predict"]:
            earlier, said = made, []
            for line in self._lines(text, options | {"num_predict": options["num_predict"] - made}):
                chunk = ollama_replies.parse(line, earlier)
                yield chunk
                if chunk.ending:
                    return
                made += len(chunk.tokens)
                said.append(line["response"])
            if len(said) < REPEATS_ALLOWED or len({each.strip() for each in said[-REPEATS_ALLOWED:]}) > 1:
                return
            text += "".join(said)
