"""A playground that shows a language model thinking, and the same models from Python: begin with `load`."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Inspection", "Model", "PlayError", "Result", "Sample", "Scores", "Stream", "Token", "load"]

if TYPE_CHECKING:
    from .api import Model, load
    from .app.insides.inspection import Inspection
    from .app.results import Result, Sample, Stream, Token
    from .app.tables.scores import Scores
    from .engine.errors import PlayError
else:

    def __getattr__(name: str) -> object:
        """Nothing is imported until it is used, so that the command can set its process up first."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(".api", __name__), name)

    def __dir__() -> list[str]:
        return __all__
