"""Saving, reopening and comparing sessions in memory."""

from gpt2_play.app.state.files.journal import Journal
from gpt2_play.app.state.files.session_format import Snapshot
from gpt2_play.app.state.files.session_reader import decode


def saved(session):
    return b"".join(Journal().whole(Snapshot.of(session)))


def reopened(session):
    decoded = decode(saved(session))
    assert decoded.repairs == []
    return decoded.session


def branches(tree):
    def identity(node):
        content = node.text if node.text is not None else (node.role, node.piece, node.tokens, node.origin)
        return content, node.bookmark, node.made_at

    return [(lead, list(map(identity, run))) for lead, run in tree.outline()]
