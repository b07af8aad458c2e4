"""Whisper beside `transformers`, and sound files beside SciPy."""

import asyncio
import io

import numpy as np
import pytest
import transformers
from scipy.io import wavfile
from tiny_models import load, save_whisper, sound

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import run_blocking
from pyweb_tensor.pipelines._audio import samples
from pyweb_tensor.pipelines._config import Config
from pyweb_tensor.pipelines._speech import LANGUAGES, Spectrogram

TASK = "automatic-speech-recognition"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    save_whisper(folder)
    return folder


@pytest.fixture(scope="module")
def transcribe(folder):
    return load(TASK, folder)


def wav(values, rate=16000):
    wavfile.write(file := io.BytesIO(), rate, values)
    return file.getvalue()


@pytest.mark.parametrize("seconds", [0.001, 0.4, 1, 2.503])
def test_the_spectrogram_is_that_of_transformers(seconds):
    values, spectrogram = sound(seconds), Spectrogram(Config({"chunk_length": 1}))
    options = {"truncation": False, "padding": "longest"} if seconds > 1 else {}
    extract = transformers.WhisperFeatureExtractor(chunk_length=1)
    [expected] = extract(values, sampling_rate=16000, **options).input_features
    peak = pw.asarray((expected.max() - 1) * 4) if seconds > 1 else None
    for at in range(0, expected.shape[1], 99) if seconds > 1 else [0]:
        part = expected[:, at : at + 100]
        got = spectrogram.scaled(pw.asarray(spectrogram.window(values, at)), part.shape[1], peak)
        padded = np.pad(part, [(0, 0), (0, 100 - part.shape[1])])
        np.testing.assert_allclose(got.numpy(), padded, atol=2e-3)


@pytest.mark.parametrize(
    ("seconds", "is_timed", "settings"),
    [
        (1.2, False, {}),
        (2, True, {"language": "french", "task": "translate"}),
        (5.1, True, {}),
    ],
)
def test_the_text_and_its_times_are_those_of_transformers(
    folder, transcribe, seconds, is_timed, settings
):
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(folder)
    processor, values = transformers.AutoProcessor.from_pretrained(folder), sound(seconds)
    options = {"truncation": False, "padding": "longest"} if seconds > 2 else {}
    inputs = processor(values, sampling_rate=16000, return_tensors="pt", **options)
    output = model.generate(**inputs, return_timestamps=is_timed, return_segments=True, **settings)
    segments = output["segments"][0]
    texts = [processor.decode([x for x in each["tokens"] if x < 256]) for each in segments]
    got = transcribe(values, return_timestamps=is_timed, generate_kwargs=settings)
    assert got["text"] == "".join(texts) != ""
    if is_timed:
        assert [chunk["text"] for chunk in got["chunks"]] == texts
        for chunk, segment in zip(got["chunks"], segments, strict=True):
            if chunk["timestamp"][1] is not None:
                assert chunk["timestamp"] == pytest.approx(
                    [float(segment[x]) for x in ("start", "end")]
                )


def test_files_lists_and_awaiting_give_the_same(transcribe, tmp_path):
    values = sound(1)
    (tmp_path / "a.wav").write_bytes(wav(values))
    inputs = [tmp_path / "a.wav", pw.asarray(values), {"array": values, "sampling_rate": 16000}]
    options = {"max_new_tokens": 4, "return_language": True, "generate_kwargs": {"language": "de"}}
    expected = transcribe(values, **options)
    assert expected["chunks"] == [{"text": expected["text"], "language": "german"}]
    assert asyncio.run(transcribe.run_async(inputs, **options)) == [expected] * 3


def test_another_sound_is_only_replayed(transcribe):
    def recordings():
        return [x.recordings for x in (transcribe._listen, transcribe._decoder.step)]

    for seed in range(3):
        before = recordings()
        transcribe(sound(1 + seed / 3, seed=seed), max_new_tokens=9)
    assert recordings() == before


def test_the_languages_have_the_names_that_transformers_gives():
    assert transformers.models.whisper.tokenization_whisper.LANGUAGES == LANGUAGES


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "float32", "float64"])
def test_each_kind_of_wav_sample_is_read(dtype):
    stereo = np.stack([sound(0.1), sound(0.1, seed=1)], axis=1)
    scale = 1 if "float" in dtype else 2.0 ** (np.iinfo(dtype).bits - 1)
    data = wav(((stereo + (dtype == "uint8")) * scale).astype(dtype))
    got = run_blocking(samples(data, 16000))
    np.testing.assert_allclose(got, stereo.mean(1), atol=1e-2 if dtype == "uint8" else 1e-4)


@pytest.mark.parametrize("rate", [8000, 44100, 48000, 22051])
def test_resampling_keeps_what_can_be_heard_and_no_more(rate):
    time = np.arange(int(3.2 * rate)) / rate
    values = np.sin(2 * np.pi * 440 * time) + (rate > 40000) * np.sin(2 * np.pi * 15000 * time)
    got = run_blocking(samples({"raw": values, "sampling_rate": rate}, 16000))
    expected = np.sin(2 * np.pi * 440 * np.arange(51200) / 16000)
    np.testing.assert_allclose(got[50:-50], expected[50:-50], atol=3e-3)


@pytest.mark.parametrize(
    ("audio", "options", "error", "message"),
    [
        (np.zeros(9, np.int16), {}, pw.DTypeError, "divide int16"),
        (np.zeros(0), {}, pw.ShapeError, r"shape \(0,\)"),
        (np.full(9, np.nan), {}, ValueError, "NaN"),
        ({"raw": np.zeros(9)}, {}, ValueError, "sampling_rate"),
        (wav(sound(0.1))[:999], {}, pw.FormatError, "cut off"),
        (wav(sound(0.1))[:30], {}, pw.FormatError, "cut off"),
        (b"no sound", {}, pw.FormatError, "as sound"),
        (None, {"generate_kwargs": {"num_beams": 5}}, NotImplementedError, "num_beams"),
        (None, {"generate_kwargs": {"language": "elvish"}}, ValueError, "en, fr, de"),
        (None, {"return_timestamps": "word"}, NotImplementedError, "word"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_work_is_refused(transcribe, audio, options, error, message):
    with pytest.raises(error, match=message):
        transcribe(audio, **options)


@pytest.mark.parametrize("dtype", ["float16", "q8"])
def test_smaller_weights_begin_the_same_text(folder, transcribe, dtype):
    options = {"max_new_tokens": 3, "generate_kwargs": {"language": "en"}}
    assert load(TASK, folder, dtype=dtype)(sound(1), **options) == transcribe(sound(1), **options)
