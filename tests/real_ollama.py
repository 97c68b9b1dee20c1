"""A real Ollama on loopback, in a folder of its own, with models that are made from local files."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest
from gguf_file import gguf_file
from llama_server import free_port, wait_for

CHATML = '''TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
"""'''
THINKING = '''TEMPLATE """{{ range .Messages }}<|im_start|>{{ .Role }}
{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
{{ if .Think }}<think>{{ end }}"""'''
SYSTEM = "You are a lighthouse keeper."
# Each of these would change the text if it were left in force.
HABITS = """
PARAMETER temperature 5
PARAMETER top_k 1
PARAMETER top_p 0.01
PARAMETER min_p 0.99
PARAMETER typical_p 0.01
PARAMETER repeat_penalty 3
PARAMETER presence_penalty 3
PARAMETER num_predict 2
PARAMETER stop " a"
SYSTEM Never sent.
"""


class Ollama:
    def __init__(self, folder):
        self.host = f"127.0.0.1:{free_port()}"
        self.folder = Path(folder)
        # Its own engine then runs a Llama, and llama.cpp's still runs GPT-2.
        engines = {"OLLAMA_NEW_ENGINE": "1"}
        places = {"HOME": folder, "OLLAMA_MODELS": f"{folder}/models", "OLLAMA_HOST": self.host}
        self.environment = {"PATH": os.environ["PATH"], "OLLAMA_NO_CLOUD": "1"} | places | engines

    def create(self, name, weights, lines=""):
        modelfile = self.folder / "Modelfile"
        modelfile.write_text(f"FROM {gguf_file(weights, 'F16')}\nPARAMETER num_thread 1\n{lines}", "utf-8")
        command = ["ollama", "create", name, "-f", modelfile]
        subprocess.run(command, env=self.environment, check=True, capture_output=True)


@contextmanager
def ollama():
    """It has no models at first."""
    if not shutil.which("ollama"):
        pytest.skip("ollama is not on PATH")
    with tempfile.TemporaryDirectory() as folder:
        server = Ollama(folder)
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        with psutil.Popen(["ollama", "serve"], env=server.environment, **quiet) as process:
            try:
                wait_for(f"http://{server.host}")
                yield server
            finally:
                for each in (*process.children(recursive=True), process):  # it has a process for each model
                    with suppress(psutil.NoSuchProcess):
                        each.kill()
