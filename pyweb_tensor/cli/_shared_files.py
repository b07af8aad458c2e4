"""The host's side of `_web/host-files.js`: makes a script's file calls on the real disk.

Each call is one request, which the script waits for. So the operating system decides what a call
does and how it fails, and nothing is left to save when the script ends.
"""

import base64
import errno
import json
import os
import secrets
import shutil
import stat
import threading
from collections.abc import Callable, Iterable
from http import HTTPStatus
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

from pyweb_tensor.cli._server import StaticHandler

# Pyodide keeps its own files in these.
NEVER_SHARED = ("/", "/dev", "/lib", "/proc")
WRITING_FLAGS = {"O_WRONLY", "O_RDWR", "O_CREAT", "O_TRUNC"}
LARGEST_SENT_ON_OPENING = 1 << 18


def guest_path(path: PurePath) -> str:
    """The same path inside Pyodide. One on a Windows drive starts as `/C:/` does."""
    if path.drive.endswith(":"):
        return f"/{path.drive[-2:].upper()}/{'/'.join(path.parts[1:])}".removesuffix("/")
    return path.as_posix().replace("//", "/UNC:/", 1) if path.drive else path.as_posix()


def host_path(path: str, windows: bool = os.name == "nt") -> str:
    """The inverse of `guest_path`. It is text, since a Path would drop a slash at the end."""
    if not windows:
        return path
    drive, _, rest = path.removeprefix("/").partition("/")
    return f"//{rest}" if drive == "UNC:" else f"{drive}/{rest}"


class SharedFiles:
    """The calls that a script can make on the files within some folders.

    A link that the user has put there is followed, as `python` would, even out of the folders.
    """

    def __init__(self, folders: Iterable[Path]) -> None:
        self.folders: list[Path] = []
        self.descriptors: set[int] = set()
        self.lock = threading.Lock()
        for folder in folders:
            self._share(folder)
        self.calls: dict[str, Callable[..., Any]] = {
            "open": self._open,
            "close": self.close_file,
            "read": self._read,
            "write": self._write,
            "fsync": lambda file: os.fsync(self._file(file)),
            "stat": lambda file, follow: _describe(
                os.stat(self._file(file), follow_symlinks=follow)
            ),
            "access": lambda path, mode: os.access(self._path(path), mode),
            "chmod": lambda file, mode: os.chmod(self._file(file), mode),
            "truncate": lambda file, size: os.truncate(self._file(file), size),
            "utime": self._utime,
            "usage": lambda path: shutil.disk_usage(self._path(path)),
            "list": self._list,
            "mkdir": lambda path, mode: os.mkdir(self._path(path), mode),
            "rmdir": lambda path: os.rmdir(self._path(path)),
            "unlink": lambda path: os.unlink(self._path(path)),
            "rename": self._rename,
            "symlink": self._symlink,
            "readlink": self._readlink,
            "realpath": lambda path: self._share(Path(self._path(path)).resolve()),
            "folders": self.guest_folders,
            "stdin": lambda: os.read(0, 1 << 20),
        }

    def guest_folders(self) -> list[str]:
        return [guest_path(folder) for folder in self.folders]

    def close(self) -> None:
        """Closes the files that the script left open."""
        with self.lock:
            while self.descriptors:
                os.close(self.descriptors.pop())

    def _is_shared(self, path: str | Path) -> bool:
        return any(
            any(Path(resolve(path)).is_relative_to(folder) for folder in self.folders)
            for resolve in (os.path.normpath, os.path.realpath)
        )

    def _share(self, path: Path) -> str:
        """Lets the script use `path`, which is how it reaches a link's target by that name."""
        is_new = not any(path.is_relative_to(folder) for folder in self.folders)
        if is_new and guest_path(path) not in NEVER_SHARED:
            self.folders.append(path)
        return guest_path(path)

    def _path(self, path: str) -> str:
        if not self._is_shared(path := host_path(path)):
            raise _error(errno.EACCES)
        return path

    def _descriptor(self, descriptor: int) -> int:
        if descriptor not in self.descriptors:
            raise _error(errno.EBADF)
        return descriptor

    def _file(self, file: str | int) -> Any:
        return self._path(file) if isinstance(file, str) else self._descriptor(file)

    def _open(self, path: str, flags: list[str], mode: int) -> dict[str, Any]:
        """A folder gets no descriptor, as Windows has none. A small file's bytes come along."""
        path = self._path(path)
        is_barred_link = "O_NOFOLLOW" in flags and os.path.islink(path)
        if WRITING_FLAGS.isdisjoint(flags) and not is_barred_link and os.path.isdir(path):
            os.scandir(path).close()  # It has to be readable.
            return {"descriptor": None, "status": _describe(os.stat(path))}
        bits = sum(getattr(os, name, 0) for name in {*flags, "O_BINARY"})
        self.descriptors.add(descriptor := os.open(path, bits, mode))
        status = os.fstat(descriptor)
        opened = {"descriptor": descriptor, "status": _describe(status)}
        is_small = stat.S_ISREG(status.st_mode) and 0 < status.st_size <= LARGEST_SENT_ON_OPENING
        if is_small and "O_WRONLY" not in flags:
            opened["contents"] = base64.b64encode(os.read(descriptor, status.st_size)).decode()
        return opened

    def close_file(self, descriptor: int) -> None:
        with self.lock:
            self.descriptors.remove(self._descriptor(descriptor))
            os.close(descriptor)

    def _seek(self, descriptor: int, position: int | None) -> int:
        self._descriptor(descriptor)
        if position is not None:
            os.lseek(descriptor, position, os.SEEK_SET)
        return descriptor

    def _read(self, descriptor: int, position: int | None, length: int) -> bytes:
        return os.read(self._seek(descriptor, position), length)

    def _write(self, descriptor: int, position: int | None, data: bytes) -> int:
        with self.lock:  # So that the end of the run waits for it.
            return os.write(self._seek(descriptor, position), data)

    def _utime(self, path: str, accessed: float | None, modified: float | None) -> None:
        """The times are in milliseconds. None keeps one as it is."""
        old = Path(path := self._path(path)).stat()
        os.utime(
            path,
            (
                old.st_atime if accessed is None else accessed / 1000,
                old.st_mtime if modified is None else modified / 1000,
            ),
        )

    def _list(self, path: str) -> list[tuple[str, int, str]]:
        """The name, type and inode of each entry."""
        with os.scandir(self._path(path)) as entries:
            return [(entry.name, _file_type(entry), str(entry.inode())) for entry in entries]

    def _rename(self, source: str, target: str) -> list[str]:
        """Returns both paths with no link on the way, as those of open folders are."""
        paths = self._path(source), self._path(target)
        real = [
            guest_path(Path(os.path.realpath(path.parent), path.name)) for path in map(Path, paths)
        ]
        os.replace(*paths)
        return real

    def _symlink(self, target: str, path: str) -> None:
        path = self._path(path)
        target = host_path(target) if target.startswith("/") else target
        # Elsewhere, a path means one file to the script and another to this process.
        if not self._is_shared(reached := Path(path).parent / target):
            raise _error(errno.EACCES)
        os.symlink(target, path, target_is_directory=reached.is_dir())

    def _readlink(self, path: str) -> str:
        target = os.readlink(path := self._path(path))
        self._share(Path(os.path.normpath(Path(path).parent.resolve() / target)))
        return guest_path(Path(target)) if Path(target).drive else target


class SharedFilesHandler(StaticHandler):
    """Takes calls as POST requests to a secret address, from pages of its own origin alone.

    The header X-Call has the call's name and arguments, and the body the bytes to write. X-Closed
    lists files to close first: one that was only read needs no request of its own.
    """

    # A script makes many small calls, which share one connection.
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __init__(self, *args: Any, files: SharedFiles, address: str, **options: Any) -> None:
        self.files, self.address = files, address
        super().__init__(*args, **options)

    def do_POST(self) -> None:
        is_own_page = self.headers["Origin"] == f"http://{self.headers['Host']}"
        if not (is_own_page and secrets.compare_digest(self.path.encode(), self.address.encode())):
            self.send_error(HTTPStatus.FORBIDDEN)
            return
        name, *arguments = json.loads(unquote(self.headers["X-Call"]))
        data = self.rfile.read(int(self.headers["Content-Length"]))
        try:
            for descriptor in json.loads(self.headers.get("X-Closed", "[]")):
                self.files.close_file(descriptor)
            result = self.files.calls[name](*arguments, *([data] if name == "write" else []))
        except OSError as error:
            self.reply(HTTPStatus.CONFLICT, errno.errorcode.get(error.errno or 0, "EIO"))
        else:
            self.reply(HTTPStatus.OK, result)

    def reply(self, status: HTTPStatus, result: object) -> None:
        body = result if isinstance(result, bytes) else json.dumps(result).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/octet-stream")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _error(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def _file_type(entry: os.DirEntry[str]) -> int:
    return stat.S_IFLNK if entry.is_symlink() else stat.S_IFDIR if entry.is_dir() else stat.S_IFREG


def _describe(status: os.stat_result) -> dict[str, object]:
    """In Emscripten's terms. An inode can be too large for a JavaScript number, so it is text."""
    return {
        "dev": status.st_dev % 2**32,
        "ino": str(status.st_ino),
        "mode": status.st_mode,
        "nlink": status.st_nlink,
        "size": status.st_size,
        "blocks": -(-status.st_size // 512),
        "times": [status.st_atime_ns / 1e6, status.st_mtime_ns / 1e6, status.st_ctime_ns / 1e6],
    }
