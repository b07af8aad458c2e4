"""Settings of the graph that a backward pass walks."""

from contextlib import nullcontext
from functools import partial

from pyweb_tensor.torch._gradients import GradFn as Node
from pyweb_tensor.torch._names import missing

__all__ = ["Node", "save_on_cpu"]


class save_on_cpu(nullcontext[None]):
    """A `with` block that changes nothing, since `"cpu"` and `"cuda"` are one device."""

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__()


__getattr__ = partial(missing, "torch.autograd.graph")
