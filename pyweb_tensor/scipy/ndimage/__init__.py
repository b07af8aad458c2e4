"""`scipy.ndimage`: filters, morphology, measurements and interpolation of pictures and volumes."""

from pyweb_tensor.scipy._names import export as _export

_export(globals())
