"""Telling which kind of server is at a URL."""

from contextlib import suppress

from .client import Client, Refusal
from .llama_server import LlamaServer
from .ollama import Ollama
from .openai_style import OpenAIStyle
from .server import Json, Server
from .vllm import Sglang, Vllm

BY_OWNER: dict[str, type[OpenAIStyle]] = {"llamacpp": LlamaServer, "vllm": Vllm, "sglang": Sglang}
OLLAMA_OWNER = "library"  # of its own models; others have their publisher's name


def _greets_as_ollama(client: Client) -> bool:
    """Other servers copy its API, but not its front page."""
    with suppress(Refusal):
        return client.text("").startswith("Ollama is running")
    return False


def connect(client: Client, model: str = "") -> Server:
    """A gateway can list the models of several kinds of server, so it goes by the one that is wanted."""
    try:
        served = {str(entry["id"]): entry for entry in client.get("v1/models")["data"] or ()}
    except (LookupError, TypeError):
        raise client.failure("lists no models") from None
    wanted: Json = served.get(model) or next(iter(served.values()), {})
    owner = str(wanted.get("owned_by"))
    if owner in BY_OWNER:
        return BY_OWNER[owner](client, served)
    if owner == OLLAMA_OWNER or _greets_as_ollama(client):
        return Ollama(client)
    return OpenAIStyle(client, served)
