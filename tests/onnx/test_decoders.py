"""A loop that feeds a decoder its own key-value cache, as one does with onnxruntime."""

import numpy as np
import onnxruntime
import pytest
from graphs import assert_matches, dispatches
from support.onnx_decoder import (
    PASTS,
    POSITIONS,
    counting_recordings,
    decoder,
    first_feed,
    greedy,
)

import pyweb_tensor as pw

MODEL = decoder()
PROMPT = [list(range(1, 50)) + [7] * 6]  # The cache outgrows its first 64 positions.


def assert_same_run(feed, count, passed=lambda past: past):
    expected, cache = greedy(onnxruntime.InferenceSession(MODEL), feed, count)
    session = pw.onnx.InferenceSession(MODEL)
    with counting_recordings() as recordings:
        tokens, presents = greedy(session, feed, count, passed)
    assert tokens == expected
    assert len({row[0] for row in tokens}) > 2
    for found, wanted in zip(presents, cache, strict=True):
        np.testing.assert_allclose(found.numpy(), wanted, atol=1e-4, strict=True)
    return len(recordings)


@pytest.mark.parametrize("passed", [lambda x: x, lambda x: x.numpy(), lambda x: x * 1])
def test_a_growing_cache_is_recorded_once_for_each_capacity(passed):
    assert assert_same_run(first_feed(PROMPT), 20, passed) == 3


def test_a_batch_with_padding():
    mask = np.array([[1, 1, 1, 1], [1, 1, 0, 0]])
    assert assert_same_run(first_feed([[4, 5, 6, 7], [8, 9, 0, 0]], mask), 8) == 2


def next_feed(token, pasts):
    mask = np.ones((1, pasts[0].shape[2] + 1), np.int64)
    return first_feed([[token]], mask) | dict(zip(PASTS, pasts, strict=True))


def test_a_cache_can_be_cut_and_used_again():
    ours, theirs = pw.onnx.InferenceSession(MODEL), onnxruntime.InferenceSession(MODEL)
    _, *cache = ours.run(None, first_feed([[1, 2, 3, 4, 5]]))
    before = [x.numpy() for x in cache]
    for cut in (slice(5), slice(2), slice(1, 4), slice(0, 5, 2), slice(5)):
        found = ours.run(None, next_feed(9, [x[:, :, cut] for x in cache]))
        expected = theirs.run(None, next_feed(9, [x[:, :, cut].copy() for x in before]))
        for a, b in zip(found, expected, strict=True):
            np.testing.assert_allclose(a.numpy(), b, atol=1e-4, strict=True)


def test_a_token_takes_few_dispatches(device):
    session = pw.onnx.InferenceSession(MODEL)
    _, *cache = session.run(None, first_feed([[1, 2, 3]]))
    assert dispatches(session, next_feed(4, cache)) <= (30 if device == "webgpu" else 36)


@pytest.mark.parametrize(
    "more", ["own = Identity(columns)", "own = ReduceMin<keepdims=0>(attention_mask)"]
)
def test_a_mask_with_another_use_is_not_padded(more):
    assert_matches(decoder(more=more, results=", int64 own"), first_feed([[1, 2]]), tolerance=1e-4)


def test_a_mask_that_is_too_long_is_refused():
    with pytest.raises(pw.ShapeError, match="do not make a total length of 5"):
        pw.onnx.InferenceSession(MODEL).run(None, first_feed([[1]], np.ones((1, 5), np.int64)))


def test_a_position_beyond_the_last_is_refused():
    cache = [np.zeros((1, 2, POSITIONS, 16), np.float32)] * len(PASTS)
    with pytest.raises(IndexError):
        pw.onnx.InferenceSession(MODEL).run(None, next_feed(1, cache))[0].numpy()


def test_a_tied_table_is_on_the_device_once():
    rows, before = 2**15, pw.stats().live_bytes
    session = pw.onnx.InferenceSession(decoder(rows))
    session.run(["logits"], first_feed([[1]]))[0].numpy()
    assert pw.stats().live_bytes - before < 1.3 * rows * (32 + 2 * 4)
