"""A real llama-server with GPT-2 on loopback, for the tests and the benchmark of the client."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
from gguf_file import gguf_file


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for(url: str) -> None:
    for _ in range(600):
        with suppress(httpx.TransportError):
            if httpx.get(url, trust_env=False).is_success:
                return
        time.sleep(0.1)
    raise TimeoutError(f"{url} did not come up")


@contextmanager
def llama_server(*flags: str):
    port = free_port()
    command = ["llama-server", "-m", gguf_file("gpt2", "F16"), "--host", "127.0.0.1", "--port", str(port), *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(f"http://127.0.0.1:{port}/health")
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()
