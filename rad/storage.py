"""Writing that survives a crash, and folders that the product owns."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rad.errors import InputError

FORMAT_VERSION = 1

PathLike = str | os.PathLike[str]


def local_path(path: PathLike) -> Path:
    """An absolute path, since workers do not share the caller's working folder."""
    if "://" in os.fspath(path):
        raise InputError(f"{path} is a URI. Give a local path, or one that every node mounts.")
    # A linked manifest's audio lies beside the link, so the last part is not resolved.
    absolute = Path(os.path.expanduser(path)).absolute()  # noqa: PTH111
    return absolute.resolve() if absolute.is_dir() else absolute.parent.resolve() / absolute.name


def one_or_more(paths: PathLike | Sequence[PathLike]) -> Sequence[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def output_path(path: PathLike) -> Path:
    resolved = local_path(path)
    if "runtime_resources/working_dir_files" in resolved.as_posix():
        raise InputError(
            f"{path} lies in the job's temporary copy of its working folder, which Ray deletes. "
            "Give an absolute path for the output."
        )
    return resolved


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft file or folder, which takes the name `path` only once it is whole."""
    draft = path.with_name(f".{path.name}.draft")
    path.parent.mkdir(parents=True, exist_ok=True)
    _discard(draft)
    try:
        yield draft
        for file in [draft, *draft.rglob("*")]:
            if file.is_file():
                with file.open("rb") as written:
                    os.fsync(written.fileno())
        draft.replace(path)
    finally:
        _discard(draft)


def _discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


@contextmanager
def owning(folder: Path, kind: str, wait: bool = False) -> Iterator[None]:
    """Hold an output folder: one that is new, empty, or was made to hold a `kind`."""
    marker = folder / f".rad-{kind.replace(' ', '-')}"
    if folder.is_file() or (folder.is_dir() and any(folder.iterdir()) and not marker.is_dir()):
        raise InputError(f"{folder} exists and is not a {kind}. Choose a new or empty folder.")
    marker.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(marker / "lock").acquire(blocking=wait)
    except Timeout:
        raise InputError(f"Another run is writing to {folder}. Wait for it to end.") from None
    with lock:
        yield


def share_folder(source: Path, target: Path, without: Sequence[str] = ()) -> None:
    """Copy files that never change, as hard links where the file system allows."""

    def share(file: str, copy: str) -> None:
        try:
            os.link(Path(file).resolve(), copy)
        except OSError:
            shutil.copy2(file, copy)

    shutil.rmtree(target, ignore_errors=True)
    with replacing(target) as draft:
        shutil.copytree(source, draft, ignore=shutil.ignore_patterns(*without), copy_function=share)


def write_json(path: Path, document: dict[str, Any]) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(document, indent=1) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
    except ValueError:
        document = None
    if not isinstance(document, dict):
        raise InputError(f"{path} is damaged. Restore it, or make it again.")
    return document


def read_versioned(path: Path, kind: str) -> dict[str, Any]:
    """The JSON file that describes a stored `kind`."""
    if not path.is_file():
        raise InputError(
            f"{path.parent} is not a finished {kind}: it has no {path.name}. Check the path."
        )
    document = read_json(path)
    version = document.get("format_version")
    if version != FORMAT_VERSION:
        raise InputError(
            f"The {kind} {path.parent} has format {version}, and this release reads format "
            f"{FORMAT_VERSION}. Upgrade rad-rais."
        )
    return document


def file_digest(path: PathLike) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
