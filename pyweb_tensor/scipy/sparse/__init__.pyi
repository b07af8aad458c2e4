from typing import Any

from pyweb_tensor.scipy.sparse._csr import csr_array as csr_array, issparse as issparse

def __getattr__(name: str) -> Any: ...
