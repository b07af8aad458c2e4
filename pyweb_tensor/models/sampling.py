"""The settings of a generation, and choosing a token from logits on the device."""

import math
from numbers import Integral, Real
from typing import Any, NamedTuple

import pyweb_tensor as pw
from pyweb_tensor.handle.tensor import Tensor
from pyweb_tensor.models.config import Config

OVERFLOWED = -1  # In place of a token, when the logits are not finite.
# The settings of generation_config.json that are not implemented, each with the value that is off.
UNSUPPORTED = {
    **dict.fromkeys(["num_beams", "num_beam_groups", "num_return_sequences", "typical_p"], 1),
    **dict.fromkeys(["guidance_scale", "encoder_repetition_penalty"], 1),
    **dict.fromkeys(["min_length", "min_new_tokens", "no_repeat_ngram_size", "penalty_alpha"], 0),
    **dict.fromkeys(["epsilon_cutoff", "eta_cutoff", "token_healing", "top_h"], 0),
    **dict.fromkeys(["encoder_no_repeat_ngram_size"], 0),
    **dict.fromkeys(["bad_words_ids", "force_words_ids", "sequence_bias", "stop_strings"]),
    **dict.fromkeys(["suppress_tokens", "begin_suppress_tokens", "dola_layers"]),
    **dict.fromkeys(["forced_bos_token_id", "forced_eos_token_id", "watermarking_config"]),
    **dict.fromkeys(["exponential_decay_length_penalty"]),
}


class Sampling(NamedTuple):
    """As `transformers` has them. Under `jit` the numbers are run-time values."""

    do_sample: bool = False
    temperature: float = 1.0
    top_k: int = 50
    top_p: float = 1.0
    min_p: float = 0.0
    repetition_penalty: float = 1.0

    def checked(self, vocab_size: int) -> "Sampling":
        """With each setting in one type, and a `top_k` from 1 to the size of the vocabulary."""
        _, temperature, top_k, top_p, min_p, penalty = self
        for name, kind, lowest, highest in (
            ("temperature", Real, 0, math.inf),
            ("top_k", Integral, 0, math.inf),
            ("top_p", Real, 0, 1),
            ("min_p", Real, 0, 1),
            ("repetition_penalty", Real, 1e-9, math.inf),
        ):
            value: Any = getattr(self, name)
            if not (isinstance(value, kind) and lowest <= getattr(self, name) <= highest):
                raise ValueError(
                    f"generate: {name} has to be {'an int' if kind is Integral else 'a number'} "
                    f"from {lowest} to {highest}, got {value!r}"
                )
        return Sampling(
            bool(self.do_sample and temperature),
            float(temperature),
            min(int(top_k) or vocab_size, vocab_size),
            float(top_p),
            float(min_p),
            float(penalty),
        )


def sampling_for(
    config: Config, do_sample: bool | None, penalty: float | None, filters: dict[str, Any]
) -> Sampling:
    """The settings that a call gives, and for those that are None, the model's own."""
    given = {name: value for name, value in filters.items() if value is not None}
    if given and do_sample is not None and not do_sample:
        raise ValueError(f"generate: {', '.join(given)} would do nothing with do_sample=False")
    others = {"do_sample": True if given else do_sample, "repetition_penalty": penalty}
    given |= {name: value for name, value in others.items() if value is not None}
    own = {name: config[name] for name in Sampling._fields if name in config.values}
    return Sampling(**own | given)


def choose(logits: Tensor, settings: Sampling, chance: float, seen: Tensor | None) -> Tensor:
    """The next token. `chance` is uniform in [0, 1); `seen` marks the tokens to be penalised."""
    if seen is not None:
        penalty = settings.repetition_penalty
        logits = pw.where(seen, pw.where(logits < 0, logits * penalty, logits / penalty), logits)
    if settings.do_sample:
        order = pw.argsort(-logits)
        ranked = pw.take(logits, order, mode="clip")
        token = pw.take(order, _drawn(ranked, settings, chance), mode="clip")
        is_sound = pw.isfinite(ranked[0]) & ~pw.isnan(ranked[-1])  # NaN sorts last.
    else:
        token = pw.argmax(logits)  # A NaN wins.
        is_sound = pw.isfinite(pw.take(logits, token, mode="clip"))
    return pw.asarray(pw.where(is_sound, token, OVERFLOWED), pw.int32)


def _drawn(ranked: Tensor, settings: Sampling, chance: float) -> Tensor:
    """A position in logits that are in falling order. Every filter keeps a leading run of them."""
    odds = pw.exp((ranked - ranked[0]) / settings.temperature)
    odds = pw.where(ranked >= ranked[settings.top_k - 1], odds, 0)
    sums = odds.cumsum()
    is_kept = (sums - odds < sums[-1] * settings.top_p) & (odds >= settings.min_p) & (odds > 0)
    total = pw.where(is_kept, sums, 0).max()
    return pw.sum(is_kept & (sums < total * chance))
