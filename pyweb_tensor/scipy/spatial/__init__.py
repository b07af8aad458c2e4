"""SciPy's spatial algorithms. Those of `distance` run on the device."""

from pyweb_tensor.scipy._names import export

export(globals())
