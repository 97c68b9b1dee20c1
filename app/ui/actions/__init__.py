"""What each command does. A function has the name of its command in `keys.py`."""

from gpt2_play.app.ui.keys import COMMANDS

from . import keeping, setup, sharing, tabs, text

ACTIONS = {
    name: action
    for module in (keeping, setup, sharing, tabs, text)
    for name, action in vars(module).items()
    if name in COMMANDS
}
