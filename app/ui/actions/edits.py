"""Commands that edit the model."""

from gpt2_play.app.state.live import edits
from gpt2_play.app.ui.dialogs.settings import EditsDialog
from gpt2_play.app.ui.host import Host


def change(host: Host) -> None:
    playground = host.playground
    host.open(EditsDialog(playground.active.setup.settings, lambda chosen: edits.replace_all(playground, chosen.edits)))


def clear(host: Host) -> None:
    """With nothing to clear it undoes the last clearing, so one key flips between the model and the edited one."""
    key = host.keymap.label("clear_edits")
    if edits.clear(host.playground):
        host.say(f"Cleared the edits; {key} again brings them back")
    else:
        edits.bring_back(host.playground)
        host.say(f"The edits are back; {key} clears them")
