"""What a person is told of an error."""

import os

from gpt2_play.engine.errors import DEBUG_VARIABLE, PlayError, describe


def is_bug(error: Exception) -> bool:
    """Whether no person and no file can have caused it."""
    return not isinstance(error, PlayError | OSError)


def explain(error: Exception) -> str:
    """A bug must not end the app, unless someone is looking for it."""
    if not is_bug(error):
        return describe(error)
    if os.environ.get(DEBUG_VARIABLE):
        raise error
    return f"That failed through a bug in gpt2-play, and your text is safe. {describe(error)}"
