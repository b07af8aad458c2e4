"""Importing from the archive of internal packages that a wheel has: see `cli/packing.py`."""

import os
import sys
from pathlib import Path
from zipimport import zipimporter

ARCHIVE = str(Path(__file__).with_name("internal.zip"))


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
    if Path(ARCHIVE).exists():
        sys.path_hooks.insert(0, Importer)
        package_path.append(ARCHIVE)
