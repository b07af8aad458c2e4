"""Code that waits, written once for both blocking and `await`.

Such code is a generator that yields requests. Other tasks may run during any request, so it must
not rely on anything that it looked at before one.
"""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

T = TypeVar("T")


class Request(Protocol):
    def block(self) -> Any:
        """The result. Raises `CannotBlockError`, having done nothing, where it cannot wait."""

    async def wait(self) -> Any:
        """The result."""


Steps: TypeAlias = Generator[Request, Any, T]


class Blocking(NamedTuple):
    """A request for what a function returns. It blocks even when it is awaited."""

    function: Callable[[], Any]

    def block(self) -> Any:
        return self.function()

    async def wait(self) -> Any:
        return self.function()


def run_blocking(steps: Steps[T]) -> T:
    try:
        request = next(steps)
        while True:
            try:
                result = request.block()
            except Exception as error:
                request = steps.throw(error)
            else:
                request = steps.send(result)
    except StopIteration as stop:
        value: T = stop.value
        return value
    finally:
        steps.close()


async def run_async(steps: Steps[T]) -> T:
    try:
        request = next(steps)
        while True:
            try:
                result = await request.wait()
            except Exception as error:
                request = steps.throw(error)
            else:
                request = steps.send(result)
    except StopIteration as stop:
        value: T = stop.value
        return value
    finally:
        steps.close()
