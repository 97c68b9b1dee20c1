"""The tabs, in the order of the top bar. A view draws the state that it is shown, and changes none of it."""

from .chat import ChatView
from .compare import CompareView
from .inside import InsideView
from .play import PlayView
from .score import ScoreView
from .view import View

VIEWS: dict[str, type[View]] = {
    "play": PlayView,
    "compare": CompareView,
    "chat": ChatView,
    "score": ScoreView,
    "inside": InsideView,
}
