"""The range coder against constriction, with which release 0.2.0 made its archives."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpt2_play.engine.compression import messages
from gpt2_play.engine.compression.arithmetic_1.range_coder import Decoder, Distribution, Encoder, Undecodable
from gpt2_play.engine.errors import PlayError

stream = pytest.importorskip("constriction", reason="constriction is not built for this platform").stream
seeds = st.integers(0, 2**32)
sizes = st.sampled_from([2, 3, 257, 50257])


def random_probs(rng, size):
    logits = rng.normal(0, rng.choice([0.1, 3, 30]), size)
    weights = np.exp(logits - logits.max())
    return (weights / weights.sum()).astype(np.float32)


def their_model(probs):
    return stream.model.Categorical(probs, lazy=True, perfect=False)


def their_decoder(content):
    return stream.queue.RangeDecoder(np.frombuffer(content, ">u4").astype(np.uint32))


def assert_coded_alike(symbols, distributions, models):
    ours, theirs = Encoder(), stream.queue.RangeEncoder()
    for symbol, distribution, model in zip(symbols, distributions, models, strict=True):
        ours.encode(symbol, distribution)
        theirs.encode(symbol, model)
    content = ours.finish()
    assert content == theirs.get_compressed().astype(">u4").tobytes()
    decoder = Decoder(content)
    assert [decoder.decode(distribution) for distribution in distributions] == symbols
    return content


@settings(max_examples=300)
@given(seeds, sizes, st.integers(0, 30))
def test_the_bytes_are_constrictions(seed, size, length):
    rng = np.random.default_rng(seed)
    probs = [random_probs(rng, size) for _ in range(3)] * length
    symbols = [int(rng.choice([0, size - 1, each.argmax(), rng.integers(size)])) for each in probs]
    assert_coded_alike(symbols, list(map(Distribution, probs)), list(map(their_model, probs)))


def test_a_carry_runs_through_many_words():
    """What a fraction just above one half decodes to keeps the interval's low end below it, until the very end."""
    probs = np.float32([0.3, 0.3, 0.4])
    decoder = Decoder(b"\x80" + bytes(39) + b"\x01")
    symbols = [decoder.decode(Distribution(probs)) for _ in range(260)]
    for length in range(len(symbols)):
        content = assert_coded_alike(symbols[:length], [Distribution(probs)] * length, [their_model(probs)] * length)
    assert content.startswith(b"\x80" + bytes(39))


def test_a_narrow_interval_ends_in_a_zero():
    probs, rng = np.float32([0.45, 0.55]), np.random.default_rng(0)
    models = [Distribution(probs)] * 32, [their_model(probs)] * 32
    endings = {assert_coded_alike(rng.integers(2, size=32).tolist(), *models)[4:] for _ in range(200)}
    assert {b"", bytes(4)} < endings


@given(seeds, sizes, st.lists(st.sampled_from([b"\xff" * 4, bytes(4)]) | st.binary(min_size=4, max_size=4)))
def test_any_words_decode_or_fail_alike(seed, size, words):
    probs, content = random_probs(np.random.default_rng(seed), size), b"".join(words)
    ours, theirs = Decoder(content), their_decoder(content)
    for _ in range(20):
        try:
            expected = theirs.decode(their_model(probs))
        except AssertionError:
            with pytest.raises(Undecodable):
                ours.decode(Distribution(probs))
            return
        assert ours.decode(Distribution(probs)) == expected


def test_the_length_and_the_check_of_a_code_are_as_they_were():
    lengths, checks = Distribution(messages.LENGTHS), Distribution(messages.CHECKS)
    for length in range(messages.MOST_TOKENS + 1):
        models = [their_model(messages.LENGTHS), stream.model.Uniform(2**messages.BITS)]
        assert_coded_alike([length, min(64 * length, 2**messages.BITS - 1)], [lengths, checks], models)


@pytest.mark.parametrize("weights", [[0, 0], [1, np.nan], [1, np.inf]])
def test_odds_that_are_not_numbers_are_refused(weights):
    with pytest.raises(PlayError, match="not numbers"):
        Distribution(np.float32(weights))
