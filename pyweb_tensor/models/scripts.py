"""Hugging Face's JavaScript libraries, which stand in for its Python ones in a browser."""

import os
from typing import Any, NamedTuple

from pyweb_tensor.backends.steps import Steps
from pyweb_tensor.io.contents import Promised

NPM_CDN = "https://cdn.jsdelivr.net/npm/"


class Script(NamedTuple):
    """One file of an npm package. The environment `variable` can give another address for it."""

    package: str
    version: str
    path: str
    variable: str

    @property
    def file_name(self) -> str:
        """What a site that bundles it calls it."""
        return f"{self.package.rpartition('/')[2]}.js"

    def load(self) -> Steps[Any]:
        """The module."""
        from pyodide.code import run_js
        from pyodide.ffi import JsException

        url = os.environ.get(self.variable, f"{NPM_CDN}{self.package}@{self.version}/{self.path}")
        try:
            start = run_js("(url) => import(new URL(url, globalThis.location?.href).href)")
            return (yield Promised(lambda: start(url)))
        except JsException as error:
            raise OSError(
                f"cannot load {self.package} from {url} ({error.message}); set "
                f"os.environ[{self.variable!r}] to the address of a copy of its {self.path}"
            ) from None


TOKENIZERS = Script(
    "@huggingface/tokenizers", "0.2.0", "dist/tokenizers.min.mjs", "PYWEB_TENSOR_TOKENIZERS_URL"
)
JINJA = Script("@huggingface/jinja", "0.5.13", "dist/index.js", "PYWEB_TENSOR_JINJA_URL")
SCRIPTS = (TOKENIZERS, JINJA)
