"""A dialog's list of choices."""

from textual.widgets import OptionList


class Choices(OptionList):
    """Textual's page keys fail on a list that has no room, as in a very small terminal."""

    def __init__(self) -> None:
        super().__init__(markup=False, compact=True)

    def action_page_up(self) -> None:
        if self.scrollable_content_region:
            super().action_page_up()  # type: ignore[no-untyped-call]

    def action_page_down(self) -> None:
        if self.scrollable_content_region:
            super().action_page_down()  # type: ignore[no-untyped-call]
