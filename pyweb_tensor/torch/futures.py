"""Results that are given later. `fork` runs its function at once, as PyTorch's does in Python."""

from collections.abc import Callable, Iterable
from concurrent import futures
from functools import partial
from typing import Any, Generic, TypeVar

from pyweb_tensor.torch._names import missing

__all__ = ["Future", "wait_all"]

T = TypeVar("T")


class Future(Generic[T]):
    """A result or an error, which is set once."""

    def __init__(self, *, devices: Any = None) -> None:
        self._outcome: futures.Future[T] = futures.Future()

    def done(self) -> bool:
        """Whether it has been set."""
        return self._outcome.done()

    def wait(self) -> T:
        """The result, as soon as some thread has set it."""
        return self._outcome.result()

    def value(self) -> T:
        """The result, which has to be there."""
        if not self.done():
            raise RuntimeError("value: this future has no result yet; use wait()")
        return self.wait()

    def _unset(self) -> futures.Future[T]:
        if self.done():
            raise RuntimeError("a future can be set only once; make a new one")
        return self._outcome

    def set_result(self, result: T) -> None:
        """Give it its result, and run its callbacks."""
        self._unset().set_result(result)

    def set_exception(self, result: BaseException) -> None:
        """Give it an error for `wait` to raise, and run its callbacks."""
        self._unset().set_exception(result)

    def add_done_callback(self, callback: Callable[["Future[T]"], Any]) -> None:
        """Have `callback(self)` called once it is set."""
        self._outcome.add_done_callback(lambda _: callback(self))

    def then(self, callback: Callable[["Future[T]"], Any]) -> "Future[Any]":
        """The future of what `callback(self)` returns."""
        following: Future[Any] = Future()

        def run(done: Future[T]) -> None:
            try:
                result = callback(done)
            except Exception as error:
                following.set_exception(RuntimeError(f"then: the callback raised {error!r}"))
            else:
                following.set_result(result)

        self.add_done_callback(run)
        return following


def fork(func: Callable[..., T], *args: Any, **kwargs: Any) -> Future[T]:
    """Call a function, and give its result as a future."""
    future: Future[T] = Future()
    future.set_result(func(*args, **kwargs))
    return future


def wait(future: Future[T]) -> T:
    """`future.wait()`."""
    return future.wait()


def wait_all(futures: Iterable[Future[T]]) -> list[T]:
    """The result of each."""
    return [*map(wait, futures)]


__getattr__ = partial(missing, "torch.futures")
