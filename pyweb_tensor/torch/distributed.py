"""`torch.distributed`, which is unavailable: there is one process, with one device."""

from enum import Enum
from functools import partial
from typing import Any, NoReturn

from pyweb_tensor.torch._names import answering, missing, refused, submodule

is_available = is_initialized = is_torchelastic_launched = answering(False)
is_gloo_available = is_mpi_available = is_nccl_available = answering(False)

ReduceOp = Enum("ReduceOp", ["SUM", "AVG", "PRODUCT", "MIN", "MAX"])


class ProcessGroup:
    """There is none; programs name it in annotations."""


def _unavailable(*args: Any, **options: Any) -> NoReturn:
    """Raises. Programs import it, and call it only with several processes."""
    raise RuntimeError("torch.distributed is unavailable here; run the program in one process")


init_process_group = destroy_process_group = new_group = get_backend = _unavailable
get_rank = get_world_size = barrier = broadcast = send = recv = _unavailable
all_gather = all_gather_object = all_reduce = gather = reduce = scatter = _unavailable

_sharded = refused("torch.distributed.tensor.DTensor", "use plain tensors")
tensor = submodule(__name__, "tensor", DTensor=_sharded)

__getattr__ = partial(missing, "torch.distributed")
