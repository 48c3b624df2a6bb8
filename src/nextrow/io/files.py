"""Atomic writes that replace only what nextrow wrote, locks, and content digests."""

import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import platformdirs
import xxhash
from filelock import FileLock, Timeout

from nextrow.engine.errors import NextrowError

# Beside each output, this folder keeps the digest that shows the output to be ours.
RECEIPTS = ".nextrow"
# A scratch folder's process locks this file in it. Locks may not reach across a shared disk.
_SCRATCH, _OWNER = ".partial-", f".nextrow-{socket.gethostname()}.lock"

# Large files are fingerprinted in pieces, several at once. Stored digests depend on this size.
_PIECE_BYTES, _READ_BYTES = 64 << 20, 1 << 19

PathLike = str | os.PathLike[str]


def cache_folder() -> Path:
    return Path(os.environ.get("NEXTROW_CACHE") or platformdirs.user_cache_dir("nextrow"))


def digest(*paths: Path) -> str:
    """A fingerprint of the contents of files, or of all files in folders."""
    files = [
        file for path in paths for file in (sorted(path.rglob("*")) or [path]) if file.is_file()
    ]
    pieces = [(f, start) for f in files for start in range(0, f.stat().st_size + 1, _PIECE_BYTES)]
    if len(pieces) == len(files):
        return digest_of_text(*map(_digest_of_piece, pieces))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as threads:
        return digest_of_text(*threads.map(_digest_of_piece, pieces))


def _digest_of_piece(piece: tuple[Path, int]) -> str:
    hasher = xxhash.xxh3_128()
    with piece[0].open("rb") as stream:
        stream.seek(piece[1])
        for _ in range(_PIECE_BYTES // _READ_BYTES):
            hasher.update(stream.read(_READ_BYTES))
    return hasher.hexdigest()


def digest_of_text(*parts: str) -> str:
    return xxhash.xxh3_128_hexdigest("\0".join(parts).encode())


@cache
def source_digest(*packages: str) -> str:
    """A fingerprint of our own code, so that a cache never outlives what filled it."""
    root = Path(__file__).parents[1]
    return digest(*(file for name in packages for file in sorted((root / name).rglob("*.py"))))


def is_as_written(path: Path) -> bool | None:
    """Whether `path` holds what nextrow last wrote there. None if there is no receipt."""
    receipt = _receipt(path)
    return digest(path).encode() in receipt.read_bytes().split() if receipt.is_file() else None


def check_replaceable(path: Path) -> None:
    """Raise unless `path` is free, or holds exactly what nextrow last wrote there."""
    for parent in path.parents:
        if parent.is_file():
            raise NextrowError(f"{path}: cannot be written, because {parent} is a file")
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not is_as_written(path):
        raise NextrowError(
            f"{path}: already exists, and is not as nextrow wrote it; move it or use another name"
        )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Wait until no other command is writing to `folder`. A killed command's lock lapses."""
    file = folder.resolve() / RECEIPTS / "lock"
    made = [place for place in file.parents if not place.exists()]
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"{folder}: waiting for another command that is writing here", file=sys.stderr)
        lock.acquire()
    try:
        yield
    except BaseException:
        # Work that failed before it wrote anything leaves no folder behind.
        if made and [*made[-1].rglob("*")] == [*made[-2::-1], file]:
            shutil.rmtree(made[-1], ignore_errors=True)
        raise
    finally:
        lock.release()


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A scratch folder on the same disk as `folder`, so that a rename out of it is atomic."""
    parent = _nearest_existing(folder)
    _sweep(parent)
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=parent) as scratch,
        FileLock(Path(scratch, _OWNER)),
    ):
        yield Path(scratch)


def _sweep(folder: Path) -> None:
    """Delete the scratch folders of this machine's killed processes."""
    for owner in folder.glob(f"{_SCRATCH}*/{_OWNER}"):
        # One that was made a moment ago may not be locked yet.
        with suppress(OSError):
            if time.time() - owner.parent.stat().st_mtime > 2:
                with FileLock(owner, blocking=False):
                    shutil.rmtree(owner.parent)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a path to write a file or folder at. It becomes `path` only if the block succeeds."""
    check_replaceable(path)
    with staging(path.parent) as scratch:
        draft = scratch / path.name
        yield draft
        check_replaceable(path)
        receipt, new = _receipt(path), digest(draft)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        # Both digests stand while the rename happens, so a crash cannot disown the output.
        with receipt.open("a") as stream:
            stream.write(f"\n{new}\n")
        if path.is_dir():
            path.rename(scratch / f"{path.name}.old")
        draft.replace(path)
        (scratch / RECEIPTS).write_text(new)
        (scratch / RECEIPTS).replace(receipt)


@contextmanager
def replacing_all(folder: Path, names: Sequence[str]) -> Iterator[dict[str, Path]]:
    """`replacing` for several names. The first takes its place last, so it marks a whole set."""
    with ExitStack() as stack:
        yield {name: stack.enter_context(replacing(folder / name)) for name in names}
        remove_output(folder / names[0])


@contextmanager
def creating(folder: Path) -> Iterator[Path]:
    """Like `replacing`, for a folder named after its content: if another process wins, so be it."""
    with staging(folder.parent) as scratch:
        draft = scratch / folder.name
        draft.mkdir()
        yield draft
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise


def remove_output(path: Path) -> None:
    """Delete an earlier output that a new result has outdated."""
    check_replaceable(path)
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    _receipt(path).unlink(missing_ok=True)


def _receipt(path: Path) -> Path:
    return path.parent / RECEIPTS / f"{path.name}.digest"


def _nearest_existing(folder: Path) -> Path:
    folder = folder.absolute()
    return next(place for place in (folder, *folder.parents) if place.is_dir())
