"""The typed tree of the portable subset: scalars, vectors, structs and constant arrays.

Operators mean what they do in WGSL. A shift counts modulo 32, `x / 0` is `x` and `x % 0` is zero
for integers, a float becomes an integer by clamping, and `&` and `|` also take bools.
"""

from typing import Any, NamedTuple, TypeAlias


class Type(NamedTuple):
    name: str  # "bool", "u32", "i32", "f32", or the name of a struct.
    lanes: int = 1
    length: int = 0  # Not zero for an array of such elements.


BOOL, U32, I32, F32 = map(Type, ("bool", "u32", "i32", "f32"))

# The kinds of expression, each with its `what`.
LITERAL = "literal"  # A Python number.
LOCAL = "local"  # The name of a variable or an argument. An inner block may reuse it.
CONSTANT = "constant"  # The name of a `Constant`. Those that are one number become literals.
PARAMETER = "parameter"  # The `name` in `p.name`, a `u32` of the launch. `p.zero` is zero.
CALL = "call"  # The name of a `Function`.
BUILTIN = "builtin"  # Its name in WGSL. The condition of `select` may have one lane or all.
CONVERT = "convert"  # Nothing. The one argument has the same lanes, of another scalar type.
BITCAST = "bitcast"  # Nothing.
CONSTRUCT = "construct"  # Nothing. A vector may be made of vectors, or of one scalar for all lanes.
UNARY = "unary"  # The operator.
BINARY = "binary"  # The operator. Both arguments have the same number of lanes.
FIELD = "field"  # The name of a struct's field.
SWIZZLE = "swizzle"  # Letters of "xyzw".
ELEMENT = "element"  # Nothing. The arguments are an array or a vector, and an index.


class Expr(NamedTuple):
    kind: str
    type: Type
    what: Any = None
    args: tuple["Expr", ...] = ()


Statement: TypeAlias = "Declare | Assign | If | Loop | Jump"
Body: TypeAlias = tuple[Statement, ...]


class Declare(NamedTuple):
    name: str
    value: Expr


class Assign(NamedTuple):
    target: Expr  # A local, or a field or a lane of one.
    value: Expr


class If(NamedTuple):
    condition: Expr
    body: Body
    otherwise: Body


class Loop(NamedTuple):
    """C's `for`."""

    start: Declare | None
    condition: Expr
    step: Assign | None
    body: Body


class Jump(NamedTuple):
    keyword: str  # "break", "continue" or "return".
    value: Expr | None = None


class Function(NamedTuple):
    name: str
    arguments: dict[str, Type]
    result: Type | None
    body: Body


class Constant(NamedTuple):
    name: str
    value: Expr


class Struct(NamedTuple):
    name: str
    fields: dict[str, Type]


Declaration: TypeAlias = Function | Constant | Struct
