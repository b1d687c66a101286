"""A script that copies the files named on stdin from one folder to another. It uses the standard library alone.

It prints the names of those that were files or links. On a failure it prints that one's path, and exits with its errno.
"""

import os
import stat
import sys

_SMALL_BYTES = 1 << 20


def _copy_file(source: bytes, status: os.stat_result, target: bytes) -> None:
    if stat.S_ISLNK(status.st_mode) or status.st_size > _SMALL_BYTES:
        import shutil

        shutil.copy2(os.fsdecode(source), os.fsdecode(target), follow_symlinks=False)
        return
    # For a small file, shutil's checks cost three times the copy.
    reader = os.open(source, os.O_RDONLY | os.O_NOFOLLOW)
    rest = os.read(reader, status.st_size)
    os.close(reader)
    writer = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, status.st_mode & 0o777)
    while rest:
        rest = rest[os.write(writer, rest) :]
    # With its old time, git need not suspect the file of having changed since it was indexed.
    os.utime(writer, ns=(status.st_mtime_ns, status.st_mtime_ns))
    os.close(writer)


def _copy_all(source: bytes, target: bytes, names: list[bytes]) -> tuple[int, bytes]:
    copied = []
    folders = {b""}
    for name in names:
        path = source + b"/" + name
        folder = name.rpartition(b"/")[0]
        try:
            status = os.lstat(path)
        except OSError:
            continue
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            try:
                if folder not in folders:
                    os.makedirs(target + b"/" + folder, exist_ok=True)
                    folders.add(folder)
                _copy_file(path, status, target + b"/" + name)
            except OSError as error:
                return error.errno or 1, path
            copied.append(name + b"\0")
    return 0, b"".join(copied)


if __name__ == "__main__":
    code, said = _copy_all(
        os.fsencode(sys.argv[1]), os.fsencode(sys.argv[2]), sys.stdin.buffer.read().split(b"\0")[:-1]
    )
    sys.stdout.buffer.write(said)
    sys.exit(code)
