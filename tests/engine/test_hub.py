"""Downloading, against a stand-in for the hub."""

import hashlib
import json
import os

import pytest
import support
from llama_server import free_port
from stand_in import serving


@pytest.fixture
def hub(tiny):
    state = {"is_cut": False, "requests": 0}

    def respond(request):
        state["requests"] += 1
        file = tiny / request.path.rpartition("/")[2]
        if "/us/tiny" not in request.path:
            request.begin(404, X_Error_Code="RepoNotFound")
        elif "/api/" in request.path:
            request.begin()
            files = [{"rfilename": each.name} for each in tiny.iterdir()]
            request.wfile.write(json.dumps({"id": "us/tiny", "siblings": files}).encode())
        else:
            content = file.read_bytes()
            request.begin(X_Repo_Commit="a" * 40, ETag=hashlib.sha1(content).hexdigest(), Content_Length=len(content))
            if request.command == "GET":
                request.wfile.write(content[: 0 if state["is_cut"] and file.suffix == ".safetensors" else None])

    with serving(respond) as url:
        yield url, state


def generate(model, url, folder):
    environment = os.environ | {"HF_ENDPOINT": url, "HF_HOME": str(folder), "HF_HUB_DISABLE_XET": "1"}
    return support.command("generate", "a", "-m", model, "-n", 3, "-s", 0, env=environment)


def test_an_interrupted_download_is_told_then_finished_and_then_needs_no_network(hub, tmp_path):
    url, state = hub
    state["is_cut"] = True
    generate("us/tiny", url, tmp_path).assert_refused("Cannot download us/tiny", "try again")
    state["is_cut"] = False
    first, requests = generate("us/tiny", url, tmp_path), state["requests"]
    assert first.status == 0 and generate("us/tiny", url, tmp_path).out == first.out and state["requests"] == requests


def test_a_missing_model_and_no_network(hub, tmp_path):
    generate("gpt2-medum", hub[0], tmp_path).assert_refused("gpt2-medum", "did you mean gpt2-medium")
    generate("gpt2", f"http://127.0.0.1:{free_port()}", tmp_path).assert_refused("Cannot download gpt2", "network")
