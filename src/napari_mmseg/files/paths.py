"""One spelling for each path, also where the file system ignores case, as those of Windows and macOS do."""

import os
import unicodedata
from contextlib import suppress
from functools import lru_cache
from pathlib import Path


def located(path: Path) -> Path:
    """Return the absolute path, with each name as its folder lists it. A link keeps its own name."""
    return _as_listed(path.resolve() if path.name in ("", "..") else path.absolute().parent.resolve() / path.name)


def respelt(path: Path) -> Path:
    """Return the path with its last name as its folder lists it, for whatever takes a meaning from that name."""
    return path if path.name in ("", "..") else path.with_name(located(path).name)


def composed(name: str) -> str:
    """Return the name with its accents as a keyboard types them. macOS stores an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def _as_listed(path: Path) -> Path:
    if path == path.parent:
        return path
    folder, name = _as_listed(path.parent), path.name
    if os.path.lexists(folder / name.swapcase()):  # This saves listing the folder where case matters.
        with suppress(OSError):
            names = _listing(folder, folder.stat().st_mtime_ns)
            name = name if name in names or not os.path.lexists(path) else names.get(_folded(name), name)
    return folder / name


@lru_cache(maxsize=64)
def _listing(folder: Path, changed_at: int) -> dict[str, str]:
    """Return the names in a folder, each under its own spelling and under its folded one."""
    names = [path.name for path in folder.iterdir()]
    return {_folded(name): name for name in names} | {name: name for name in names}


def _folded(name: str) -> str:
    """Fold the case and the two ways to encode an accent. The slash keeps the result apart from any real name."""
    return "/" + composed(name).casefold()
