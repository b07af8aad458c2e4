"""Mixed precision: `autocast`, and the scaling of losses that keeps small gradients alive."""

from contextlib import ContextDecorator
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import as_dtype, bfloat16, float16
from pyweb_tensor._src.graph.errors import warn
from pyweb_tensor._src.graph.modes import autocast_dtypes, tracking
from pyweb_tensor.torch._devices import has_gpu
from pyweb_tensor.torch._dtypes import NAMED, dtype
from pyweb_tensor.torch._names import answering, missing, submodule, unchanged

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]

_USUAL = {"cpu": bfloat16, "cuda": float16}
# Outside all blocks and then in each, the half types that switching autocast on would give.
_halves: ContextVar[tuple[dict[str, Any], ...]] = ContextVar("halves", default=(_USUAL,))


def is_autocast_available(device_type: str) -> bool:
    """Whether `autocast` knows this type of device."""
    return device_type in _USUAL


def _is_usable(name: str, device_type: str, enabled: bool) -> bool:
    if enabled and device_type == "cuda" and not has_gpu():
        warn(f"{name}: there is no GPU, so it is switched off")
        return False
    return bool(enabled)


class autocast(ContextDecorator):
    """A `with` block or a decorator in which products and convolutions have a half type.

    Losses and norms are computed in float32 there, whatever their inputs have.
    """

    def __init__(
        self, device_type: str, dtype: Any = None, enabled: bool = True, cache_enabled: Any = None
    ) -> None:
        if enabled and not is_autocast_available(device_type):
            raise RuntimeError(f"autocast: device_type is {device_type!r}; use 'cuda' or 'cpu'")
        half = _halves.get()[-1].get(device_type) if dtype is None else as_dtype(dtype)
        is_on = _is_usable("autocast", device_type, enabled) and half in _USUAL.values()
        self._half, self._chosen = half if is_on else None, {device_type: half}

    def __enter__(self) -> Self:
        autocast_dtypes.set((*autocast_dtypes.get(), self._half))
        _halves.set((*_halves.get(), _halves.get()[-1] | self._chosen))
        return self

    def __exit__(self, *error: object) -> None:
        autocast_dtypes.set(autocast_dtypes.get()[:-1])
        _halves.set(_halves.get()[:-1] or (_USUAL,))


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether the caller is in an `autocast` block. Both names of the device share one."""
    return any(autocast_dtypes.get()[-1:])


def get_autocast_dtype(device_type: str) -> dtype:
    """The half type of the `autocast` block, or else the one chosen for this device."""
    halves = _halves.get()[-1]
    return NAMED[autocast_dtypes.get()[-1] if is_autocast_enabled() else halves[device_type]]


def set_autocast_enabled(device_type: str | bool, enabled: bool | None = None) -> None:
    """Switch autocast until the enclosing block ends. A lone argument is that for `"cuda"`."""
    name, is_on = ("cuda", device_type) if enabled is None else (str(device_type), enabled)
    if not is_autocast_available(name):
        raise RuntimeError(f"set_autocast_enabled: device_type is {name!r}; use 'cuda' or 'cpu'")
    half = _halves.get()[-1][name] if _is_usable("autocast", name, bool(is_on)) else None
    outer = autocast_dtypes.get()[:-1]
    is_in_block = len(_halves.get()) > 1
    autocast_dtypes.set((*outer, half) if half or is_in_block else outer)


def set_autocast_dtype(device_type: str, dtype: Any) -> None:
    """Choose the half type until the enclosing block ends."""
    *outer, halves = _halves.get()
    if device_type not in _USUAL or as_dtype(dtype) not in _USUAL.values():
        raise RuntimeError(
            f"set_autocast_dtype: got {device_type!r} and {dtype}; use 'cuda' or 'cpu', and "
            "float16 or bfloat16"
        )
    _halves.set((*outer, halves | {device_type: as_dtype(dtype)}))
    if is_autocast_enabled() and (device_type == "cpu" or has_gpu()):
        set_autocast_enabled(device_type, True)


is_autocast_cache_enabled = answering(False)
is_autocast_cpu_enabled = partial(is_autocast_enabled, "cpu")
get_autocast_cpu_dtype = partial(get_autocast_dtype, "cpu")
get_autocast_gpu_dtype = partial(get_autocast_dtype, "cuda")
set_autocast_cpu_enabled = partial(set_autocast_enabled, "cpu")
set_autocast_cpu_dtype = partial(set_autocast_dtype, "cpu")
set_autocast_gpu_dtype = partial(set_autocast_dtype, "cuda")


class GradScaler:
    """Scales a loss up, and skips the steps whose gradients overflow. Each step reads one flag."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = _is_usable("GradScaler", str(device).partition(":")[0], enabled)
        self._state: dict[str, Any] = {
            "scale": float(init_scale),
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
            "_growth_tracker": 0,
        }
        self._is_finite: dict[int, Any] = {}  # By the id of each optimizer that is unscaled.

    def is_enabled(self) -> bool:
        """Whether it scales."""
        return self._enabled

    def get_scale(self) -> float:
        """The factor in use."""
        return float(self._state["scale"]) if self._enabled else 1.0

    def scale(self, outputs: Any) -> Any:
        """A tensor, or each of several, times the factor."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, (list, tuple)):
            return type(outputs)(map(self.scale, outputs))
        return (
            outputs if outputs.ndim or outputs.itemsize > 2 else outputs.float()
        ) * self.get_scale()

    def unscale_(self, optimizer: Any) -> None:
        """Divide the optimizer's gradients by the factor, as clipping them needs."""
        if not self._enabled:
            return
        if id(optimizer) in self._is_finite:
            raise RuntimeError(
                "unscale_: these gradients are unscaled already; call update() first"
            )
        params = [p for group in optimizer.param_groups for p in group["params"]]
        is_finite: Any = True
        with tracking(False):
            for grad in [p.grad for p in params if p.grad is not None]:
                grad *= 1 / self.get_scale()
                is_finite = pw.isfinite(grad).all() & is_finite
        self._is_finite[id(optimizer)] = is_finite

    def step(self, optimizer: Any, *args: Any, **options: Any) -> Any:
        """The optimizer's step, unless a gradient is infinite or NaN."""
        if id(optimizer) not in self._is_finite:
            self.unscale_(optimizer)
        return (
            optimizer.step(*args, **options) if self._is_finite.get(id(optimizer), True) else None
        )

    def update(self, new_scale: Any = None) -> None:
        """End a step: lower the factor after an overflow, or raise it after many without one."""
        state, found = self._state, [*self._is_finite.values()]
        self._is_finite.clear()
        if new_scale is not None:
            state["scale"] = float(new_scale)
        elif not all(found):
            state.update(scale=state["scale"] * state["backoff_factor"], _growth_tracker=0)
        elif self._enabled:
            state["_growth_tracker"] = (state["_growth_tracker"] + 1) % state["growth_interval"]
            grown = state["scale"] * state["growth_factor"]
            if not state["_growth_tracker"] and grown < 2.0**128:
                state["scale"] = grown

    def state_dict(self) -> dict[str, Any]:
        """Its factor and settings."""
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Take what `state_dict` gave."""
        if self._enabled:
            self._state = {key: state_dict[key] for key in self._state}


def custom_fwd(fwd: Any = None, *, device_type: str = "cuda", cast_inputs: Any = None) -> Any:
    """A decorator for a `Function`'s `forward`, which `cast_inputs` takes out of `autocast`."""
    if fwd is None:
        return partial(custom_fwd, cast_inputs=cast_inputs)

    def forward(*args: Any, **options: Any) -> Any:
        if cast_inputs is None or not is_autocast_enabled():
            return fwd(*args, **options)
        is_float = [isinstance(x, pw.Tensor) and x.dtype.kind == "f" for x in args]
        given = [x.to(cast_inputs) if fits else x for x, fits in zip(args, is_float, strict=True)]
        with autocast("cpu", enabled=False):
            return fwd(*given, **options)

    return forward


custom_bwd = unchanged
autocast_mode = submodule(__name__, "autocast_mode", autocast=autocast)
grad_scaler = submodule(__name__, "grad_scaler", GradScaler=GradScaler)

__getattr__ = partial(missing, "torch.amp")
