"""What every task needs: a model's JSON settings, and the sizes that inputs are padded to.

A setting that changes the numbers is either followed or refused.
"""

import json
import math
import re
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any, TypeVar

from pyweb_tensor._src.backends.steps import Steps
from pyweb_tensor._src.graph.errors import FormatError
from pyweb_tensor._src.graph.sizes import round_up
from pyweb_tensor._src.io.sources import ModelSource

QUOTED = re.compile(r"true|false|-?\d+(\.\d*)?(e[+-]?\d+)?", re.IGNORECASE)
SHORTEST = 16
T = TypeVar("T")


class Config:
    """The settings in the file `name`. A null counts as absent."""

    def __init__(self, values: Any, name: str = "config.json") -> None:
        if not isinstance(values, Mapping):
            raise FormatError(f"{name} has to hold a JSON object, not a {type(values).__name__}")
        self.values = {key: _whole(value) for key, value in values.items() if value is not None}
        self.nulls = set(values) - set(self.values)
        self.name = name

    def __getitem__(self, key: str) -> Any:
        if key not in self.values:
            raise FormatError(f"{self.name} has no {key!r}, which this model needs")
        return self.get(key)

    def get(self, key: str, default: Any = None) -> Any:
        """A number or a flag in quotes is refused, since `"false"` would count as true."""
        value = self.values.get(key, default)
        if isinstance(value, str) and (isinstance(default, int | float) or QUOTED.fullmatch(value)):
            raise FormatError(
                f"{self.name} has the text {value!r} for {key}; write a number, true or false, "
                "with no quotes"
            )
        if isinstance(value, float) and math.isnan(value):
            raise FormatError(f"{self.name} has NaN for {key}; write a number")
        return value

    def is_on(self, key: str) -> bool:
        """A flag that is on when it is absent, and off when it is null."""
        return key not in self.nulls and bool(self.get(key, True))

    def divisor(self, key: str, width: int) -> int:
        """A number of heads, which no weight's shape would show to be wrong."""
        count = self[key]
        if not isinstance(count, int) or count < 1 or width % count:
            raise FormatError(f"{self.name} has {key}={count!r}, which does not divide {width}")
        return count

    def choice(self, key: str, supported: Collection[Any], default: Any = None) -> Any:
        """The value of a setting, which has to be one of those that are implemented."""
        value = self.get(key, default)
        if value not in list(supported):
            listed = ", ".join(map(repr, supported))
            raise self.refusal(f"{key}={value!r}", f"; the choices are {listed}")
        return value

    def require(self, **expected: Any) -> None:
        """Refuse any of these settings that is there with another value, but an empty list."""
        for key, value in expected.items():
            if self.get(key, value) not in (value, []):
                raise self.refusal(f"{key}={self[key]!r}")

    def renamed(self, names: Mapping[str, str]) -> "Config":
        """Each setting that `names` has as a key takes the place of the one that it leads to."""
        moved = {new: self[old] for old, new in names.items() if old in self.values}
        return Config(dict.fromkeys(self.nulls) | self.values | moved, self.name)

    def refusal(self, setting: str, advice: str = "") -> NotImplementedError:
        return NotImplementedError(f"{self.name} has {setting}, which is not supported{advice}")

    @property
    def labels(self) -> list[str]:
        """The name of each class of a classifier."""
        names = {int(at): name for at, name in self.get("id2label", {}).items()}
        count = len(names) or self.get("num_labels", 2)
        return [names.get(at, f"LABEL_{at}") for at in range(count)]


def _whole(value: Any) -> Any:
    """JSON has one kind of number, so 12.0 is as good a count as 12."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def read_text(source: ModelSource, name: str) -> Steps[str | None]:
    data = yield from source.read(name)
    try:
        return None if data is None else data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise FormatError(f"{name} of {source.name} is not text: {error}") from None


def read_json(source: ModelSource, name: str, absent: Any) -> Steps[Any]:
    text = yield from read_text(source, name)
    try:
        return absent if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(
            f"{name} of {source.name} is not JSON ({error}); it starts with {str(text)[:40]!r}"
        ) from None


def read_config(source: ModelSource, name: str, required: bool = False) -> Steps[Config]:
    values = yield from read_json(source, name, None if required else {})
    if values is None:
        raise source.lacks(f"no {name}")
    return Config(values, name)


# Rounding sizes up to a few, so that `jit` has a recording for nearly every call.


def power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


def length_bucket(length: int) -> int:
    """16, 32, 48, 64, 96, 128, 192 and so on."""
    return round_up(length, max(SHORTEST, power_of_two(length) // 4))


def batches(name: str, items: list[T], size: int) -> list[list[T]]:
    if not isinstance(size, Integral) or size < 1:
        raise ValueError(f"{name}: batch_size has to be an int of at least 1, got {size!r}")
    return [items[at : at + size] for at in range(0, len(items), size)]
