"""Seeds and generators.

A generator has two streams. Draws on `"cpu"` take PyTorch's, on the host. Draws on `"cuda"`,
dropout, and all draws inside `compile` and other transforms take `pw`'s, on the device.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import uint8
from pyweb_tensor._src.graph.modes import refuse_in_jit
from pyweb_tensor._src.tensor.handle import to_node
from pyweb_tensor._src.transforms.effects import each_time, just_once
from pyweb_tensor.torch._base import created
from pyweb_tensor.torch._devices import CPU, CUDA, resolved
from pyweb_tensor.torch._names import missing
from pyweb_tensor.torch._twister import Twister

if TYPE_CHECKING:
    from pyweb_tensor.random import Threefry

__all__ = ["fork_rng", "get_rng_state", "initial_seed", "manual_seed", "seed", "set_rng_state"]

_FIRST_SEED = 67280421310721  # That of a new generator in PyTorch.
_TWISTER_WORDS = 624
# PyTorch's layout of a CPU generator's state. The device's stream is in two fields that it ignores.
_HOST_STATE = np.dtype(
    {
        "names": ["seed", "left", "seeded", "next", "words", "key", "spare", "counts", "has_spare"],
        "formats": ["<u8", "<i4", "<i4", "<u8", "624<u8", "2<u4", "<f8", "2<u4", "<i4"],
        "itemsize": 5056,
    }
)
_DEVICE_STATE = np.dtype([("seed", "<u8"), ("key", "2<u4"), ("counts", "2<u4")])


def _fresh_seed() -> int:
    return int.from_bytes(os.urandom(8), "little")


class Generator:
    """A source of random numbers of its own. On `"cpu"`, it gives PyTorch's."""

    def __init__(self, device: Any = "cpu") -> None:
        self.device = resolved(device)
        self._seed = _FIRST_SEED

    @cached_property
    def _twister(self) -> Twister:
        return Twister(self._seed)

    @cached_property
    def bit_generator(self) -> "Threefry":
        """The stream that is drawn on the device."""
        stream: Threefry = just_once(partial(pw.random.Threefry, self._seed))
        return stream

    def manual_seed(self, seed: int) -> Self:
        """Start the streams of this seed."""
        if not -(2**63) <= (seed := int(seed)) < 2**64:
            raise ValueError(f"manual_seed: the seed has to fit 64 bits, got {seed}")
        self.bit_generator.seed(seed % 2**64)
        each_time(self._restart, seed % 2**64)
        return self

    def _restart(self, seed: int) -> None:
        self._seed = seed
        vars(self).pop("_twister", None)

    def seed(self) -> int:
        """Start from a seed that the system picks, and return it."""
        refuse_in_jit("it picks a new seed; do that outside")
        return self.manual_seed(_fresh_seed()).initial_seed()

    def initial_seed(self) -> int:
        """The seed that it last started from."""
        refuse_in_jit("it reads a generator's seed; do that outside")
        return self._seed

    def get_state(self) -> Any:
        """The position in both streams, as bytes. On `"cpu"`, PyTorch can continue from it."""
        return created(to_node(np.frombuffer(self._state(), np.uint8)), CPU)

    def set_state(self, new_state: Any) -> Self:
        """Return to a position that `get_state` gave, here or in PyTorch."""
        if not isinstance(new_state, pw.Tensor) or new_state.dtype != uint8:
            raise TypeError("set_state: the state has to be a ByteTensor, as get_state gives")
        self._restore(new_state.numpy().tobytes())
        return self

    def clone_state(self) -> "Generator":
        """Another generator, at the same position."""
        clone = Generator(self.device)
        clone._restore(self._state())
        return clone

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.device,), self._state()

    def __setstate__(self, state: bytes) -> None:
        self._restore(state)

    def _state(self) -> bytes:
        refuse_in_jit("it reads a generator's state; do that outside")
        state = np.zeros((), _HOST_STATE if self.device.type == "cpu" else _DEVICE_STATE)
        stream = self.bit_generator.state
        state["seed"], state["key"] = self._seed, stream["state"]["key"]
        state["counts"] = stream["state"]["counter"], stream["spawned"]
        if self.device.type == "cpu":
            engine: Any = self._twister.engine.get_state()
            state["words"], state["next"] = engine[1:3]
            state["left"], state["seeded"] = _TWISTER_WORDS + 1 - engine[2], 1
            if self._twister.spare is not None:
                state["spare"], state["has_spare"] = self._twister.spare, 1
        return state.tobytes()

    def _restore(self, data: bytes) -> None:
        refuse_in_jit("it sets a generator's state; do that outside")
        is_host = self.device.type == "cpu"
        if not is_host and len(data) == 16:  # PyTorch's own, with a seed and an offset.
            data = data[:8] + bytes(8) + data[8:]
        layout = _HOST_STATE if is_host else _DEVICE_STATE
        if len(data) != layout.itemsize:
            raise RuntimeError(
                f"set_state: a state on {self.device} has {layout.itemsize} bytes, got {len(data)}"
            )
        state = np.frombuffer(data, layout)[0]
        if is_host:
            if not state["seeded"] or not 0 < state["left"] <= _TWISTER_WORDS:
                raise RuntimeError("set_state: these bytes are not a generator's state")
            position = _TWISTER_WORDS + 1 - int(state["left"])
            words = state["words"].astype(np.uint32)
            self._twister.engine.set_state(("MT19937", words, position, 0, 0.0))
            self._twister.spare = float(state["spare"]) if state["has_spare"] else None
        self._seed = int(state["seed"])
        if not state["key"].any():  # It is PyTorch's, and says nothing of the device's stream.
            self.bit_generator.seed(zlib.crc32(data))
            return
        counter, spawned = state["counts"].tolist()
        self.bit_generator.state = self.bit_generator.state | {
            "state": {"key": state["key"].tolist(), "counter": counter},
            "spawned": spawned,
        }


class _Default(Generator):
    """On the device, it shares the stream of `pw.random`, which dropout draws from."""

    def __init__(self, device: Any) -> None:
        self.device, self._seed = device, _fresh_seed()

    @cached_property
    def bit_generator(self) -> "Threefry":
        return pw.random._shared.bit_generator


default_generator = _Default(CPU)
cuda_generator = _Default(CUDA)


def manual_seed(seed: int) -> Generator:
    """Seed every device. Draws on `"cpu"` then give PyTorch's numbers."""
    cuda_generator.manual_seed(seed)
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Seed every device with a number that the system picks, and return it."""
    return manual_seed(default_generator.seed()).initial_seed()


initial_seed = default_generator.initial_seed
get_rng_state = default_generator.get_state


def set_rng_state(new_state: Any) -> None:
    """Return to a position that `get_rng_state` gave."""
    default_generator.set_state(new_state)


@contextmanager
def fork_rng(
    devices: Any = None,
    enabled: bool = True,
    _caller: str = "fork_rng",
    _devices_kw: str = "devices",
    device_type: str | None = None,
) -> Iterator[None]:
    """A block after which the default streams are where they were before it."""
    saved = {each: each._state() for each in (default_generator, cuda_generator) if enabled}
    try:
        yield
    finally:
        for generator, state in saved.items():
            generator._restore(state)


__getattr__ = partial(missing, "torch.random")
