"""The methods of a tensor that draw random numbers."""

from typing import TYPE_CHECKING, Any, Self

from pyweb_tensor._src.graph.node import Node
from pyweb_tensor.torch._base import TensorBase, created

if TYPE_CHECKING:
    from pyweb_tensor.torch._draws import Draw


class RandomMethods(TensorBase):
    __slots__ = ()

    def _draw(self, name: str, generator: Any) -> "Draw":
        from pyweb_tensor.torch._draws import Draw

        return Draw.like(name, self, generator, in_place=True)

    def _filled(self, values: Node) -> Self:
        return self.copy_(created(values, self.device))

    def uniform_(
        self, low: float = 0, /, to: float = 1, *, generator: Any = None, **bounds: float
    ) -> Self:
        """Fill with uniform values from the first bound, also named `from`, to below `to`."""
        low = _low("uniform_", low, bounds)
        return self._filled(self._draw("uniform_", generator).uniform(low, to))

    def normal_(self, mean: float = 0, std: float = 1, *, generator: Any = None) -> Self:
        """Fill with normal values."""
        return self._filled(self._draw("normal_", generator).normal(mean, std))

    def _trunc_normal_(self, mean: float, std: float, a: float, b: float, generator: Any) -> bool:
        """Fill for `nn.init.trunc_normal_`, and say so, if the values come from the host."""
        values = self._draw("trunc_normal_", generator).truncated_normal(mean, std, a, b)
        if values is not None:
            self._filled(values)
        return values is not None

    def log_normal_(self, mean: float = 1, std: float = 2, *, generator: Any = None) -> Self:
        """Fill with values whose logarithms are normal."""
        return self._filled(self._draw("log_normal_", generator).log_normal(mean, std))

    def exponential_(self, lambd: float = 1, *, generator: Any = None) -> Self:
        """Fill with exponential values, of mean `1 / lambd`."""
        return self._filled(self._draw("exponential_", generator).exponential(lambd))

    def cauchy_(self, median: float = 0, sigma: float = 1, *, generator: Any = None) -> Self:
        """Fill with Cauchy values."""
        return self._filled(self._draw("cauchy_", generator).cauchy(median, sigma))

    def geometric_(self, p: float, *, generator: Any = None) -> Self:
        """Fill with the number of trials up to and including the first success."""
        return self._filled(self._draw("geometric_", generator).geometric(p))

    def bernoulli_(self, p: Any = 0.5, *, generator: Any = None) -> Self:
        """Fill with 1 at the chance `p`, a number or a tensor, and else with 0."""
        return self._filled(self._draw("bernoulli_", generator).bernoulli(p))

    def random_(self, *ends: int | None, generator: Any = None, **bounds: int | None) -> Self:
        """Fill with integers in [from, to). By default, from 0 to the last that the dtype holds."""
        if "to" in bounds:
            ends = (*ends, bounds.pop("to"))
        low, high = ends if len(ends) > 1 else (None, *(ends or [None]))
        low = _low("random_", low, bounds)
        return self._filled(self._draw("random_", generator).integers(low, high))

    def bernoulli(self, p: float | None = None, *, generator: Any = None) -> Any:
        """See `torch.bernoulli`."""
        from pyweb_tensor.torch._sampling import bernoulli

        return bernoulli(self, p, generator=generator)

    def multinomial(
        self, num_samples: int, replacement: bool = False, *, generator: Any = None
    ) -> Any:
        """See `torch.multinomial`."""
        from pyweb_tensor.torch._sampling import multinomial

        return multinomial(self, num_samples, replacement, generator=generator)


def _low(name: str, positional: Any, keywords: dict[str, Any]) -> Any:
    """The lower bound, whose keyword is one that Python reserves."""
    if unknown := keywords.keys() - {"from"}:
        raise TypeError(f"{name}() got an unexpected keyword argument {unknown.pop()!r}")
    return keywords.get("from", positional)
