"""Random numbers as elementwise primitives: each is a function of a key and a position.

The first four operands of each are the element's index, the number of the call, and the two
words of the key. Threefry turns those into 64 bits. The references here and the shader library's
`random.wgsl` take the same steps, so that every device gives the same stream.
"""

from collections.abc import Callable
from math import lgamma
from typing import Any, TypeAlias

import numpy as np

from pyweb_tensor._src.graph.dtypes import Array, DType, float32, int32, uint32, uint64
from pyweb_tensor._src.graph.primitives.elementwise import Elementwise

Words: TypeAlias = tuple[Any, Any]  # Low and high: Python ints, or arrays of uint32.

WORD = 0xFFFFFFFF
MAX_TRIALS = 64  # Of a rejection sampler, each of which succeeds more often than not.
_ROTATIONS = ((13, 15, 26, 6), (17, 29, 16, 24))


def threefry(key: Words, counter: Words) -> Words:
    """Threefry-2x32 with 20 rounds, from Salmon, Moraes, Dror and Shaw (2011)."""
    keys = (*key, key[0] ^ key[1] ^ 0x1BD11BDA)
    a, b = (counter[0] + keys[0]) & WORD, (counter[1] + keys[1]) & WORD
    for step in range(1, 6):
        for count in _ROTATIONS[(step - 1) % 2]:
            a = (a + b) & WORD
            b = ((b << count | b >> 32 - count) & WORD) ^ a
        a, b = (a + keys[step % 3]) & WORD, (b + keys[(step + 1) % 3] + step) & WORD
    return a, b


def _joined(bits: Words) -> Any:
    return bits[1].astype(np.uint64) << 32 | bits[0]


def _uniform(word: Array) -> Any:
    return (word >> 8) * 2.0**-24


def _centered(word: Array) -> Any:
    return (word.astype(np.int32) + 0.5) * 2.0**-32


def _exponential(word: Array) -> Any:
    return -np.log((word + 0.5) * 2.0**-32)


def _normal(bits: Words) -> Any:
    return np.sqrt(2 * _exponential(bits[1])) * np.sin(np.pi * _centered(bits[0]))


def _up_to(bits: Words, most: Array) -> Any:
    count = most.astype(np.uint64) + 1
    return (bits[1] * count + (bits[0] * count >> 32)) >> 32


def _up_to_wide(bits: Words, most: Array) -> Any:
    high, low = (_joined(threefry(bits, (part, 0))).astype(object) for part in (0, 1))
    return ((high << 64 | low) * (most.astype(object) + 1) >> 128).astype(np.uint64)


def _first_accepted(trial: Callable[..., tuple[Array, Array]], key: Words, *params: Array) -> Any:
    """`trial(key, number, *params)` gives values and whether each is accepted."""
    result = np.zeros(len(key[0]))
    left = np.arange(len(result))
    for number in range(MAX_TRIALS):
        if not len(left):
            break
        own = (param[left].astype(np.float64) for param in params)
        values, accepted = trial((key[0][left], key[1][left]), number, *own)
        result[left[accepted]] = values[accepted]
        left = left[~accepted]
    return result


def _gamma_trial(key: Words, number: int, d: Array) -> tuple[Array, Array]:
    x = _normal(threefry(key, (number, 0)))
    t = x / np.sqrt(9 * d)
    bound = 3 * d * (np.log1p(t) - t + t**2 / 2 - t**3 / 3)
    return x, -_exponential(threefry(key, (number, 1))[1]) < bound


def _search_trial(key: Words, number: int, n: Array, p: Array) -> tuple[Array, Array]:
    rest = _uniform(threefry(key, (number, 0))[1])
    mass = np.exp(n * np.log1p(-p))
    k = np.zeros_like(rest)
    for step in range(MAX_TRIALS):
        rest = rest - mass
        if (rest < 0).all():
            break
        k += rest >= 0
        mass = mass * (n - step) * p / ((1 - p) * (step + 1))
    return k, (rest < 0) & (k <= n)


def _log_poisson(mean: Array, excess: Array) -> Any:
    k = np.maximum(np.rint(mean + excess), 0)
    log_factorials = np.array([lgamma(whole + 1) for whole in range(16)])
    small = k * np.log(mean) - mean - log_factorials.take(k.astype(np.int64), mode="clip")
    deviance = (mean + excess) * np.log1p(excess / mean) - excess
    return np.where(k < 16, small, -deviance - np.log(2 * np.pi * k) / 2 - 1 / (12 * k))


def _hat_trial(key: Words, number: int, n: Array, p: Array) -> tuple[Array, Array]:
    mean = _mean(n, p)
    base, spread = np.floor(mean), np.sqrt(mean * (1 - p))
    fraction = mean - base

    def log_mass(offset: Array) -> Any:
        return _log_poisson(mean, offset - fraction) + _log_poisson(n - mean, fraction - offset)

    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    low, high = threefry(key, (number, 0))
    u = _centered(low)
    edge = 0.5 - np.abs(u)
    offset = np.floor((2 * a / edge + b) * u + fraction + 0.5)
    height = np.log((2.83 + 5.1 / b) * spread / (a / edge**2 + b)) - _exponential(high)
    is_under = height <= log_mass(offset) - log_mass(np.floor(fraction + p))
    return base + offset, is_under & (offset >= -base) & (offset <= n - base)


def _mean(n: Array, p: Array) -> Any:
    return (n * p).astype(np.float32).astype(np.float64)


def _binomial(key: Words, n: Array, p: Array) -> Any:
    result = np.zeros(len(n))
    for trial, chosen in ((_search_trial, _mean(n, p) < 10), (_hat_trial, _mean(n, p) >= 10)):
        own = (key[0][chosen], key[1][chosen])
        result[chosen] = _first_accepted(trial, own, n[chosen], p[chosen])
    return result


def _sampler(
    name: str, dtype: DType, reference: Callable[..., Any], params: str = "", cost: int = 32
) -> Elementwise:
    """`reference(bits, *params)` gets flat arrays. `params` has the compute type of each."""

    def on_arrays(*operands: Array) -> Any:
        index, call, low, high, *rest = (x.ravel() for x in np.broadcast_arrays(*operands))
        flat = reference(threefry((low, high), (index.astype(np.uint32), call)), *rest)
        return flat.reshape(np.broadcast_shapes(*(x.shape for x in operands)))

    bits = "threefry(vec2u({2}, {3}), vec2u(u32({0}), {1}))"
    arguments = ", ".join([bits, *(f"{{{4 + at}}}" for at in range(len(params)))])
    expressions = {params[-1:] or "u": f"{name}({arguments})"}
    return Elementwise(
        name, 4 + len(params), on_arrays, expressions, returns=lambda _: dtype, cost=cost
    )


BITS = _sampler("random_bits", uint64, _joined)
UNIFORM = _sampler("random_uniform", float32, lambda bits: _uniform(bits[1]))
EXPONENTIAL = _sampler("random_exponential", float32, lambda bits: _exponential(bits[1]), cost=40)
NORMAL = _sampler("random_normal", float32, _normal, cost=40)
# An integer from zero to its parameter. It is scaled from twice as many bits as that has, so no
# value is likelier than another by more than a part in 2^32.
UP_TO = {
    uint32: _sampler("random_up_to", uint32, _up_to, "u"),
    uint64: _sampler("random_up_to_wide", uint64, _up_to_wide, "U", 96),
}
# Marsaglia and Tsang (2000): the x for which d (1 + x / sqrt(9 d))^3 is gamma of shape d + 1/3.
GAMMA = _sampler("random_gamma", float32, lambda *x: _first_accepted(_gamma_trial, *x), "f", 128)
# For n, and p up to 1/2: by search if the mean is small, and else by Hormann's BTRS (1993).
BINOMIAL = _sampler("random_binomial", int32, _binomial, "ff", 192)
