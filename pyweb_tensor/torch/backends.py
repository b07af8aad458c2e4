"""What programs ask and set before they choose a device. The GPU here is always `"cuda"`.

The settings are accepted, and change nothing.
"""

from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any

from pyweb_tensor.torch._devices import has_gpu
from pyweb_tensor.torch._names import answering, ignored, missing, submodule

__all__ = ["cpu", "cuda", "cudnn", "mha", "mkl", "mkldnn", "mps", "openmp", "quantized"]


def _block(*args: Any, **options: Any) -> Any:
    """A `with` block that changes nothing."""
    return nullcontext()


_no, _module = answering(False), partial(submodule, __name__)
_KERNELS = ("flash", "mem_efficient", "math", "cudnn")

cpu = _module("cpu", get_cpu_capability=answering("DEFAULT"))
cuda = _module(
    "cuda",
    is_built=has_gpu,
    matmul=SimpleNamespace(allow_tf32=False, fp32_precision="none"),
    sdp_kernel=_block,
    **{f"enable_{kernel}_sdp": ignored for kernel in _KERNELS},
    **{f"{kernel}_sdp_enabled": answering(True) for kernel in _KERNELS},
)
cudnn = _module(
    "cudnn",
    allow_tf32=True,
    benchmark=False,
    conv=SimpleNamespace(fp32_precision="none"),
    deterministic=False,
    enabled=True,
    flags=_block,
    is_available=_no,
    rnn=SimpleNamespace(fp32_precision="none"),
    version=answering(None),
)
mha = _module("mha", get_fastpath_enabled=_no, set_fastpath_enabled=ignored)
mkl, openmp = _module("mkl", is_available=_no), _module("openmp", is_available=_no)
mkldnn = _module("mkldnn", enabled=True, flags=_block, is_available=_no)
mps = _module("mps", is_available=_no, is_built=_no)
quantized = _module("quantized", engine="none", supported_engines=["none"])

__getattr__ = partial(missing, "torch.backends")
