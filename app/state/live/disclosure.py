"""Which text the person has sent to the server. The playground asks the server about nothing else by itself."""

from gpt2_play.app.state.document.branch import Branch
from gpt2_play.app.state.document.tree import Node
from gpt2_play.engine.protocol.prompts import NO_NOTES


class Disclosure:
    def __init__(self) -> None:
        self._sent: dict[Node, str | None] = {}  # with the text that it had; a node's ancestors are in here too
        self._sent_notes = {NO_NOTES}

    def covers(self, node: Node) -> bool:
        """Whether all the text up to the end of this node has been sent."""
        return node in self._sent and self._sent[node] == node.text

    def allows(self, branch: Branch, node: Node) -> bool:
        return not branch.setup.model.remote or (self.covers(node) and branch.tree.notes in self._sent_notes)

    def record(self, branch: Branch) -> None:
        """The branch is being sent, or its newest tokens came from the server."""
        self._sent_notes.add(branch.tree.notes)
        for node in branch.head.lineage():
            if self.covers(node):
                break
            self._sent[node] = node.text
