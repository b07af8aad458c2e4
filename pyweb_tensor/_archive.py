"""Importing from the archive of internal packages that a wheel has: see `cli/packing.py`."""

import os
import sys
from zipimport import zipimporter

ARCHIVE = f"{os.path.dirname(__file__)}{os.sep}internal.zip"


class Importer(zipimporter):
    """`zipimporter` compiles each module twice, the first time only to learn its file's name."""

    def __init__(self, path: str) -> None:
        if not path.startswith(ARCHIVE):
            raise ImportError(path=path)
        super().__init__(path)

    def get_filename(self, fullname: str) -> str:
        stem = f"{self.archive}{os.sep}{self.prefix}{fullname.rpartition('.')[2]}"
        return f"{stem}{os.sep}__init__.py" if self.is_package(fullname) else f"{stem}.py"


def attach(package_path: list[str]) -> None:
    if os.path.exists(ARCHIVE):
        sys.path_hooks.insert(0, Importer)
        package_path.append(ARCHIVE)
