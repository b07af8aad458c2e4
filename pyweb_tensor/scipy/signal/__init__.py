"""SciPy's convolutions, linear filter and spectral estimates."""

from pyweb_tensor.scipy._names import export

export(globals())
