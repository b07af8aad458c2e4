"""The device of tensors that have a shape and a dtype, but no data."""

from typing import Any, NoReturn

from pyweb_tensor._src.compiler.ir import Target


class MetaDevice:
    """Ops check their arguments on it as on any other device. Nothing runs on it."""

    kind = "meta"
    name = "no data"
    lost = False
    target = Target(2**62, 2**62, 32, lambda _: 1, lambda _: [])

    def __reduce__(self) -> str:
        return "META"


META: Any = MetaDevice()


def refuse_read() -> NoReturn:
    raise NotImplementedError(
        "Cannot copy out of meta tensor; no data! Use to_empty() and load the values into that"
    )
