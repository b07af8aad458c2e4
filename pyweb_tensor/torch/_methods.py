"""The ops as a tensor's methods and as Python's operators."""

# mypy: disable-error-code="override, assignment"

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any, Self

import numpy as np

import pyweb_tensor as pw
from pyweb_tensor._src.graph.dtypes import float32
from pyweb_tensor._src.graph.functions.power import power
from pyweb_tensor._src.graph.functions.products import autocast_matmul as matrix_product
from pyweb_tensor._src.graph.node import Node, binary
from pyweb_tensor._src.graph.primitives import elementwise as ops
from pyweb_tensor._src.graph.symbolic import SymbolicScalar
from pyweb_tensor._src.tensor.handle import Handle, node_of, to_node
from pyweb_tensor.torch import _creation, _matrices
from pyweb_tensor.torch._base import Size as Size, TensorBase  # Released pickles have `Size` here.
from pyweb_tensor.torch._ops import (
    indexing,
    joining,
    pointwise,
    products,
    reductions,
    shapes,
    sorting,
    spectral,
)
from pyweb_tensor.torch._ops.table import (
    TRANSLATED,
    F,
    Number,
    ShapeError,
    Tensor,
    in_place,
    named,
    op,
    translated,
)

_OPERANDS = (Handle, int, float, complex, np.generic, np.ndarray, SymbolicScalar)

Operator = Callable[[Tensor, Any], Tensor]


def _operator(function: Operator, build: Callable[[Any, Any], Node] | None = None) -> Operator:
    """`build` gives the same for float32, which has no promotion to look at, in fewer calls."""

    def method(self: Tensor, other: Any) -> Tensor:
        if build and (a := node_of(self)).dtype is float32:
            b = node_of(other) if isinstance(other, Handle) else other
            if b.dtype is float32 if type(b) is Node else type(b) in numbers:
                try:
                    return self._wrap(build(a, b))
                except TRANSLATED as error:
                    raise translated(error) from None
        return function(self, other) if isinstance(other, _OPERANDS) else NotImplemented

    numbers = () if build is matrix_product else (float, int)
    return method


def _reflected(function: Operator, primitive: ops.Elementwise | None = None) -> Operator:
    def method(self: Tensor, other: Any) -> Tensor:
        if primitive and type(other) in (float, int) and (x := node_of(self)).dtype is float32:
            return self._wrap(binary(primitive, x.like(other), x))
        if isinstance(other, np.ndarray):
            other = self._wrap(to_node(other))
        return function(other, self) if isinstance(other, _OPERANDS) else NotImplemented

    return method


def _augmented(function: Operator) -> Operator:
    return _operator(in_place(function))


def _reshaping(viewing: F) -> F:
    """The in-place form of a view, which changes the tensor's own shape and strides."""

    def method(self: Tensor, *args: Any, **options: Any) -> Tensor:
        self._become(viewing(self, *args, **options))
        return self

    name = viewing.__name__
    return named(method, f"{name}_", f"`{name}`, in place.")  # type: ignore[return-value]


class Methods(TensorBase):
    __slots__ = ()

    __add__ = _operator(pointwise.add, partial(binary, ops.ADD))
    __sub__ = _operator(pointwise.sub, partial(binary, ops.SUBTRACT))
    __mul__ = _operator(pointwise.mul, partial(binary, ops.MULTIPLY))
    __truediv__ = _operator(pointwise.div, partial(binary, ops.DIVIDE))
    __pow__ = _operator(pointwise.pow, power)
    __matmul__ = _operator(products.matmul, matrix_product)
    __floordiv__, __mod__ = _operator(pointwise.floor_divide), _operator(pointwise.remainder)
    __and__, __or__ = _operator(pointwise.bitwise_and), _operator(pointwise.bitwise_or)
    __xor__ = _operator(pointwise.bitwise_xor)
    __lshift__ = _operator(pointwise.bitwise_left_shift)
    __rshift__ = _operator(pointwise.bitwise_right_shift)

    __radd__ = _reflected(pointwise.add, ops.ADD)
    __rsub__ = _reflected(pointwise.sub, ops.SUBTRACT)
    __rmul__ = _reflected(pointwise.mul, ops.MULTIPLY)
    __rtruediv__ = _reflected(pointwise.div, ops.DIVIDE)
    __rpow__, __rmatmul__ = _reflected(pointwise.pow), _reflected(products.matmul)
    __rfloordiv__, __rmod__ = _reflected(pointwise.floor_divide), _reflected(pointwise.remainder)
    __rand__, __ror__ = _reflected(pointwise.bitwise_and), _reflected(pointwise.bitwise_or)
    __rxor__ = _reflected(pointwise.bitwise_xor)
    __rlshift__ = _reflected(pointwise.bitwise_left_shift)
    __rrshift__ = _reflected(pointwise.bitwise_right_shift)

    __iadd__, __isub__ = _augmented(pointwise.add), _augmented(pointwise.sub)
    __imul__, __itruediv__ = _augmented(pointwise.mul), _augmented(pointwise.div)
    __ifloordiv__, __imod__ = _augmented(pointwise.floor_divide), _augmented(pointwise.remainder)
    __iand__, __ior__ = _augmented(pointwise.bitwise_and), _augmented(pointwise.bitwise_or)
    __ixor__, __ipow__ = _augmented(pointwise.bitwise_xor), _augmented(pointwise.pow)
    __ilshift__ = _augmented(pointwise.bitwise_left_shift)
    __irshift__ = _augmented(pointwise.bitwise_right_shift)
    __imatmul__ = __matmul__  # PyTorch makes a new tensor.

    __eq__, __ne__ = _operator(pointwise.eq), _operator(pointwise.ne)
    __lt__, __le__ = _operator(pointwise.lt), _operator(pointwise.le)
    __gt__, __ge__ = _operator(pointwise.gt), _operator(pointwise.ge)
    __hash__ = TensorBase.__hash__

    __neg__, __pos__, __abs__ = pointwise.neg, pointwise.positive, pointwise.abs
    __invert__ = pointwise.bitwise_not
    __getitem__, __setitem__ = indexing.getitem, indexing.setitem

    def __reversed__(self) -> Any:
        return joining.flip(self, 0) if self.ndim else self

    @property
    def T(self) -> Self:
        """A view with the dimensions reversed."""
        return super().T

    @property
    def mT(self) -> Any:
        """A view with the last two dimensions swapped."""
        if self.ndim == 1:
            raise ShapeError("mT: needs a matrix or a batch of them, got a vector; use .T")
        return shapes.transpose(self, -2, -1) if self.ndim else self

    @property
    def H(self) -> Any:
        """The conjugate transpose of a matrix."""
        if self.ndim > 2:
            raise ShapeError(f"H: needs a matrix, got shape {self.shape}; use .mH")
        return shapes.adjoint(self)

    mH = property(shapes.adjoint)
    imag = property(shapes.imag, TensorBase.imag.fset)  # type: ignore[attr-defined]

    # Methods whose arguments differ from those of their functions.

    def where(self, condition: Tensor, other: Tensor | Number) -> Any:
        """This tensor where `condition` holds, and `other` elsewhere."""
        return pointwise.where(condition, self, other)

    def split(self, split_size: Any, dim: int = 0) -> tuple[Any, ...]:
        """Views of one size, or of the listed sizes."""
        return shapes.split(self, split_size, dim)

    def polygamma(self, n: int) -> Any:
        """The derivative of order `n` of `digamma`."""
        return pointwise.polygamma(n, self)

    polygamma_ = in_place(op(polygamma))

    def hardshrink(self, lambd: float = 0.5) -> Any:
        """`nn.functional.hardshrink`."""
        return pw.nn.functional.hardshrink(self, lambd)

    def prelu(self, weight: Tensor) -> Any:
        """`nn.functional.prelu`."""
        return pw.nn.functional.prelu(self, weight)

    def apply_(self, callable: Callable[[Any], Any]) -> Self:
        """Replace each element by what a Python function gives for it. It waits for the device."""
        return self.map_(self, lambda x, _: callable(x))

    def map_(self, tensor: Tensor, callable: Callable[[Any, Any], Any]) -> Self:
        """`apply_`, for a function that also takes the element of another tensor."""
        if self.requires_grad or tensor.requires_grad:
            raise RuntimeError("map_: a Python function has no gradient; use .detach() first")
        rows = (x.expand_as(self).flatten().tolist() for x in (self, tensor))
        return self.copy_(self.new_tensor([*map(callable, *rows)]).view(self.shape))

    def new(self, *data: Any, device: Any = None) -> Any:
        """A tensor with this dtype and device: of the given sizes, or of the given values."""
        if len(data) == 1 and not isinstance(data[0], (Integral, Size)):
            return self.new_tensor(data[0], device=device)
        return self.new_empty(*(data or (0,)), device=device)

    new_empty = _creation.like_self(_creation.empty, "empty")
    new_empty_strided = _creation.like_self(_creation.empty_strided, "empty_strided")
    new_full = _creation.like_self(_creation.full, "full")
    new_ones = _creation.like_self(_creation.ones, "ones")
    new_tensor = _creation.like_self(_creation.copied, "tensor")
    new_zeros = _creation.like_self(_creation.zeros, "zeros")

    # The ops, by topic.

    abs = pointwise.abs
    abs_ = pointwise.abs_
    absolute = pointwise.absolute
    absolute_ = in_place(absolute)
    acos = pointwise.acos
    acos_ = pointwise.acos_
    acosh = pointwise.acosh
    acosh_ = pointwise.acosh_
    add = pointwise.add
    add_ = in_place(add)
    addcdiv = pointwise.addcdiv
    addcdiv_ = in_place(addcdiv)
    addcmul = pointwise.addcmul
    addcmul_ = in_place(addcmul)
    allclose = pointwise.allclose
    angle = pointwise.angle
    arccos = pointwise.arccos
    arccos_ = pointwise.arccos_
    arccosh = pointwise.arccosh
    arccosh_ = pointwise.arccosh_
    arcsin = pointwise.arcsin
    arcsin_ = pointwise.arcsin_
    arcsinh = pointwise.arcsinh
    arcsinh_ = pointwise.arcsinh_
    arctan = pointwise.arctan
    arctan_ = pointwise.arctan_
    arctan2 = pointwise.arctan2
    arctan2_ = in_place(arctan2)
    arctanh = pointwise.arctanh
    arctanh_ = pointwise.arctanh_
    asin = pointwise.asin
    asin_ = pointwise.asin_
    asinh = pointwise.asinh
    asinh_ = pointwise.asinh_
    atan = pointwise.atan
    atan_ = pointwise.atan_
    atan2 = pointwise.atan2
    atan2_ = in_place(atan2)
    atanh = pointwise.atanh
    atanh_ = pointwise.atanh_
    bitwise_and = pointwise.bitwise_and
    bitwise_and_ = in_place(bitwise_and)
    bitwise_left_shift = pointwise.bitwise_left_shift
    bitwise_left_shift_ = in_place(bitwise_left_shift)
    bitwise_not = pointwise.bitwise_not
    bitwise_not_ = in_place(bitwise_not)
    bitwise_or = pointwise.bitwise_or
    bitwise_or_ = in_place(bitwise_or)
    bitwise_right_shift = pointwise.bitwise_right_shift
    bitwise_right_shift_ = in_place(bitwise_right_shift)
    bitwise_xor = pointwise.bitwise_xor
    bitwise_xor_ = in_place(bitwise_xor)
    ceil = pointwise.ceil
    ceil_ = pointwise.ceil_
    clamp = pointwise.clamp
    clamp_ = pointwise.clamp_
    clamp_max = pointwise.clamp_max
    clamp_max_ = pointwise.clamp_max_
    clamp_min = pointwise.clamp_min
    clamp_min_ = pointwise.clamp_min_
    clip = pointwise.clip
    clip_ = pointwise.clip_
    conj = pointwise.conj
    conj_physical = pointwise.conj_physical
    conj_physical_ = pointwise.conj_physical_
    copysign = pointwise.copysign
    copysign_ = in_place(copysign)
    cos = pointwise.cos
    cos_ = pointwise.cos_
    cosh = pointwise.cosh
    cosh_ = pointwise.cosh_
    deg2rad = pointwise.deg2rad
    deg2rad_ = pointwise.deg2rad_
    digamma = pointwise.digamma
    digamma_ = in_place(digamma)
    div = pointwise.div
    div_ = in_place(div)
    divide = pointwise.divide
    divide_ = in_place(divide)
    eq = pointwise.eq
    eq_ = in_place(eq)
    equal = pointwise.equal
    erf = pointwise.erf
    erf_ = pointwise.erf_
    erfc = pointwise.erfc
    erfc_ = pointwise.erfc_
    erfinv = pointwise.erfinv
    erfinv_ = in_place(erfinv)
    exp = pointwise.exp
    exp_ = pointwise.exp_
    exp2 = pointwise.exp2
    exp2_ = pointwise.exp2_
    expm1 = pointwise.expm1
    expm1_ = pointwise.expm1_
    fix = pointwise.fix
    fix_ = pointwise.fix_
    float_power = pointwise.float_power
    float_power_ = in_place(float_power)
    floor = pointwise.floor
    floor_ = pointwise.floor_
    floor_divide = pointwise.floor_divide
    floor_divide_ = in_place(floor_divide)
    fmax = pointwise.fmax
    fmin = pointwise.fmin
    fmod = pointwise.fmod
    fmod_ = in_place(fmod)
    frac = pointwise.frac
    frac_ = pointwise.frac_
    frexp = pointwise.frexp
    gcd = pointwise.gcd
    gcd_ = pointwise.gcd_
    ge = pointwise.ge
    ge_ = in_place(ge)
    greater = pointwise.greater
    greater_ = in_place(greater)
    greater_equal = pointwise.greater_equal
    greater_equal_ = in_place(greater_equal)
    gt = pointwise.gt
    gt_ = in_place(gt)
    heaviside = pointwise.heaviside
    heaviside_ = in_place(heaviside)
    hypot = pointwise.hypot
    hypot_ = in_place(hypot)
    i0 = pointwise.i0
    i0_ = pointwise.i0_
    igamma = pointwise.igamma
    igamma_ = in_place(igamma)
    igammac = pointwise.igammac
    igammac_ = in_place(igammac)
    isclose = pointwise.isclose
    isfinite = pointwise.isfinite
    isinf = pointwise.isinf
    isnan = pointwise.isnan
    isneginf = pointwise.isneginf
    isposinf = pointwise.isposinf
    isreal = pointwise.isreal
    lcm = pointwise.lcm
    lcm_ = pointwise.lcm_
    ldexp = pointwise.ldexp
    ldexp_ = pointwise.ldexp_
    le = pointwise.le
    le_ = in_place(le)
    lerp = pointwise.lerp
    lerp_ = in_place(lerp)
    less = pointwise.less
    less_ = in_place(less)
    less_equal = pointwise.less_equal
    less_equal_ = in_place(less_equal)
    lgamma = pointwise.lgamma
    lgamma_ = in_place(lgamma)
    log = pointwise.log
    log_ = pointwise.log_
    log10 = pointwise.log10
    log10_ = pointwise.log10_
    log1p = pointwise.log1p
    log1p_ = pointwise.log1p_
    log2 = pointwise.log2
    log2_ = pointwise.log2_
    logaddexp = pointwise.logaddexp
    logaddexp2 = pointwise.logaddexp2
    logical_and = pointwise.logical_and
    logical_and_ = in_place(logical_and)
    logical_not = pointwise.logical_not
    logical_not_ = in_place(logical_not)
    logical_or = pointwise.logical_or
    logical_or_ = in_place(logical_or)
    logical_xor = pointwise.logical_xor
    logical_xor_ = in_place(logical_xor)
    logit = pointwise.logit
    logit_ = pointwise.logit_
    lt = pointwise.lt
    lt_ = in_place(lt)
    maximum = pointwise.maximum
    minimum = pointwise.minimum
    mul = pointwise.mul
    mul_ = in_place(mul)
    multiply = pointwise.multiply
    multiply_ = in_place(multiply)
    mvlgamma = pointwise.mvlgamma
    mvlgamma_ = in_place(mvlgamma)
    nan_to_num = pointwise.nan_to_num
    nan_to_num_ = pointwise.nan_to_num_
    ne = pointwise.ne
    ne_ = in_place(ne)
    neg = pointwise.neg
    neg_ = pointwise.neg_
    negative = pointwise.negative
    negative_ = pointwise.negative_
    nextafter = pointwise.nextafter
    nextafter_ = in_place(nextafter)
    not_equal = pointwise.not_equal
    not_equal_ = in_place(not_equal)
    positive = pointwise.positive
    pow = pointwise.pow
    pow_ = in_place(pow)
    rad2deg = pointwise.rad2deg
    rad2deg_ = pointwise.rad2deg_
    reciprocal = pointwise.reciprocal
    reciprocal_ = pointwise.reciprocal_
    relu = pointwise.relu
    relu_ = pointwise.relu_
    remainder = pointwise.remainder
    remainder_ = in_place(remainder)
    resolve_conj = pointwise.resolve_conj
    resolve_neg = pointwise.resolve_neg
    round = pointwise.round
    round_ = pointwise.round_
    rsqrt = pointwise.rsqrt
    rsqrt_ = pointwise.rsqrt_
    sgn = pointwise.sgn
    sgn_ = in_place(sgn)
    sigmoid = pointwise.sigmoid
    sigmoid_ = pointwise.sigmoid_
    sign = pointwise.sign
    sign_ = in_place(sign)
    signbit = pointwise.signbit
    sin = pointwise.sin
    sin_ = pointwise.sin_
    sinc = pointwise.sinc
    sinc_ = pointwise.sinc_
    sinh = pointwise.sinh
    sinh_ = pointwise.sinh_
    sqrt = pointwise.sqrt
    sqrt_ = pointwise.sqrt_
    square = pointwise.square
    square_ = pointwise.square_
    sub = pointwise.sub
    sub_ = in_place(sub)
    subtract = pointwise.subtract
    subtract_ = in_place(subtract)
    tan = pointwise.tan
    tan_ = pointwise.tan_
    tanh = pointwise.tanh
    tanh_ = pointwise.tanh_
    true_divide = pointwise.true_divide
    true_divide_ = in_place(true_divide)
    trunc = pointwise.trunc
    trunc_ = pointwise.trunc_
    xlogy = pointwise.xlogy
    xlogy_ = pointwise.xlogy_

    all = reductions.all
    amax = reductions.amax
    amin = reductions.amin
    aminmax = reductions.aminmax
    any = reductions.any
    argmax = reductions.argmax
    argmin = reductions.argmin
    corrcoef = reductions.corrcoef
    count_nonzero = reductions.count_nonzero
    cov = reductions.cov
    cummax = reductions.cummax
    cummin = reductions.cummin
    cumprod = reductions.cumprod
    cumprod_ = in_place(cumprod)
    cumsum = reductions.cumsum
    cumsum_ = in_place(cumsum)
    diff = reductions.diff
    dist = reductions.dist
    log_softmax = reductions.log_softmax
    logcumsumexp = reductions.logcumsumexp
    logsumexp = reductions.logsumexp
    max = reductions.max
    mean = reductions.mean
    min = reductions.min
    nanmean = reductions.nanmean
    nansum = reductions.nansum
    norm = reductions.norm
    prod = reductions.prod
    renorm = reductions.renorm
    renorm_ = in_place(renorm)
    softmax = reductions.softmax
    std = reductions.std
    sum = reductions.sum
    var = reductions.var

    adjoint = shapes.adjoint
    as_strided = shapes.as_strided
    as_strided_ = _reshaping(as_strided)
    as_strided_scatter = shapes.as_strided_scatter
    broadcast_to = shapes.broadcast_to
    chunk = shapes.chunk
    diagonal = shapes.diagonal
    diagonal_scatter = shapes.diagonal_scatter
    dsplit = shapes.dsplit
    expand = shapes.expand
    expand_as = shapes.expand_as
    flatten = shapes.flatten
    hsplit = shapes.hsplit
    is_conj = shapes.is_conj
    is_neg = shapes.is_neg
    is_nonzero = shapes.is_nonzero
    is_same_size = shapes.is_same_size
    moveaxis = shapes.moveaxis
    movedim = shapes.movedim
    narrow = shapes.narrow
    narrow_copy = shapes.narrow_copy
    permute = shapes.permute
    ravel = shapes.ravel
    reshape = shapes.reshape
    reshape_as = shapes.reshape_as
    select = shapes.select
    select_scatter = shapes.select_scatter
    slice_scatter = shapes.slice_scatter
    split_with_sizes = shapes.split_with_sizes
    squeeze = shapes.squeeze
    squeeze_ = _reshaping(squeeze)
    sum_to_size = shapes.sum_to_size
    swapaxes = shapes.swapaxes
    swapaxes_ = _reshaping(swapaxes)
    swapdims = shapes.swapdims
    swapdims_ = _reshaping(swapdims)
    t = shapes.t
    t_ = _reshaping(t)
    tensor_split = shapes.tensor_split
    transpose = shapes.transpose
    transpose_ = _reshaping(transpose)
    unbind = shapes.unbind
    unflatten = shapes.unflatten
    unfold = shapes.unfold
    unsafe_chunk = shapes.unsafe_chunk
    unsafe_split = shapes.unsafe_split
    unsafe_split_with_sizes = shapes.unsafe_split_with_sizes
    unsqueeze = shapes.unsqueeze
    unsqueeze_ = _reshaping(unsqueeze)
    view = shapes.view
    view_as = shapes.view_as
    vsplit = shapes.vsplit

    diag = joining.diag
    diag_embed = joining.diag_embed
    diagflat = joining.diagflat
    fill_diagonal_ = joining.fill_diagonal_
    flip = joining.flip
    fliplr = joining.fliplr
    flipud = joining.flipud
    repeat = joining.repeat
    repeat_interleave = joining.repeat_interleave
    roll = joining.roll
    rot90 = joining.rot90
    tile = joining.tile
    tril = joining.tril
    tril_ = in_place(tril)
    triu = joining.triu
    triu_ = in_place(triu)

    argwhere = indexing.argwhere
    gather = indexing.gather
    index_add = indexing.index_add
    index_add_ = in_place(index_add)
    index_copy = indexing.index_copy
    index_copy_ = in_place(index_copy)
    index_fill = indexing.index_fill
    index_fill_ = in_place(index_fill)
    index_put = indexing.index_put
    index_put_ = indexing.index_put_
    index_reduce = indexing.index_reduce
    index_reduce_ = in_place(index_reduce)
    index_select = indexing.index_select
    masked_fill = indexing.masked_fill
    masked_fill_ = in_place(masked_fill)
    masked_scatter = indexing.masked_scatter
    masked_scatter_ = in_place(masked_scatter)
    masked_select = indexing.masked_select
    nonzero = indexing.nonzero
    nonzero_static = indexing.nonzero_static
    put = indexing.put
    put_ = in_place(put)
    scatter = indexing.scatter
    scatter_ = in_place(scatter)
    scatter_add = indexing.scatter_add
    scatter_add_ = in_place(scatter_add)
    scatter_reduce = indexing.scatter_reduce
    scatter_reduce_ = in_place(scatter_reduce)
    take = indexing.take
    take_along_dim = indexing.take_along_dim

    argsort = sorting.argsort
    bincount = sorting.bincount
    histc = sorting.histc
    histogram = sorting.histogram
    kthvalue = sorting.kthvalue
    median = sorting.median
    mode = sorting.mode
    msort = sorting.msort
    nanmedian = sorting.nanmedian
    nanquantile = sorting.nanquantile
    quantile = sorting.quantile
    sort = sorting.sort
    topk = sorting.topk
    unique = sorting.unique
    unique_consecutive = sorting.unique_consecutive

    addbmm = products.addbmm
    addbmm_ = in_place(addbmm)
    addmm = products.addmm
    addmm_ = in_place(addmm)
    addmv = products.addmv
    addmv_ = products.addmv_
    addr = products.addr
    addr_ = in_place(addr)
    baddbmm = products.baddbmm
    baddbmm_ = in_place(baddbmm)
    bmm = products.bmm
    cross = products.cross
    dot = products.dot
    ger = products.ger
    inner = products.inner
    kron = products.kron
    matmul = products.matmul
    mm = products.mm
    mv = products.mv
    outer = products.outer
    trace = products.trace
    vdot = products.vdot

    istft = spectral.istft
    stft = spectral.stft

    cholesky = _matrices.cholesky
    cholesky_inverse = _matrices.cholesky_inverse
    cholesky_solve = _matrices.cholesky_solve
    det = _matrices.det
    geqrf = _matrices.geqrf
    inverse = _matrices.inverse
    logdet = _matrices.logdet
    lu = _matrices.lu
    lu_solve = _matrices.lu_solve
    matrix_exp = _matrices.matrix_exp
    matrix_power = _matrices.matrix_power
    orgqr = _matrices.orgqr
    ormqr = _matrices.ormqr
    pinverse = _matrices.pinverse
    qr = _matrices.qr
    slogdet = _matrices.slogdet
    svd = _matrices.svd
    triangular_solve = _matrices.triangular_solve
