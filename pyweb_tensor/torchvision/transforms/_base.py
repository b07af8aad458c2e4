"""The base of transforms, and their draws, which take PyTorch's numbers from its CPU stream."""

from enum import Enum
from typing import Any

from pyweb_tensor._src.graph.dtypes import defaults
from pyweb_tensor._src.graph.modes import refuse_in_jit
from pyweb_tensor.torch import nn
from pyweb_tensor.torch._twister import Twister
from pyweb_tensor.torch.random import default_generator


def stream() -> Twister:
    refuse_in_jit("a random transform draws on the host; apply it outside")
    return default_generator._twister


def chance() -> float:
    return float(stream().unit(1, defaults.of_torch.real)[0])


def uniform(low: float, high: float) -> float:
    return float(stream().uniform(1, defaults.of_torch.real, low, high)[0])


def below(count: int) -> int:
    return int(stream().integers(1, 0, count, None)[0])


class Transform(nn.Module):
    """A transform in two parts, so that one draw can serve several images."""

    def forward(self, img: Any) -> Any:
        return self.transform(img, self.make_params([img]))

    def make_params(self, flat_inputs: list[Any]) -> Any:
        """What is drawn for one call."""
        return {}

    def transform(self, inpt: Any, params: Any) -> Any:
        """One image, transformed."""
        raise NotImplementedError(f"{type(self).__name__} has to define transform()")

    def _keep(self, arguments: dict[str, Any], **changed: Any) -> None:
        """Set an attribute for each argument in the `locals()` of `__init__`."""
        settings = {k: v for k, v in arguments.items() if k not in ("self", "__class__")}
        vars(self).update(settings | changed)

    def extra_repr(self) -> str:
        shown = {k: v for k, v in vars(self).items() if k[0] != "_" and k != "training"}
        return ", ".join(f"{k}={v.value if isinstance(v, Enum) else v}" for k, v in shown.items())
