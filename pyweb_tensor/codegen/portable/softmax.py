"""`exp(a - b)` as one step of a shader, which keeps a softmax right under fast math."""

import numpy as np

from pyweb_tensor.compiler.ir import Instr
from pyweb_tensor.core.dtypes import float32
from pyweb_tensor.ops.elementwise import EXP, SUBTRACT, Elementwise

_EXP_DIFFERENCE = Elementwise(
    "exp_difference", 2, lambda a, b: np.exp(a - b), {"f": "exp_difference_f32({0}, {1})"}
)


def join_exponentials(code: tuple[Instr, ...]) -> tuple[Instr, ...]:
    """The same values in the same places. A difference that nothing else needs is left unused."""

    def joined(instr: Instr) -> Instr:
        if instr.op is EXP and instr.dtype is float32 and code[instr.args[0]].op is SUBTRACT:
            return Instr(_EXP_DIFFERENCE, float32, code[instr.args[0]].args)
        return instr

    return tuple(map(joined, code))
