"""The device of tensors that have a shape and a dtype, but no data."""

from typing import Any, NoReturn


class MetaDevice:
    """Ops check their arguments on it as on any other device. Nothing runs on it."""

    kind = "meta"
    name = "no data"
    lost = False
    max_buffer_bytes = 2**62

    @property
    def target(self) -> Any:
        return self

    def __reduce__(self) -> str:
        return "META"


META: Any = MetaDevice()


def refuse_read() -> NoReturn:
    raise NotImplementedError(
        "Cannot copy out of meta tensor; no data! Use to_empty() and load the values into that"
    )
