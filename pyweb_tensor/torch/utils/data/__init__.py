"""Datasets, samplers, and loaders that make batches of them."""

from pyweb_tensor.torch._names import list_lazily as _list_lazily
from pyweb_tensor.torch.utils.data import sampler as sampler  # It makes `distributed` too.

_list_lazily(__name__)
