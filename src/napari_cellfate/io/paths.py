"""File names, directory listings and read errors, for every reader."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from napari_cellfate.common.errors import Cancelled, CellfateError

COMPRESSION_SUFFIXES = (".gz", ".bz2", ".xz")
STORE_SUFFIXES = (".geff", ".zarr")
"""Suffixes of directories that are treated as one file."""


def strip_compression_suffix(path: Path) -> Path:
    """Return `path` without a final .gz, .bz2 or .xz."""
    return path.with_suffix("") if path.suffix.lower() in COMPRESSION_SUFFIXES else path


def get_movie_name(path: Path) -> str:
    """Return the default movie name for `path`: its name without format suffixes."""
    path = strip_compression_suffix(path.absolute())
    is_plain_directory = path.is_dir() and path.suffix.lower() not in STORE_SUFFIXES
    return path.name if is_plain_directory else path.stem.removesuffix(".ome")


def list_visible_entries(directory: Path) -> list[Path]:
    """List `directory` in sorted order, without hidden, AppleDouble and Office lock files."""
    hidden_prefixes = (".", "~$", "__MACOSX")
    return sorted(e for e in directory.iterdir() if not e.name.startswith(hidden_prefixes))


def check_path_exists(path: Path) -> None:
    """Raise `CellfateError` if `path` does not exist."""
    if not path.exists():
        raise CellfateError(f"{path} does not exist. Check its name and directory.")


@contextmanager
def translate_read_errors(path: Path, kind: str) -> Iterator[None]:
    """Re-raise a library's exception as a `CellfateError` that names `path` and its `kind`."""
    check_path_exists(path)
    try:
        yield
    except CellfateError, Cancelled:
        raise
    except MemoryError:
        raise CellfateError(
            f"{path} does not fit in this computer's memory. Save each movie in its own file."
        ) from None
    except Exception as error:
        raise CellfateError(
            f"{path} cannot be read as {kind}: {str(error).rstrip('.')}. Check that it is the "
            "right file and is complete, or export it again."
        ) from error


def format_export_origin(path: Path | None) -> str | None:
    """Return how an export names the file `path` that it was made from: "directory/name"."""
    return "/".join(path.absolute().parts[-2:]) if path else None
