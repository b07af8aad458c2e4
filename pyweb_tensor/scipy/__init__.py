"""SciPy's names, arguments and dtypes on this library's engine: `from pyweb_tensor import scipy`.

Each module is imported when it is first used. What is not here runs in SciPy, if that is installed.
"""

import sys as _sys

from pyweb_tensor.scipy import _names

__version__ = "1.17.0"  # Of the SciPy whose results it gives, since scripts ask for that.

_names.export(globals())
_sys.meta_path.append(_names.ScipysModules())
