"""Edits that were cleared or replaced. Their examples were typed, so they are kept among the session's drafts."""

import contextlib
import hashlib
import json

from gpt2_play.engine.errors import PlayError
from gpt2_play.engine.protocol.edits import NO_EDITS, Edits
from gpt2_play.engine.protocol.settings import Settings

from .session import Session

SHELF = "cleared "  # begins the places of these drafts


def shelve(session: Session, edits: Edits, unless: Edits = NO_EDITS) -> None:
    """It replaces an entry with the same examples, so the shelf grows only with what a person has typed."""
    if edits in (NO_EDITS, unless):
        return
    examples = json.dumps([edits.toward, edits.away])
    place = SHELF + hashlib.sha256(examples.encode()).hexdigest()[:12]
    session.drafts.pop(place, None)  # which makes it the latest
    session.drafts[place] = json.dumps(edits._asdict(), ensure_ascii=False)


def shelved(session: Session) -> dict[str, Edits]:
    """By place, the latest first."""
    found = {}
    for place, text in reversed(session.drafts.items()):
        if place.startswith(SHELF):
            with contextlib.suppress(AttributeError, PlayError, RecursionError, ValueError):  # a damaged file
                found[place] = Settings().changed(json.loads(text)).edits
    return found
