"""The other kinds of device, which programs ask for before they settle for `"cuda"` or `"cpu"`."""

from pyweb_tensor.torch._names import answering, ignored, submodule

_NONE = {"is_available": answering(False), "device_count": answering(0)}
_HINTS = {"empty_cache": ignored, "manual_seed": ignored, "manual_seed_all": ignored}

mps = submodule(__package__, "mps", **_NONE, **_HINTS)
xpu = submodule(__package__, "xpu", **_NONE, **_HINTS)
mtia = submodule(__package__, "mtia", **_NONE, **_HINTS)
