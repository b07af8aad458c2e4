"""The named tuples that ops return."""

from inspect import get_annotations
from operator import itemgetter
from typing import Any, ClassVar, Self


class _Named(tuple[Any, ...]):
    """Its fields are the annotations of its subclass. These are far quicker to make than
    `NamedTuple` classes."""

    _fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        cls._fields += tuple(get_annotations(cls))
        for at, name in enumerate(cls._fields):
            setattr(cls, name, property(itemgetter(at)))

    def __new__(cls, *parts: Any) -> Self:
        """From the parts, or from one sequence of them."""
        return tuple.__new__(cls, parts[0] if len(parts) == 1 else parts)

    def __repr__(self) -> str:
        fields = ",\n".join(f"{name}={x!r}" for name, x in zip(self._fields, self, strict=True))
        return f"torch.return_types.{type(self).__name__}(\n{fields})"


class _Found(_Named):
    values: Any
    indices: Any


class cummax(_Found): ...


class cummin(_Found): ...


class kthvalue(_Found): ...


class max(_Found): ...


class median(_Found): ...


class min(_Found): ...


class mode(_Found): ...


class nanmedian(_Found): ...


class sort(_Found): ...


class topk(_Found): ...


class aminmax(_Named):
    min: Any
    max: Any


class frexp(_Named):
    mantissa: Any
    exponent: Any


class histogram(_Named):
    hist: Any
    bin_edges: Any


class histogramdd(histogram): ...


class geqrf(_Named):
    a: Any
    tau: Any


class lu_unpack(_Named):
    P: Any
    L: Any
    U: Any


class qr(_Named):
    Q: Any
    R: Any


class slogdet(_Named):
    sign: Any
    logabsdet: Any


class svd(_Named):
    U: Any
    S: Any
    V: Any


class triangular_solve(_Named):
    solution: Any
    cloned_coefficient: Any


class linalg_cholesky_ex(_Named):
    L: Any
    info: Any


class linalg_eig(_Named):
    eigenvalues: Any
    eigenvectors: Any


class linalg_eigh(linalg_eig): ...


class linalg_inv_ex(_Named):
    inverse: Any
    info: Any


class linalg_lstsq(_Named):
    solution: Any
    residuals: Any
    rank: Any
    singular_values: Any


class linalg_lu(lu_unpack): ...


class linalg_lu_factor(_Named):
    LU: Any
    pivots: Any


class linalg_lu_factor_ex(_Named):
    LU: Any
    pivots: Any
    info: Any


class linalg_qr(qr): ...


class linalg_slogdet(slogdet): ...


class linalg_solve_ex(_Named):
    result: Any
    info: Any


class linalg_svd(_Named):
    U: Any
    S: Any
    Vh: Any
