"""CFG's other prompt, which is in sight while CFG is on."""

from textual.widgets import TextArea

from gpt2_play.app.ui.messages import SettingChosen
from gpt2_play.engine.protocol.settings import SPECS, Settings

from .editors import SessionEditor
from .lines import set_titles


class NegativeEditor(SessionEditor):
    def __init__(self) -> None:
        super().__init__("None: CFG pushes away from no prompt.")
        self.display = False

    def show(self, settings: Settings) -> None:
        self.display = settings.is_guided
        if not self.display and self.screen.focused is self:
            self.screen.focus_previous()
        self.follow(settings.negative)
        set_titles(self, SPECS["negative"].label)

    def on_text_area_changed(self, message: TextArea.Changed) -> None:
        self.post_message(SettingChosen("negative", message.text_area.text))
