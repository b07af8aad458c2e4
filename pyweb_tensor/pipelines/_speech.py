"""Speech to text, one window of the spectrogram after another."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.dtypes import Array
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.tensor.tensor import Tensor
from pyweb_tensor.pipelines._audio import excerpt, samples
from pyweb_tensor.pipelines._config import Config
from pyweb_tensor.pipelines._generation import UNSUPPORTED_SETTINGS, Decoder, Generation
from pyweb_tensor.pipelines._models.whisper import STRIDE, Cache, Rules, Whisper
from pyweb_tensor.pipelines._task import Task, awaitable, blocking, check_counts
from pyweb_tensor.pipelines._tokenizer.tokenizer import Tokenizer

LANGUAGES = dict(
    re.findall(
        r"(\w+)=([a-z ]+),",
        "af=afrikaans, am=amharic, ar=arabic, as=assamese, az=azerbaijani, ba=bashkir, "
        "be=belarusian, bg=bulgarian, bn=bengali, bo=tibetan, br=breton, bs=bosnian, ca=catalan, "
        "cs=czech, cy=welsh, da=danish, de=german, el=greek, en=english, es=spanish, et=estonian, "
        "eu=basque, fa=persian, fi=finnish, fo=faroese, fr=french, gl=galician, gu=gujarati, "
        "ha=hausa, haw=hawaiian, he=hebrew, hi=hindi, hr=croatian, ht=haitian creole, "
        "hu=hungarian, hy=armenian, id=indonesian, is=icelandic, it=italian, ja=japanese, "
        "jw=javanese, ka=georgian, kk=kazakh, km=khmer, kn=kannada, ko=korean, la=latin, "
        "lb=luxembourgish, ln=lingala, lo=lao, lt=lithuanian, lv=latvian, mg=malagasy, mi=maori, "
        "mk=macedonian, ml=malayalam, mn=mongolian, mr=marathi, ms=malay, mt=maltese, my=myanmar, "
        "ne=nepali, nl=dutch, nn=nynorsk, no=norwegian, oc=occitan, pa=punjabi, pl=polish, "
        "ps=pashto, pt=portuguese, ro=romanian, ru=russian, sa=sanskrit, sd=sindhi, si=sinhala, "
        "sk=slovak, sl=slovenian, sn=shona, so=somali, sq=albanian, sr=serbian, su=sundanese, "
        "sv=swedish, sw=swahili, ta=tamil, te=telugu, tg=tajik, th=thai, tk=turkmen, tl=tagalog, "
        "tr=turkish, tt=tatar, uk=ukrainian, ur=urdu, uz=uzbek, vi=vietnamese, yi=yiddish, "
        "yo=yoruba, yue=cantonese, zh=chinese,",
    )
)
# The settings of generation_config.json that are not implemented, each with the value that is off.
PLAIN_DECODING = {key: x for key, x in UNSUPPORTED_SETTINGS.items() if "suppress" not in key} | {
    "do_sample": False,
    "repetition_penalty": 1,
    "condition_on_prev_tokens": False,
    **dict.fromkeys(["no_speech_threshold", "logprob_threshold", "compression_ratio_threshold"]),
}
GENERATE_KWARGS = ("language", "task", "max_new_tokens")
HIGHEST_HERTZ, QUIETEST, DECADES = 8000, 1e-10, 8


def mel_filters(bands: int, bins: int, rate: int) -> Array:
    """Triangles of equal area on Slaney's scale, which is linear below 1 kHz and then a log."""
    knee, growth = 15, np.log(6.4) / 27
    mels = np.linspace(0, knee + np.log(HIGHEST_HERTZ / 1000) / growth, bands + 2)
    edges = 1000 * np.where(mels < knee, mels / knee, np.exp(growth * (mels - knee)))
    hertz = np.linspace(0, rate // 2, bins)
    triangles = [np.interp(hertz, edges[at : at + 3], [0, 1, 0]) for at in range(bands)]
    return np.asarray(np.stack(triangles) * 2 / (edges[2:] - edges[:-2])[:, None], np.float32)


class Spectrogram:
    """Whisper's log-mel spectrogram, of `frames` frames at a time, on the device."""

    def __init__(self, config: Config) -> None:
        config.require(dither=0, padding_value=0, feature_extractor_type="WhisperFeatureExtractor")
        self.rate: int = config.get("sampling_rate", 16000)
        self.hop: int = config.get("hop_length", 160)
        self.bands, self._size = config.get("feature_size", 80), config.get("n_fft", 400)
        self.frames: int = config.get("chunk_length", 30) * self.rate // self.hop
        # At this size, a product with the windowed Fourier basis is quicker than an FFT.
        angles = 2 * np.pi * np.arange(self._size) / self._size
        phases = np.arange(self._size // 2 + 1)[:, None] * angles
        basis = np.concatenate([np.cos(phases), np.sin(phases)]) * (1 - np.cos(angles)) / 2
        self._basis = pw.asarray(basis.astype(np.float32))
        self._filters = pw.asarray(mel_filters(self.bands, len(phases), self.rate))

    def window(self, sound: Array, frame: int) -> Array:
        """The samples under the frames from that one on. A sound is mirrored at its ends."""
        half, length = self._size // 2, max(len(sound), self.frames * self.hop)
        start = frame * self.hop - half
        result = excerpt(sound, start, (self.frames - 1) * self.hop + self._size)
        if start < 0:
            result[:-start] = excerpt(sound, 1, -start)[::-1]
        if len(after := result[length - start :][:half]):
            after[:] = excerpt(sound, length - 1 - len(after), len(after))[::-1]
        return result

    def levels(self, window: Tensor, count: int) -> Tensor:
        """`(bands, frames)`, in powers of ten. Only the first `count` frames are the sound's."""
        places = pw.arange(self.frames)[:, None] * self.hop + pw.arange(self._size)
        parts = (self._basis @ pw.take(window, places, mode="clip").T).reshape(2, -1, self.frames)
        power = self._filters @ (parts[0] * parts[0] + parts[1] * parts[1])
        return pw.where(pw.arange(self.frames) < count, pw.log10(power.clip(QUIETEST)), -pw.inf)

    def scaled(self, window: Tensor, count: int, peak: Tensor | None = None) -> Tensor:
        """What the model takes. `peak` is the highest level of a sound of several windows."""
        levels = self.levels(window, count)
        floor = (levels.max() if peak is None else peak) - DECADES
        return pw.where(pw.arange(self.frames) < count, pw.maximum(levels, floor) / 4 + 1, 0)


class WindowDecoder(Decoder):
    """Whisper's prompts are padded to one shape, so that they too repay recording."""

    def __init__(self, model: Whisper) -> None:
        super().__init__(model)
        self.begin = pw.jit(self.begin)  # type: ignore[method-assign]


class Transcription(Generation):
    """The tokens for one window."""

    def __init__(
        self, decoder: Decoder, prompt: list[int], limit: int, end: int, heard: Any, rules: Rules
    ) -> None:
        super().__init__(decoder, prompt, limit, ends=[end])
        self._heard, self._rules = heard, rules

    def _capacity_for(self, positions: int) -> int:
        """All the positions, which are few, so that one recording serves every window."""
        return self._decoder.model.max_length

    def _new_cache(self, capacity: int) -> Any:
        return Cache(super()._new_cache(capacity), self._heard, self._rules)

    def finished(self) -> Steps[list[int]]:
        while not self.is_done:
            yield from self.advance()
        return self.tokens


class Request(NamedTuple):
    language: int | None  # The id of its token. None asks the model.
    task: int | None
    limit: int


class AutomaticSpeechRecognition(Task):
    """The `"automatic-speech-recognition"` pipeline. It listens at `sampling_rate`."""

    def __init__(
        self, model: Whisper, tokenizer: Tokenizer, spectrogram: Spectrogram, config: Config
    ) -> None:
        made, taken = ((x.bands, x.frames) for x in (spectrogram, model.encoder))
        if made != taken:
            raise FormatError(
                f"preprocessor_config.json makes spectrograms of shape {made}, but the model takes "
                f"{taken}"
            )
        self.sampling_rate: int = spectrogram.rate
        self._model, self._tokenizer, self._config = model, tokenizer, config
        self._spectrogram, self._decoder = spectrogram, WindowDecoder(model)
        self._listen: Callable[..., list[Tensor]] = pw.jit(
            lambda *window: model.listen(spectrogram.scaled(*window))
        )
        self._louder: Callable[..., Tensor] = pw.jit(
            lambda peak, *x: pw.maximum(peak, spectrogram.levels(*x).max())
        )
        self._end: int = config["eos_token_id"]
        self._untimed: int = config["no_timestamps_token_id"]  # The timestamps follow it.
        is_multilingual = config.get("is_multilingual", True)
        self._languages = {
            token[2:-2]: at for token, at in config.get("lang_to_id", {}).items() if is_multilingual
        }
        self._banned = {mode: pw.asarray(x) for mode, x in self._bans().items()}

    def _run(
        self,
        inputs: Any,
        *,
        return_timestamps: bool = False,
        return_language: bool = False,
        generate_kwargs: Mapping[str, Any] | None = None,
        max_new_tokens: int | None = None,
    ) -> Steps[Any]:
        """What is said in a sound of any length, as `{"text": ...}`.

        Args:
            inputs: Float samples at `sampling_rate`, `{"raw": samples, "sampling_rate": ...}`, or a
                sound file's path, URL, bytes or `Blob`. A list gives a list of results.
            return_timestamps: Add `chunks`, each with its `text` and a `timestamp` in seconds.
            return_language: Add `chunks`, each with the `language`.
            generate_kwargs: `language`, such as `"fr"` or `"french"`, which is otherwise detected,
                and `task`: `"transcribe"`, or `"translate"` for English.
            max_new_tokens: The most for each 30 seconds.
        """
        if return_timestamps not in (None, False, True):
            raise NotImplementedError(
                f"transcribe: return_timestamps={return_timestamps!r} is not supported; True gives "
                "the times of phrases"
            )
        request = self._request({"max_new_tokens": max_new_tokens, **(generate_kwargs or {})})
        is_timed = bool(return_timestamps or self._config.get("return_timestamps"))
        is_single, results = not isinstance(inputs, (list, tuple)), []
        for audio in [inputs] if is_single else inputs:
            sound = yield from samples(audio, self.sampling_rate)
            chunks, language = yield from self._transcribe(sound, request, is_timed)
            result: dict[str, Any] = {"text": "".join(chunk["text"] for chunk in chunks)}
            if return_timestamps or return_language:
                extra = {"language": language} if return_language else {}
                result["chunks"] = [x | extra for x in (chunks if return_timestamps else [result])]
            results.append(result)
        return results[0] if is_single else results

    __call__ = blocking(_run)
    run_async = awaitable(_run)

    def _request(self, given: dict[str, Any]) -> Request:
        for key, value in given.items():
            if key not in GENERATE_KWARGS and (
                key not in PLAIN_DECODING or value != PLAIN_DECODING[key]
            ):
                raise NotImplementedError(
                    f"transcribe: {key}={value!r} is not supported; generate_kwargs takes "
                    f"{', '.join(GENERATE_KWARGS)}"
                )
        language, task, limit = (given.get(key, self._config.get(key)) for key in GENERATE_KWARGS)
        check_counts("transcribe", max_new_tokens=limit)
        limit = limit or self._config.get("max_new_tokens", self._model.max_length)
        forced = self._config.get("forced_decoder_ids", []) if not (language or task) else []
        spoken, work = ({at: x for at, x in forced if x != self._untimed}.get(n) for n in (1, 2))
        if not self._languages:
            if language or task:
                raise ValueError(
                    "transcribe: this model has only English; give no language or task"
                )
            return Request(spoken, work, limit)
        tasks = self._config["task_to_id"]
        if task is not None and task not in tasks:
            raise ValueError(f"transcribe: task has to be in {list(tasks)}, got {task!r}")
        if language:
            names = self._languages | {LANGUAGES.get(x): at for x, at in self._languages.items()}
            if (spoken := names.get(str(language).lower().strip("<|>"))) is None:
                raise ValueError(
                    f"transcribe: no language is named {language!r}; the model has "
                    f"{', '.join(self._languages)}"
                )
        return Request(spoken, work or tasks[task or "transcribe"], limit)

    def _bans(self) -> dict[str, Array]:
        """For each way of decoding, the tokens that cannot come first, and those that never can."""
        ids, config = np.arange(self._model.vocab_size), self._config
        never = np.isin(ids, config.get("suppress_tokens", []))
        plain = np.stack([never | np.isin(ids, config.get("begin_suppress_tokens", [])), never])
        latest = self._untimed + 1 + config.get("max_initial_timestamp_index", len(ids))
        timed = plain | [(ids <= self._untimed) | (ids > latest), ids == self._untimed]
        others = ~np.isin(ids, list(self._languages.values()))
        return {"plain": plain, "timed": timed, "language": np.stack([others, others])}

    def _tokens(self, heard: Any, prompt: list[int], limit: int, mode: str) -> Steps[list[int]]:
        marks = np.array([self._untimed + 1, self._end, 1, self._untimed], np.int32)
        length = pw.asarray(np.array(len(prompt), np.int32))
        rules = Rules(self._banned[mode], length, pw.asarray(marks) if mode == "timed" else None)
        return Transcription(self._decoder, prompt, limit, self._end, heard, rules).finished()

    def _transcribe(
        self, sound: Array, request: Request, is_timed: bool
    ) -> Steps[tuple[list[dict[str, Any]], str | None]]:
        """The chunks, and their language. A window starts where the last whole phrase ended."""
        spectrogram, (language, task, limit) = self._spectrogram, request
        size, peak = spectrogram.frames, None
        total = max(len(sound) // spectrogram.hop, size)
        is_timed |= total > size
        start, done, chunks = [self._config["decoder_start_token_id"]], 0, []
        while done < total:
            count = min(total - done, size)
            if peak is None and (done or total > size):
                peak = self._peak(sound, total)
            heard = self._listen(spectrogram.window(sound, done), count, peak)
            if self._languages and language is None:
                [language] = yield from self._tokens(heard, start, 1, "language")
            prompt = start + [x for x in (language, task) if x is not None]
            prompt += [] if is_timed else [self._untimed]
            tokens = yield from self._tokens(heard, prompt, limit, "timed" if is_timed else "plain")
            phrases, resumption = self._phrases(tokens)
            chunks += [self._chunk(phrase, done) for phrase in phrases if phrase]
            done += resumption or count
        code = next((code for code, at in self._languages.items() if at == language), "en")
        return [chunk for chunk in chunks if chunk["text"]], LANGUAGES.get(code, code)

    def _peak(self, sound: Array, frames: int) -> Tensor:
        size, peak = self._spectrogram.frames, pw.asarray(np.array(-np.inf, np.float32))
        for at in range(0, frames, size):
            peak = self._louder(peak, self._spectrogram.window(sound, at), min(frames - at, size))
        return peak

    def _phrases(self, tokens: list[int]) -> tuple[list[list[int]], int | None]:
        """Two timestamps part them. If the last is unfinished, also the frame to resume from."""
        is_time = [token > self._untimed for token in tokens]
        cuts = [at for at in range(1, len(tokens)) if is_time[at - 1] and is_time[at]]
        phrases = [tokens[a:b] for a, b in zip([0, *cuts], [*cuts, len(tokens)], strict=True)]
        if not cuts or is_time[-2:] == [False, True]:
            return phrases, None
        return phrases[:-1], self._frame(phrases[-2][-1])

    def _frame(self, timestamp: int) -> int:
        return STRIDE * (timestamp - self._untimed - 1)

    def _chunk(self, phrase: list[int], first_frame: int) -> dict[str, Any]:
        def seconds(token: int) -> float | None:
            frame = first_frame + self._frame(token)
            time = round(frame * self._spectrogram.hop / self.sampling_rate, 2)
            return time if token > self._untimed else None

        text = self._tokenizer.text([token for token in phrase if token < self._end])
        return {"timestamp": (seconds(phrase[0]), seconds(phrase[-1])), "text": text}
