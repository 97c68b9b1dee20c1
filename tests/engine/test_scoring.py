import struct

import numpy as np
import pytest
import support
import variations
from support import PROSE
from tokenizers import AddedToken

from gpt2_play.engine.analysis import scoring
from gpt2_play.engine.tokenizing import files


@pytest.fixture(scope="module")
def uniform(tmp_path_factory):
    model = support.random_gpt2()
    model.state_dict()["transformer.wte.weight"].zero_()
    return support.save(model, tmp_path_factory.mktemp("uniform"))


@pytest.mark.parametrize("bos", [[], ["--bos"]])
@pytest.mark.parametrize("stride", [1, 4, 7])
@pytest.mark.parametrize("length", [7, 8, 9, 17])
def test_each_token_is_scored_once(cli, uniform, length, stride, bos):
    text = "abcdefghijklmnopq"[:length]
    score = cli(
        "score", "-", "-m", uniform, "--window", 8, "--stride", stride, *bos, "--tokens", "--json", stdin=text.encode()
    ).json
    assert "".join(token["text"] for token in score["tokens"]) == text[not bos :]
    assert score["scored_tokens"] == len(score["tokens"])
    assert (score["perplexity"], score["bits_per_byte"]) == pytest.approx((257, np.log2(257)))


@pytest.mark.parametrize(("name", "bos"), [("smollm2", False), ("gpt2", False), ("gpt2", True)])
def test_perplexity_is_that_of_transformers_on_the_same_windows(cli, name, bos):
    model, tokenizer = support.oracle(name)
    ids, start, losses, done = tokenizer(PROSE).input_ids, [tokenizer.bos_token_id] * bos, [], int(not bos)
    for begin in range(0, len(ids), 100):
        window = (start + ids[begin:])[:160]
        logprobs = support.log_softmax(support.oracle_logits(model, window))
        losses += [-logprobs[at - 1, window[at]] for at in range(done - begin + bos, len(window))]
        done = max(done, begin + len(window) - bos)
    score = cli(
        "score", "-", "-m", name, "--window", 160, "--stride", 100, *["--bos"] * bos, "--json", stdin=PROSE.encode()
    ).json
    assert score["scored_tokens"] == len(losses) == len(ids) - (not bos)
    assert score["perplexity"] == pytest.approx(np.exp(np.mean(losses)), rel=1e-3)


@pytest.mark.parametrize("name", ["gpt2", "smollm2"])
def test_reading_in_parts_changes_no_token(name, tmp_path, monkeypatch):
    tokenizer, text = support.engine(name).model.tokenizer, PROSE + "<|endoftext|>"
    (path := tmp_path / "text").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    monkeypatch.setattr(scoring, "READ_AT_ONCE", 7)
    assert [token for token, _ in scoring._file_ids(path, tokenizer)] == tokenizer.encode(text)


def test_no_cut_falls_inside_a_token_that_spans_a_space(tmp_path, monkeypatch):
    built = variations.byte_level(add_prefix_space=True)
    built.add_tokens(["New York", AddedToken("City", rstrip=True)])
    built.save(str(tmp_path / "tokenizer.json"))
    (path := tmp_path / "text").write_text(text := "the New York City is " * 100)
    monkeypatch.setattr(scoring, "READ_AT_ONCE", 7)
    stretches = [ids for ids, _ in scoring._text_ids(path, files.read(tmp_path))]
    assert len(stretches) > 5 and [token for ids in stretches for token in ids] == built.encode(text).ids


def test_token_files_score_like_their_text(cli, tiny, tmp_path):
    ids = np.array(files.read(tiny).encode(PROSE[:300]), "<u2")
    (tmp_path / "text").write_text(PROSE[:300])
    (tmp_path / "nano.bin").write_bytes(ids.tobytes())
    (tmp_path / "llmc.bin").write_bytes(
        content := struct.pack("<3i", 20240520, 1, len(ids)).ljust(1024, b"\0") + ids.tobytes()
    )
    assert len({cli("score", name, "-m", tiny).out for name in ("text", "nano.bin", "llmc.bin")}) == 1
    (tmp_path / "llmc.bin").write_bytes(content[:-2])
    cli("score", "llmc.bin", "-m", tiny).assert_refused("cut off")


@pytest.mark.parametrize(
    ("content", "flags", "cause"),
    [
        (b"", [], "too short"),
        (b"a", [], "too short"),
        (b"ab\xff", [], "UTF-8"),
        (b"ab", ["--window", 97], "96"),
        (b"ab", ["--stride", 96], "stride"),
    ],
)
def test_what_cannot_be_scored(cli, tiny, content, flags, cause):
    cli("score", "-", "-m", tiny, "--json", *flags, stdin=content).assert_refused(cause)
