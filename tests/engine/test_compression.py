import functools
import os
import random
import struct
import zlib

import pytest
import support
from hypothesis import given, settings
from hypothesis import strategies as st
from support import PROSE

from gpt2_play.engine.compression import archive, messages
from gpt2_play.engine.compression.arithmetic_1 import coder
from gpt2_play.engine.errors import PlayError, quiet
from gpt2_play.engine.protocol.models import ModelRef
from gpt2_play.engine.protocol.requests import DecodeMessage, EncodeMessage

archiving = functools.lru_cache(maxsize=2)(support.for_archives)
GOLDEN = support.ROOT / "tests" / "golden"
HEADER = archive.HEADER.size + 4 + len("smollm2")
CASES = {
    "nothing": b"",
    "x": b"x",
    "space x": b" x",
    "emoji": "😀 first".encode(),
    "not text": b"\xff\xfe\0",
    "mixed endings": b"one line\r\ntwo lines\nthree lines\r",
    "crlf": b"one line\r\r\ntwo lines\r\nthree lines\r\n",
    "U+2581": "a ▁ word ▁here".encode(),
    "all bytes": bytes(range(256)),
    "a dropped byte": b"an end \x04 of transmission",
    "a stray byte": b"It was a caf\xe9 by the sea, and <|endoftext|> is text.",
    "random": random.Random(0).randbytes(100_000),
}


def round_trip(engine, content):
    packed = archive.compress(engine, content, quiet)
    engine.model.predictor.forget()
    assert archive.Archive.parse(packed).decompress(engine, quiet) == content
    return packed


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", ["gpt2", "smollm2"])
def test_the_same_bytes_come_back(name, case):
    assert len(round_trip(archiving(name), CASES[case])) <= len(CASES[case]) + HEADER


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from([b"aaaaaaaa", b"\r\n", b"\n", b"\xff", "é".encode()]) | st.binary(max_size=3), max_size=60)
)
def test_any_bytes_come_back_in_any_number_of_parts(tiny, parts):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(coder, "SHORTEST_PART", 20)
        round_trip(archiving(tiny), b"".join(parts))


def test_three_thousand_tokens_and_crlf_cost_nothing(tiny):
    unix, windows = (round_trip(archiving(tiny), line * 500) for line in (b"words\n", b"words\r\n"))
    assert len(unix) == len(windows) < 1000


def golden_text(name):
    """The long one has two parts, and its windows slide."""
    return (PROSE * 12 if name == "distilgpt2" else PROSE[:330].replace("\n", "\r\n")).encode()


@pytest.mark.parametrize("name", ["distilgpt2", "smollm2"])
def test_golden_archives_open(cli, name):
    assert cli("decompress", GOLDEN / f"{name}.g2p", "-o", "-").out == golden_text(name)


def test_two_threads_make_the_golden_archive_and_another_processor_opens_it(cli):
    packed = cli("compress", "--threads", 2, stdin=golden_text("gpt2")).out
    assert packed == (GOLDEN / "gpt2.g2p").read_bytes() and len(packed) < len(zlib.compress(golden_text("gpt2"))) / 2
    generic = os.environ | {"NUMBA_CPU_NAME": "generic"}
    assert support.command("decompress", "--threads", 1, input=packed, env=generic).out == golden_text("gpt2")


def test_the_wrong_model_or_any_damage_fails_and_leaves_nothing(cli, tmp_path):
    whole, path = (GOLDEN / "gpt2.g2p").read_bytes(), tmp_path / "a.g2p"
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for content in [*flipped, *(whole[:length] for length in range(len(whole))), whole + b"\0"]:
        with pytest.raises(PlayError):
            archive.Archive.parse(content)
    resealed = flipped[50][:-4] + struct.pack("<I", zlib.crc32(flipped[50][:-4]))
    for content, flags, cause in (
        (whole[:-1], [], "cut off"),
        (whole, ["-m", "distilgpt2"], "other weights"),
        (resealed, [], "decode"),
    ):
        path.write_bytes(content)
        cli("decompress", path, *flags).assert_refused(cause)
        assert {each.name for each in tmp_path.iterdir()} == {"a.g2p", "home"}


def test_nothing_is_overwritten_unasked(cli, tiny, tmp_path):
    (source := tmp_path / "a").write_bytes(b"a" * 200)
    source.chmod(0o600)
    assert cli("compress", "a", "-m", tiny).status == 0 and (tmp_path / "a.g2p").stat().st_mode & 0o777 == 0o600
    assert str(tiny.parent).encode() not in (tmp_path / "a.g2p").read_bytes()
    cli("compress", "a", "-m", tiny).assert_refused("--force")
    cli("compress", "a", "-o", "a", "--force", "-m", tiny).assert_refused("replace the input")
    cli("decompress", "a.g2p", "-o", "b").assert_refused("--model")
    source.write_bytes(b"changed")
    cli("decompress", "a.g2p", "-m", tiny).assert_refused("--force")
    assert cli("decompress", "a.g2p", "-m", tiny, "--force").status == 0 and source.read_bytes() == b"a" * 200


def coded(engine, request):
    return [event for step in messages.answer(engine, request) for event in step][-1]


@given(st.text(max_size=30))
def test_any_message_comes_back(tiny, text):
    engine = archiving(tiny)
    assert coded(engine, DecodeMessage(ModelRef(), coded(engine, EncodeMessage(ModelRef(), text)).code)).text == text


def test_a_golden_code_and_mistakes_in_it(cli):
    message, code = "Meet me at the station at noon.", "藖絷垥蚬蹇"
    assert cli("compress", "--text", message).out.decode() == code + "\n"
    assert cli("decompress", "--text", f" {code}\n").out.decode() == message
    for wrong in (code[:-1], code[0] + code[2] + code[1] + code[3:], code[:2] + "一" + code[3:]):
        cli("decompress", "--text", wrong).assert_refused("mistyped")
    cli("decompress", "--text", code, "-m", "distilgpt2").assert_refused("another model")
    cli("decompress", "--text", "abc").assert_refused("'a'")


def test_an_archive_spells_an_added_run_of_space_marks_as_it_is_written(tmp_path, cli):
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers

    vocabulary = {"<unk>": 0, "▁": 1, "a": 2} | {f"<0x{byte:02X}>": 3 + byte for byte in range(256)}
    built = Tokenizer(models.BPE(vocabulary, [], unk_token="<unk>", byte_fallback=True))
    built.pre_tokenizer = pre_tokenizers.Metaspace()
    built.decoder = decoders.Sequence([decoders.ByteFallback(), decoders.Metaspace()])
    built.add_tokens(["▁▁"])
    support.random_llama(vocab_size=260, bos_token_id=0, eos_token_id=0).save_pretrained(folder := tmp_path / "model")
    built.save(str(folder / "tokenizer.json"))
    assert support.for_archives(folder).model.tokenizer.pieces[259] == "▁▁".encode()
    text = "a  a ▁▁ a".encode() * 20
    assert cli("decompress", "-m", folder, stdin=cli("compress", "-m", folder, stdin=text).out).out == text
