"""The one way to write a file, and the one format for saved objects: JSON plus plain arrays in an `.npz`."""

import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from populace.errors import DataError, InputError

FORMAT_VERSION = 2
MAX_ARCHIVE_BYTES = 4 * 2**30

Saved = TypeVar("Saved")
PathLike = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike) -> Generator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block ends well."""
    target = Path(path).resolve()
    # Renaming over a device or a pipe, such as /dev/null, would destroy it.
    in_place = target.exists() and not target.is_file()
    scratch = target if in_place else target.with_name(f".{secrets.token_hex(4)}.{target.name}")
    try:
        yield scratch
        if not in_place:
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    except OSError as error:
        raise InputError(
            f"Could not write {str(path)!r}: {error.strerror or error}. Any earlier file there is unchanged. "
            "Check that the folder exists, is writable and has room."
        ) from error
    finally:
        if not in_place and scratch.exists():
            scratch.unlink()


def save_figure(figure: Any, path: PathLike) -> Path:
    """Write a Matplotlib figure in the format that the suffix names."""
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=120, format=Path(path).suffix[1:].lower())
    return Path(path)


def save_archive(path: PathLike, kind: str, fields: Mapping[str, Any], arrays: Mapping[str, ArrayLike]) -> None:
    """Write `fields` as JSON and `arrays` by name, marked with their `kind` and the format's version."""
    header = json.dumps({"kind": kind, "version": FORMAT_VERSION, "fields": fields}).encode()
    contents = {"header": np.frombuffer(header, np.uint8), **{f"array/{name}": arrays[name] for name in arrays}}
    with replacing(path) as scratch, scratch.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **contents)


def load_archive(path: PathLike, kind: str, build: Callable[[dict[str, Any], dict[str, np.ndarray]], Saved]) -> Saved:
    """Read what `save_archive` wrote and hand it to `build`. Whatever `build` trips over counts as damage."""
    name = repr(str(path))
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            if sum(member.file_size for member in zipfile.ZipFile(file).infolist()) > MAX_ARCHIVE_BYTES:
                raise DataError(f"{name} unpacks to more than the limit of {MAX_ARCHIVE_BYTES // 2**30} GiB.")
            header = json.loads(archive["header"].tobytes())
            if header["kind"] != kind:
                raise DataError(f"{name} holds a saved {header['kind']!r}, not a {kind!r}. Give the right file.")
            if header["version"] > FORMAT_VERSION:
                raise DataError(f"{name} has format version {header['version']}. Upgrade Populace to open it.")
            arrays = {key.removeprefix("array/"): archive[key] for key in archive if key != "header"}
        return build(header["fields"], arrays)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DataError(f"Could not open {name}: {error.strerror}. Check the path.") from error
    except (
        zipfile.BadZipFile, zlib.error, OSError, EOFError, ValueError, LookupError, TypeError, AttributeError,
        RuntimeError, MemoryError,
    ) as error:  # fmt: skip
        raise DataError(
            f"{name} is damaged or is not a saved {kind} ({error}). Restore it from a copy, or make it again."
        ) from error
