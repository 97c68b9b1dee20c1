"""A chat's earlier turns as ids, and what is left of them once the chat has outgrown the context.

The oldest exchanges go whole, and the rest is put through the template again, since some templates keep the system
prompt inside the first message.
"""

import functools
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

from gpt2_play.engine.prefixes import common_length
from gpt2_play.engine.tokenizing.base import Tokenizer

from .chat import Message, encode_chat
from .kv_cache import Ids


def _opening(tokenizer: Tokenizer, messages: Sequence[Message], thinks: bool) -> Ids:
    has_start = tokenizer.adds_start and not tokenizer.chat_template  # a template adds its own
    return (*[tokenizer.start] * has_start, *encode_chat(tokenizer, messages, thinks))


@dataclass(frozen=True)
class History:
    tokenizer: Tokenizer
    opening: Ids  # up to where the reply begins
    messages: Sequence[Message] = field(compare=False)
    thinks: bool = field(compare=False)
    dropped_turns: int = 0

    @classmethod
    def of(cls, tokenizer: Tokenizer, messages: Sequence[Message], thinks: bool, dropped_turns: int = 0) -> "History":
        return cls(tokenizer, _opening(tokenizer, messages, thinks), messages, thinks, dropped_turns)

    def shorter_by(self, tokens: int) -> "History":
        """Without the fewest exchanges that hold so many tokens. The last one always stays."""
        return _shorter_by(self, tokens) if tokens else self

    @functools.cached_property
    def head(self) -> int:
        """The tokens before the first message's own words, among which is the system prompt."""
        system = [message for message in self.messages if message[0] == "system"]
        return common_length(self.opening, _opening(self.tokenizer, [*system, ("user", "\x00")], self.thinks))


@functools.lru_cache(maxsize=8)  # each token of a reply asks again
def _shorter_by(history: History, tokens: int) -> History:
    messages = history.messages
    starts = [place for place, (role, _) in enumerate(messages) if role == "user" and place] or [0]

    @functools.cache
    def beginning_at(start: int) -> History:
        kept = [message for place, message in enumerate(messages) if place >= start or message[0] == "system"]
        return History.of(history.tokenizer, kept, history.thinks, len(messages) - len(kept))

    def saving(start: int) -> int:
        return len(history.opening) - len(beginning_at(start).opening)

    return beginning_at(starts[bisect_left(starts, tokens, hi=len(starts) - 1, key=saving)])
