"""A script that works on files and prints what happened, for `python` and `run` to agree on.

file_operations.py SEQUENCES LENGTH
"""

import errno
import json
import mmap
import os
import random
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

import numpy as np

NAMES = ["a", "b", "dir", "dir", ".hid", "é #?%"]
HELD = []


def write(path, mode, text):
    with open(path, mode) as file:
        return file.write(text), file.tell()


def patch(path, position, text):
    with open(path, "r+") as file:
        file.seek(position)
        file.write(text)
        file.seek(0)
        return file.read()


def hold(path, mode):
    HELD.append(open(path, mode, buffering=0))  # noqa: SIM115


def use_held(text):
    """By now the file may have been renamed, replaced or deleted."""
    for file in HELD:
        file.write(text.encode())
        file.seek(0)
    return [(file.read(), os.fstat(file.fileno()).st_size) for file in HELD]


def swap(first, second):
    os.rename(first, "aside")
    os.rename(second, first)
    os.rename("aside", second)


def set_time(path, seconds):
    os.utime(path, (seconds, seconds + 0.25))
    return os.stat(path).st_mtime


def describe(path):
    status = os.lstat(path)
    return oct(status.st_mode), os.path.isfile(path) and os.path.getsize(path), os.path.isdir(path)


def choose_operation(rng):
    """A function and its arguments. Names are few, so that the operations meet."""

    def path():
        name = "/".join(rng.choices(NAMES, k=rng.choice([1, 1, 1, 2])))
        return rng.choice([name] * 12 + [f"{name}/", f"./{name}", f"dir/../{name}"])

    text = str(rng.random())[: rng.randrange(12)]
    return rng.choice(
        [
            *[(write, path(), mode, text) for mode in "wwwax"],
            (patch, path(), rng.randrange(16), text),
            (hold, path(), rng.choice(["r+b", "w+b", "a+b"])),
            (use_held, text),
            (Path.read_text, Path(path())),
            (os.truncate, path(), rng.randrange(16)),
            (os.mkdir, path()),
            (os.makedirs, path()),
            (os.rename, path(), path()),
            (os.replace, path(), path()),
            (swap, path(), path()),
            (shutil.move, rng.choice(NAMES), rng.choice(NAMES)),
            (shutil.copy2, path(), path()),
            (os.remove, path()),
            (os.rmdir, path()),
            (shutil.rmtree, path()),
            (os.symlink, rng.choice(NAMES), path()),
            (os.readlink, path()),
            (os.chmod, path(), rng.choice([0o700, 0o755])),
            (set_time, path(), rng.randrange(10**9)),
            (describe, path()),
            (list_folder, path()),
        ]
    )


def list_folder(path):
    with os.scandir(path) as entries:
        return sorted((each.name, each.is_symlink(), each.is_dir()) for each in entries)


def random_sequence(seed, length):
    rng = random.Random(seed)
    for _ in range(length):
        report(*choose_operation(rng))
    while HELD:
        HELD.pop().close()


def report(function, *arguments):
    try:
        outcome = function(*arguments)
    except OSError as error:
        outcome = type(error).__name__, errno.errorcode.get(error.errno)
    print(json.dumps([function.__name__, arguments, outcome], default=str))


def rename_the_working_folder():
    os.makedirs("before/inner")
    os.chdir("before/inner")
    os.rename("../../before", "../../after")
    write("kept", "w", "here")
    where = Path.cwd().parts[-2:]
    os.chdir("../..")
    return where


def save_through_temporary_files():
    with tempfile.NamedTemporaryFile("w", delete=False) as file:
        file.write("whole")
    shutil.move(file.name, "moved")
    folder = tempfile.mkdtemp()
    write(f"{folder}/part", "w", "part")
    os.chmod(f"{folder}/part", 0o640)
    os.rename(folder, "staged")
    return os.path.exists(file.name), os.path.exists(folder)


def reach_a_file_through_a_temporary_link():
    with tempfile.TemporaryDirectory() as folder:
        os.symlink(os.getcwd(), f"{folder}/link")
        return write(f"{folder}/link/linked", "w", "text")


def use_a_link_out_of_the_folder():
    write("../dataset/new", "w", "new")
    return Path("../dataset/old").resolve(strict=True).read_text(), sorted(os.listdir("../dataset"))


def map_files():
    np.save("array.npy", np.arange(5_000_000, dtype="f4"))  # More than one request carries.
    array = np.load("array.npy", mmap_mode="r+")
    array[-1] = 7
    array.flush()
    array[-2] = 6
    with open("bystander", "w"):  # It would get the number that NumPy has closed.
        del array
    write("mapped", "w", "abcdef")
    with open("mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[1:3] = b"XY"
    return np.load("array.npy")[-2:].tolist()


def use_a_database():
    database = sqlite3.connect("data.db")
    with database:
        database.execute("create table t as select 42")
    rows = database.execute("select * from t").fetchall()
    database.close()
    os.remove("data.db")  # Its bytes tell the version of SQLite.
    return rows


def read_what_another_handle_wrote():
    write("shared", "w", "old")
    with open("shared") as reader, open("shared", "a") as writer:
        copy = os.dup(writer.fileno())
        writer.close()
        os.write(copy, b" and new")
        os.fsync(copy)
        os.close(copy)
        return reader.read()


def copy_a_tree():
    shutil.copytree("after", "copy", symlinks=True)
    os.symlink("inner/kept", "copy/link")
    shutil.copytree("copy", "second", symlinks=True)
    return os.path.samefile("second/link", "second/inner/kept"), os.path.samefile("copy", "second")


def main(sequences, length):
    for seed in range(sequences):
        os.chdir(f"start{seed}")
        random_sequence(seed, length)
        os.chdir("..")
    os.mkdir("programs")
    os.chdir("programs")
    for program in PROGRAMS:
        report(program)


PROGRAMS = [
    rename_the_working_folder,
    save_through_temporary_files,
    reach_a_file_through_a_temporary_link,
    use_a_link_out_of_the_folder,
    map_files,
    use_a_database,
    read_what_another_handle_wrote,
    copy_a_tree,
]

if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
