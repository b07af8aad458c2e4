"""Writes generated files into a folder without touching any that belong to the user."""

import hashlib
import json
import shutil
from collections.abc import Mapping
from pathlib import Path

from pyweb_tensor.cli._errors import ToolError

# Holds the hash of each file that was written, so that the next export knows which are its own.
RECORD = ".pyweb-tensor-export.json"


def write_folder(folder: Path, files: Mapping[str, Path]) -> None:
    """Copies `files` (name in the folder: source) in, in place of those of an earlier export.

    Nothing is written if that would replace a file that was edited, or is not from an export.
    """
    hashes = {name: _hash(source) for name, source in files.items()}
    ours = _unchanged_files(folder)
    if clashes := [name for name in files if name not in ours and _is_taken(folder, name)]:
        raise ToolError(
            f"the export would overwrite files in {folder} that it did not write, or that were "
            f"edited since: {', '.join(clashes[:5])}. Move them, or choose another folder with -o."
        )
    for name in ours:
        (folder / name).unlink()
    folder.mkdir(parents=True, exist_ok=True)
    # The record goes first, so that an interrupted export can be repeated.
    (folder / RECORD).write_text(json.dumps(hashes, indent=1), encoding="utf-8")
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, folder / name)


def _unchanged_files(folder: Path) -> set[str]:
    record = folder / RECORD
    if not record.exists():
        return set()
    try:
        hashes = dict(json.loads(record.read_bytes()))
    except (TypeError, ValueError) as error:
        raise ToolError(f"{record} is damaged. Choose another folder with -o.") from error
    root = folder.resolve()
    return {
        name
        for name, expected in hashes.items()
        if (path := (root / name).resolve()) == root / name  # Not reached through a link.
        and path.is_relative_to(root)
        and path.is_file()
        and _hash(path) == expected
    }


def _is_taken(folder: Path, name: str) -> bool:
    """Whether something lies at `name`, or a file or link lies where it needs a folder."""
    parents = [folder / parent for parent in Path(name).parents[:-1]]
    return (folder / name).exists() or any(
        path.is_symlink() or path.is_file() for path in [folder / name, *parents]
    )


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
