"""Downloading, against a stand-in for the hub."""

import io
import os
import shutil
import struct
import subprocess
import sys
import threading
import time
import zlib

import pytest
import support
from hub_stand_in import point_at, served
from huggingface_hub import constants
from llama_server import free_port

from gpt2_play.app.cli.main import run
from gpt2_play.engine.checkpoints.hub import downloaded, lasting_name, locate
from gpt2_play.engine.checkpoints.inventory import look_up, on_disk
from gpt2_play.engine.compression.archive import HEADER
from gpt2_play.engine.errors import Cancelled, NotDownloaded, PlayError, quiet
from gpt2_play.engine.protocol.catalogue import KNOWN_MODELS, PINS

GPT2 = KNOWN_MODELS["gpt2"].repository
TEXT = b"a" * 300


@pytest.fixture
def hub(tiny, tmp_path, monkeypatch):
    """It has us/tiny."""
    with served(tmp_path, monkeypatch) as stand_in:
        stand_in.first = stand_in.commit("us/tiny", tiny)
        yield stand_in


@pytest.fixture(scope="module")
def sharded(tmp_path_factory):
    return support.save(support.random_gpt2(n_layer=3), tmp_path_factory.mktemp("sharded"), max_shard_size="100KB")


def weights(folder):
    return {each.name: each.read_bytes() for each in folder.glob("*.safetensors")}


def test_an_interrupted_download_is_told_then_finished_and_then_needs_no_network(cli, hub, monkeypatch):
    def generate():
        return cli("generate", "a", "-m", "us/tiny", "-n", 3, "-s", 0)

    monkeypatch.setattr("huggingface_hub.file_download.time", type("Impatient", (), {"sleep": float}))
    hub.weights = "cut"
    generate().assert_refused("Cannot download us/tiny", "try again")
    hub.weights = "whole"
    first, requests = generate(), hub.requests
    assert first.status == 0 and generate().out == first.out and hub.requests == requests


def test_a_missing_model_or_revision_and_no_network(cli, hub, monkeypatch):
    cli("info", "us/gpt2-medum").assert_refused("gpt2-medum", "did you mean gpt2-medium")
    cli("info", "us/tiny@nope").assert_refused("no branch, tag or commit 'nope'")
    cli("info", "us/tiny@a/../../b").assert_refused("not the name of a model")
    point_at(f"http://127.0.0.1:{free_port()}", monkeypatch)
    cli("info", "gpt2").assert_refused("Cannot download gpt2", "network")


def test_the_files_that_shape_a_prompt_come_too(hub, tiny):
    hub.commit("us/tiny", tiny, special_tokens_map={}, chat_template={"chat_template": ""})
    assert {"special_tokens_map.json", "chat_template.json"} < {
        each.name for each in locate("us/tiny", quiet).iterdir()
    }


def test_a_model_with_no_tokenizer_is_whole_too(hub):
    del hub.commits["us/tiny", hub.first]["vocab.json"]
    assert locate("us/tiny", quiet) == downloaded("us/tiny")


def test_a_revision_is_a_branch_or_a_commit(hub, tiny, sharded):
    hub.commit("us/tiny", sharded, "steps/2")
    for name, folder in (("us/tiny@steps/2", sharded), (f"us/tiny@{hub.first}", tiny), ("us/tiny", tiny)):
        assert weights(locate(name, quiet)) == weights(folder) == weights(downloaded(name))


def test_a_short_name_keeps_its_commit_when_the_hub_moves_on(hub, tiny, sharded):
    assert PINS.keys() == KNOWN_MODELS.keys()
    hub.commit(GPT2, tiny, commit=PINS["gpt2"])
    newer = hub.commit(GPT2, sharded)
    assert weights(locate("GPT2", quiet)) == weights(tiny) and lasting_name("gpt2") == "gpt2"
    assert weights(locate("gpt2@main", quiet)) == weights(sharded)
    # A cache that was filled with no pin is used as it is, and its archives say which commit that was.
    shutil.rmtree(downloaded("gpt2"))
    requests = hub.requests
    assert locate("gpt2", quiet).name == newer and lasting_name("gpt2") == f"gpt2@{newer}" and hub.requests == requests


def renamed(archive, name):
    start = HEADER.size + archive[HEADER.size - 1]
    content = archive[: HEADER.size - 1] + bytes([len(name)]) + name.encode() + archive[start:-4]
    return content + struct.pack("<I", zlib.crc32(content))


def test_an_archive_opens_on_a_new_machine_after_the_hub_has_moved_but_only_when_asked(cli, hub, sharded):
    archive, name = cli("compress", "-m", "us/tiny", stdin=TEXT).out, f"us/tiny@{hub.first}"
    assert cli("decompress", stdin=archive).out == TEXT == cli("decompress", stdin=renamed(archive, "us/tiny")).out
    shutil.rmtree(hub.cache)
    hub.commit("us/tiny", sharded)
    requests = hub.requests
    for flags in ([], ["--tokenizer", sharded], ["-m", ""]):
        cli("decompress", *flags, stdin=archive).assert_refused(f"add -m {name}")
    assert hub.requests == requests and cli("decompress", "-m", name, stdin=archive).out == TEXT


def test_a_terminal_is_asked(cli, hub, tmp_path, monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    def decompress(answer):
        monkeypatch.setattr(sys, "stdin", Terminal(answer))
        monkeypatch.setattr(sys, "stderr", screen := Terminal())
        status = run(["decompress", "a.g2p"])
        assert "us/tiny@" in screen.getvalue() and "[y/N]" in screen.getvalue()
        return status

    (tmp_path / "a.g2p").write_bytes(cli("compress", "-m", "us/tiny", stdin=TEXT).out)
    shutil.rmtree(hub.cache)
    requests = hub.requests
    assert [decompress(answer) for answer in ("", "\n", "no\n")] == [1, 1, 1] and hub.requests == requests
    assert decompress("Y\n") == 0 and (tmp_path / "a").read_bytes() == TEXT


def test_an_archive_cannot_name_a_path(cli, hub, tiny, tmp_path):
    archive = cli("compress", "-m", "us/tiny", stdin=TEXT).out
    shutil.copytree(tiny, tmp_path / "some" / "folder")
    for name in (str(tiny), "./some/folder", "some/../some/folder", "~", "server:big", "", "a; b"):
        cli("decompress", stdin=renamed(archive, name)).assert_refused("no hub model")
    cli("decompress", stdin=renamed(archive, "some/folder")).assert_refused("not on this disk")
    with pytest.raises(NotDownloaded):
        locate("some/folder", quiet, may_download=False)


@pytest.fixture(params=["http", "xet"])
def transport(request, hub, monkeypatch):
    if request.param == "xet":
        pytest.importorskip("hf_xet")
    hub.has_xet = request.param == "xet"
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", not hub.has_xet)


def test_one_steady_bar_for_all_the_shards(hub, sharded, transport):
    hub.commit("us/tiny", sharded)
    reports = []
    assert weights(locate("us/tiny", lambda *report: reports.append(report))) == weights(sharded)
    activities, shares = zip(*(report for report in reports if report[1] is not None), strict=True)
    assert len(set(activities)) == 1 and list(shares) == sorted(shares) and 0.5 < shares[-1] <= 1
    assert ("xet" in hub.fetched) == hub.has_xet


def test_a_download_stops_at_once_and_can_be_begun_again(hub, tiny, transport):
    def cancel_once_it_flows(activity, done):
        if {"xet", "model.safetensors"} & set(hub.fetched):
            cancelled_at.append(time.monotonic())
            raise Cancelled

    hub.weights, cancelled_at = "slow", []
    with pytest.raises(Cancelled):
        locate("us/tiny", cancel_once_it_flows)
    assert time.monotonic() - cancelled_at[0] < 3 and downloaded("us/tiny") is None
    if hub.has_xet:
        support.until(lambda: "download" not in [thread.name for thread in threading.enumerate()], 5)
    hub.weights = "whole"
    assert weights(locate("us/tiny", quiet)) == weights(tiny)


def test_a_download_needs_no_real_stderr_where_processes_are_spawned(hub):
    """Textual's stderr has the file number -1."""
    program = """
import io, multiprocessing, sys
from gpt2_play.engine import errors
from gpt2_play.engine.checkpoints import hub
multiprocessing.set_start_method("spawn")
sys.stderr = type("Captured", (io.StringIO,), {"fileno": lambda self: -1})()
print(hub.locate("us/tiny", errors.quiet).name)
"""
    environment = os.environ | {"HF_ENDPOINT": hub.url, "HF_HUB_CACHE": str(hub.cache)}
    assert subprocess.check_output([sys.executable, "-c", program], env=environment, text=True).strip() == hub.first


def test_a_look_up_tells_the_cost_and_fetches_no_weights(hub, tiny, tmp_path):
    cost, size = look_up("us/tiny"), sum(each.stat().st_size for each in tiny.iterdir())
    assert hub.fetched == ["config.json"] and cost.download == size - (tiny / "config.json").stat().st_size
    assert cost.parameters == pytest.approx(support.random_gpt2().num_parameters(), rel=0.15) and on_disk() == []
    locate("us/tiny", quiet)
    requests = hub.requests
    assert look_up("us/tiny") == (0, cost.parameters) and on_disk() == [("us/tiny", size, cost.parameters)]
    assert hub.requests == requests
    hub.commit("us/untied", support.save(untied := support.random_llama(), tmp_path / "untied"))
    assert look_up("us/untied").parameters == pytest.approx(untied.num_parameters(), rel=0.01)
    hub.commit("us/bert", tiny, config={"model_type": "bert"})
    for name, cause in (("us/bert", "model_type is bert"), ("us/none", "HF_TOKEN"), ("a b", "not the name")):
        with pytest.raises(PlayError, match=cause):
            look_up(name)


def test_each_snapshot_on_disk_is_listed_once_by_its_plainest_name(hub, tiny, sharded):
    hub.commit(GPT2, tiny, commit=PINS["gpt2"])
    hub.commit("us/tiny", sharded, "steps/2")
    loose = hub.commit("us/tiny", sharded, "gone")
    names = ["gpt2", "us/tiny", "us/tiny@steps/2", f"us/tiny@{loose}"]
    for name in (GPT2, *names):
        locate(name, quiet)
    assert [stored.name for stored in on_disk()] == names
    (downloaded("us/tiny") / "config.json").write_text('{"model_type": "bert"}')
    assert "us/tiny" not in [stored.name for stored in on_disk()]
