"""Data parallelism over the one device that there is."""

from functools import partial
from typing import Any

from pyweb_tensor._src.graph.pytree import map_leaves
from pyweb_tensor.torch._devices import has_gpu, resolved
from pyweb_tensor.torch._names import missing, submodule
from pyweb_tensor.torch._tensors import Tensor
from pyweb_tensor.torch.nn.modules.module import Module


class DataParallel(Module):
    """Calls `module`, on the GPU if there is one. The keys of its state start with `module.`."""

    def __init__(
        self, module: Module, device_ids: Any = None, output_device: Any = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module, self.dim = module, dim
        self.device_ids = [0] if has_gpu() else []
        if self.device_ids:
            for place in device_ids or ():
                resolved(place)  # Raises for a second GPU.
            self.output_device, self.src_device_obj = 0, resolved("cuda")
            module.to("cuda")

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if self.device_ids:
            moved = map_leaves(lambda x: x.cuda() if isinstance(x, Tensor) else x, (inputs, kwargs))
            inputs, kwargs = moved
        return self.module(*inputs, **kwargs)


class DistributedDataParallel(Module):
    """For `isinstance` only: there are no process groups."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(
            "DistributedDataParallel needs torch.distributed, which is unavailable; "
            "use the module itself"
        )


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Any = None,
    output_device: Any = None,
    dim: int = 0,
    module_kwargs: Any = None,
) -> Any:
    """One call of a `DataParallel`."""
    args = inputs if isinstance(inputs, tuple) else () if inputs is None else (inputs,)
    return DataParallel(module, device_ids, output_device, dim)(*args, **module_kwargs or {})


distributed = submodule(__name__, "distributed", DistributedDataParallel=DistributedDataParallel)
submodule(__name__, "data_parallel", DataParallel=DataParallel, data_parallel=data_parallel)
__getattr__ = partial(missing, "torch.nn.parallel")
