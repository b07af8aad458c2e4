"""NumPy's names, defaults and answers on this library's engine: `import pyweb_tensor.numpy as np`.

A function that the library lacks runs in NumPy, and NumPy's classes and other modules are its own.
"""

import sys as _sys
import typing as _typing

import pyweb_tensor as _pw
from pyweb_tensor.numpy import _functions, _integers, _names

if _typing.TYPE_CHECKING:  # Type checkers and editors see the interface that this one follows.
    from numpy import *
else:
    from pyweb_tensor.numpy._arrays import ndarray as ndarray
    from pyweb_tensor.numpy._trapping import errstate as errstate, seterr as seterr
    from pyweb_tensor.numpy._vectorizing import vectorize as vectorize

_own = _functions.FUNCTIONS | (_integers.REPLACEMENTS if _integers.IS_NARROW else {})
_names.mirror(globals(), _pw, _own)
_sys.meta_path.insert(0, _names.NumpysModules())
