"""SciPy's compressed sparse rows, with their values on the device."""

from pyweb_tensor.scipy._names import export

export(globals())
