"""Sharing the KV cache, the memory and the cores, and what jobs do with logits that are not numbers."""

import tracemalloc
from itertools import zip_longest

import numpy as np
import pytest
import support

from gpt2_play.engine.backends import machine
from gpt2_play.engine.backends.cpu import backend, packing
from gpt2_play.engine.checkpoints.formats import open_checkpoint
from gpt2_play.engine.errors import PlayError, quiet
from gpt2_play.engine.protocol.models import Options
from gpt2_play.engine.protocol.prompts import Text, Tokens
from gpt2_play.engine.protocol.requests import Inspect, Row, ScoreFile, ScoreSpan
from gpt2_play.engine.protocol.settings import Settings
from gpt2_play.engine.protocol.steps import Controls
from gpt2_play.engine.transformer.folding import folding_bytes

GIGABYTE = 10**9


class Counting(support.Scripted):
    """As a large model, whose pages leave room for only two spare ones."""

    page_bytes, tokens, pages = GIGABYTE, 0, 0

    def begin(self, batch):
        self.tokens += len(batch.tokens) * batch.length
        self.pages = max(self.pages, 1 + max(map(max, batch.pages)))
        assert self.tokens < 50_000, "the jobs evict each other"
        return super().begin(batch)


@pytest.fixture
def counted(monkeypatch):
    monkeypatch.setattr(support, "Scripted", Counting)
    return lambda: support.forcing([11, 12, 13])


def job(kind, engine, seed, tmp_path):
    model, ids = engine.info.model, np.random.default_rng(seed).integers(300, 5000, 950).tolist()
    if kind == "generate":
        row = Row(model, (Tokens(tuple(ids)),), Settings(seed=0, max_tokens=30, cfg=1.5, negative="No"))
        return engine.generate({0: row}, Controls(), 0.0)
    if kind == "inspect":
        return engine.answer(Inspect(model, (Tokens(tuple(ids)),), Settings()))
    np.array(ids, "<u2").tofile(path := tmp_path / f"{seed}.bin")
    return engine.answer(ScoreFile(model, path))


@pytest.mark.parametrize(
    "kinds",
    [("generate", "generate"), ("generate", "score"), ("score", "score"), ("inspect", "generate", "score")],
    ids=" and ".join,
)
def test_jobs_that_take_turns_compute_no_more_than_they_do_alone(kinds, counted, tmp_path):
    apart, together = counted(), counted()
    for seed, kind in enumerate(kinds):
        list(job(kind, apart, seed, tmp_path))
    list(zip_longest(*(job(kind, together, seed, tmp_path) for seed, kind in enumerate(kinds))))
    assert together.model.predictor.backend.tokens <= 1.02 * apart.model.predictor.backend.tokens


def test_jobs_that_were_stopped_give_their_pages_back(counted, tmp_path):
    engine, most = counted(), []
    for seed in range(30):
        steps = job("score" if seed % 3 == 0 else "generate", engine, seed, tmp_path)
        for _ in range(2 if seed % 3 < 2 else 8):
            next(steps)
        most.append(engine.model.predictor.backend.pages)
    assert most[-1] == most[9] < 3 * 16  # pages; each text has 15 or 16


def spoil(engine, monkeypatch, token, bad):
    """Every pass that reads this token gives one bad logit."""
    backend = engine.model.predictor.backend
    begin = backend.begin

    def spoilt(batch):
        logits = begin(batch)()
        for row, tokens in enumerate(batch.tokens):
            if token in tokens:
                logits[(row + 1) * batch.wanted - 1, 777] = bad
        return lambda: logits

    monkeypatch.setattr(backend, "begin", spoilt)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_no_job_shows_odds_that_are_not_finite(bad, monkeypatch, tmp_path):
    engine = support.forcing([11])
    model, text = engine.info.model, "A bad word"
    spoil(engine, monkeypatch, engine.model.tokenizer.encode(" bad")[0], bad)
    (tmp_path / "text.txt").write_text(text)
    for work in (
        lambda: support.generate(engine, text),
        lambda: support.generate(engine, "Fine", cfg=2, negative=text),
        lambda: support.answer(engine, Inspect(model, (Text(text),), Settings())),
        lambda: support.answer(engine, ScoreSpan(model, (Text(text),), False)),
        lambda: support.answer(engine, ScoreFile(model, tmp_path / "text.txt")),
    ):
        with pytest.raises(PlayError, match="not a number"):
            work()


def test_one_jobs_bad_logits_do_not_stop_another(monkeypatch):
    engine = support.forcing([11])
    spoil(engine, monkeypatch, 99, np.nan)
    predictor = engine.model.predictor
    predictor.begin_next_pass([(99,)])
    assert predictor.logits([(5,)])[0].argmax() == 11
    with pytest.raises(PlayError, match="not a number"):
        predictor.logits([(99,)])


def test_packing_keeps_within_the_memory_that_it_asks_for(tmp_path):
    model = support.random_gpt2(vocab_size=20_000, n_embd=256, n_head=4, n_layer=1).bfloat16()
    checkpoint = open_checkpoint(support.save(model, tmp_path / "model"))
    resident = 0
    checkpoint.read("final_norm.weight")  # the reader's imports are not the packer's memory
    tracemalloc.start()
    try:
        for name, array in packing.pack_wide(checkpoint, 20_000, quiet, with_head_table=True):
            resident += array.nbytes if name.endswith(".weights") else 0
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 0.7 < peak / folding_bytes(checkpoint.config) <= 1
    assert resident == packing.wide_bytes(checkpoint.config)


def test_a_packed_model_is_not_refused_for_what_only_packing_needs(tmp_path, monkeypatch, empty_cache):
    folder = support.save(support.random_gpt2(n_embd=1024, n_head=4, n_layer=1), tmp_path / "model")
    config = open_checkpoint(folder).config
    monkeypatch.setattr(packing, "folding_bytes", lambda config: GIGABYTE)

    def load(free):
        monkeypatch.setattr(machine, "free_memory", lambda: free)
        return support.load(folder, Options(device="cpu", precision="fast"))

    with pytest.raises(PlayError, match="GB of memory to be packed"):
        load(GIGABYTE - 1)
    enough_to_run = load(GIGABYTE).model.predictor.backend.streamed_bytes + backend.bytes_to_work(config)
    assert enough_to_run < 0.8 * (packing.wide_bytes(config) + backend.bytes_to_work(config))
    load(enough_to_run + 1000)
    with pytest.raises(PlayError, match="GB of memory to run"):
        load(enough_to_run - 1)
    with pytest.raises(PlayError, match="GB of memory to run"):
        support.load(folder, support.TORCH)


def v2_memory(folder, limit):
    stat = "anon 200000000\nactive_file 100000000\ninactive_file 200000000\n"
    return {f"{folder}memory.max": limit, f"{folder}memory.current": 500_000_000, f"{folder}memory.stat": stat}


def v1(quota, limit):
    return {
        "cpu/cpu.cfs_quota_us": quota,
        "cpu/cpu.cfs_period_us": 100_000,
        "memory/memory.limit_in_bytes": limit,
        "memory/memory.usage_in_bytes": 500_000_000,
        "memory/memory.stat": "inactive_file 1\ntotal_active_file 100000000\ntotal_inactive_file 200000000\n",
    }


V1 = "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n1:name=systemd:/docker/abc\n0::/\n"
NESTED = {"job/cpu.max": "300000 100000", "job/step/cpu.max": "max 100000"}
CONTAINERS = {  # what /proc/self/cgroup says, the files, and the threads and gigabytes that follow
    "v2": ("0::/\n", {"cpu.max": "200000 100000"} | v2_memory("", 2 * GIGABYTE), 2, 1.8),
    "v2, no limits": ("0::/\n", {"cpu.max": "max 100000"} | v2_memory("", "max"), 16, 64),
    "v2, half a core": ("0::/\n", {"cpu.max": "50000 100000"}, 1, 64),
    "v2, a parent's": ("0::/job/step\n", NESTED | v2_memory("job/", GIGABYTE) | v2_memory("job/step/", "max"), 3, 0.8),
    "v1": (V1, v1(250_000, 4 * GIGABYTE), 2, 3.8),
    "v1, no limits": (V1, v1(-1, 9223372036854771712), 16, 64),
    "not Linux": (None, {}, 16, 64),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_containers_limits_hold_on_a_large_host(container, tmp_path, monkeypatch):
    memberships, files, threads, gigabytes = CONTAINERS[container]
    memory = machine.psutil.virtual_memory()._replace(available=64 * GIGABYTE)
    monkeypatch.setattr(machine.psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(machine.psutil, "cpu_count", lambda logical: 48)
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda process: range(96), raising=False)
    monkeypatch.setattr(machine, "MEMBERSHIPS", tmp_path / "memberships")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path / "cgroup")
    if memberships:
        machine.MEMBERSHIPS.write_text(memberships)
    for name, content in files.items():
        (machine.CGROUPS / name).parent.mkdir(parents=True, exist_ok=True)
        (machine.CGROUPS / name).write_text(f"{content}".strip() + "\n")
    assert (machine.default_threads(), machine.free_memory() / GIGABYTE) == (threads, gigabytes)
