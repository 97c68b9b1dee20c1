"""What a local model and a model on a server have in common."""

from typing import Protocol

from gpt2_play.engine.protocol.events import Answer, Generation
from gpt2_play.engine.protocol.models import ModelInfo
from gpt2_play.engine.protocol.requests import Query, Row
from gpt2_play.engine.protocol.steps import Controls, Steps


class Runner(Protocol):
    info: ModelInfo

    def generate(self, rows: dict[int, Row], controls: Controls, asked_at: float) -> Steps[Generation]: ...

    def answer(self, query: Query[Answer]) -> Steps[Answer]: ...

    def is_stale(self) -> bool:
        """Whether loading the model again could give another one."""

    def forget(self) -> None:
        """Drop all that is cached of any text."""

    def close(self) -> None: ...
