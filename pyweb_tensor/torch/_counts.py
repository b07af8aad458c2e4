"""Poisson and binomial counts, drawn one at a time as PyTorch's CPU draws them.

Small means count events. Large ones use Hörmann's transformed rejection (1993), PTRS and BTRS.
"""

import math
from collections.abc import Callable

Unit = Callable[[], float]  # Gives the next uniform value in [0, 1).

_LARGE_MEAN = 10


def _log(x: float) -> float:
    return math.log(x) if x else -math.inf


def _rejection(
    unit: Unit,
    a: float,
    b: float,
    centre: float,
    squeeze: float,
    most: float,
    log_chance: Callable[[int], float],
) -> int:
    """`log_chance` is that of a count, over the height of the hat function."""
    while True:
        u, v = unit() - 0.5, unit()
        margin = 0.5 - abs(u)
        count = math.floor((2 * a / margin + b) * u + centre) if margin else -1
        if not 0 <= count <= most:
            continue
        if (margin >= 0.07 and v <= squeeze) or _log(v / (a / margin**2 + b)) <= log_chance(count):
            return count


def poisson(unit: Unit, mean: float) -> float:
    if mean < _LARGE_MEAN:
        count, product, least = 0, unit() if mean else 0.0, math.exp(-mean)
        while product > least:
            count, product = count + 1, product * unit()
        return count
    b = 0.931 + 2.53 * math.sqrt(mean)
    height = math.log(1.1239 + 1.1328 / (b - 3.4))

    def log_chance(count: int) -> float:
        return count * math.log(mean) - mean - math.lgamma(count + 1) - height

    a, squeeze = 0.02483 * b - 0.059, 0.9277 - 3.6224 / (b - 2)
    return _rejection(unit, a, b, mean + 0.43, squeeze, math.inf, log_chance)


def binomial(unit: Unit, trials: float, p: float) -> float:
    if trials == 0 or p in (0, 1):
        return trials * p
    if p > 0.5:
        return trials - binomial(unit, trials, 1 - p)
    if trials * p < _LARGE_MEAN:
        count, spent, log_failure = 0, 0.0, math.log1p(-p)
        while (wait := _log(unit()) / log_failure) <= math.floor(trials - spent):
            count, spent = count + 1, spent + math.ceil(wait)
        return count
    spread, mode = math.sqrt(trials * p * (1 - p)), math.floor((trials + 1) * p)
    b = 1.15 + 2.53 * spread
    height = math.log((2.83 + 5.1 / b) * spread)

    def weight(count: int) -> float:
        odds = count * math.log(p / (1 - p))
        return odds - math.lgamma(count + 1) - math.lgamma(trials - count + 1)

    def log_chance(count: int) -> float:
        return weight(count) - weight(mode) - height

    a = 0.0248 * b + 0.01 * p - 0.0873
    return _rejection(unit, a, b, trials * p + 0.5, 0.92 - 4.2 / b, trials, log_chance)


SAMPLERS: dict[str, Callable[..., float]] = {"poisson": poisson, "binomial": binomial}
