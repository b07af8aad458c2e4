"""Running hand-written WGSL on tensors."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from pyweb_tensor.backends.steps import run_async
from pyweb_tensor.handle.shaders import Program

__all__ = ["Shader", "wgsl"]


class Shader:
    """A compute shader from `pw.wgsl`. Call it to run it."""

    def __init__(self, program: Program) -> None:
        self._program = program

    def __call__(self, *tensors: Any, workgroups: int | Sequence[int]) -> None:
        """Run the shader, changing the tensors at `read_write` bindings in place.

        Args:
            tensors: One for each binding of group 0, by rising binding number. A binding that is
                only read also takes a NumPy array, a list or a number.
            workgroups: How many to dispatch, along one to three axes.
        """
        self._program.run(tensors, workgroups)

    async def compile_async(self) -> None:
        """Raise `KernelError` if the shader does not compile on the default device.

        The first call does the same wherever Python can block.
        """
        await run_async(self._program.compile(None))

    def __repr__(self) -> str:
        return f"<Shader {self._program.signature}>"


def wgsl(
    source: str, entry: str = "main", constants: Mapping[str | int, float] | None = None
) -> Shader:
    """A WGSL compute shader, to call on tensors. The same arguments give the same `Shader`.

    Args:
        source: The shader. Its bindings are storage or uniform buffers in group 0.
        entry: The name of its `@compute` function.
        constants: Values for its `override` declarations, by name or by id.
    """
    if not isinstance(source, str) or not isinstance(entry, str):
        found = f"{type(source).__name__} and {type(entry).__name__}"
        raise TypeError(f"wgsl: source and entry have to be strings, got {found}")
    values = []
    for name, value in (constants or {}).items():
        if not hasattr(value, "__float__"):
            raise TypeError(f"wgsl: the constant {name!r} has to be a number, got {value!r}")
        values.append((str(name), float(value)))
    return _cached(source, entry, tuple(sorted(values)))


@lru_cache(maxsize=256)
def _cached(source: str, entry: str, constants: tuple[tuple[str, float], ...]) -> Shader:
    return Shader(Program(source, entry, dict(constants)))
