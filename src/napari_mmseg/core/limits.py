"""What fits in memory, and what is refused outright. Everything here works from shapes alone."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from napari_mmseg.core.presets import PRESETS
from napari_mmseg.core.settings import Settings

MAX_PIXELS = 2**38
MAX_CHANNELS = 2048
MAX_FEATURES = 11  # the most features that a mixture is fitted on
MOST_STAINS = 8  # An image with more channels than this is treated as spectral.
MEMORY_VARIABLE = "MMSEG_MEMORY"

_PER_FEATURE = 12  # bytes per pixel
_OWN_CGROUPS, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


class NeedsTiles(ValueError):
    """Some work on a whole image would pass the memory limit. The caller may be able to do it in tiles."""


def memory_limit() -> int:
    """Return the bytes that a run may use: the user's limit, or else half of the machine's memory if that is free."""
    if given := os.environ.get(MEMORY_VARIABLE):
        return parse_size(given)
    machine = psutil.virtual_memory()
    return int(min(0.8 * machine.available, 0.5 * min([machine.total, *_imposed_limits()])))


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([KMGT])(I?B)?", text.strip().upper())
    if not match or not float(match[1]):
        raise ValueError(f"The memory limit must be a size such as 8GiB or 500MB, not {text!r}.")
    return int(float(match[1]) * (1000 if match[3] == "B" else 1024) ** ("KMGT".index(match[2]) + 1))


def format_size(n_bytes: float) -> str:
    return f"{n_bytes / 2**30:,.1f} GiB" if n_bytes >= 2**30 else f"{n_bytes / 2**20:.0f} MiB"


def bytes_per_pixel(n_channels: int, dtype: np.dtype, settings: Settings) -> int:
    fixed, per_class = PRESETS[settings.preset].memory
    n_classes = settings.n_classes or settings.max_classes
    features = _PER_FEATURE * min(n_channels, MAX_FEATURES)
    return fixed + per_class * n_classes + features + n_channels * np.dtype(dtype).itemsize


def memory_needed(shape: tuple[int, ...], dtype: np.dtype, channel_axis: int | None, settings: Settings) -> int:
    """Estimate the bytes that a run on the whole image needs."""
    n_channels = 1 if channel_axis is None else shape[channel_axis]
    return math.prod(shape) // n_channels * bytes_per_pixel(n_channels, dtype, settings)


def check_size(shape: tuple[int, ...], channel_axis: int | None) -> None:
    n_channels = 1 if channel_axis is None else shape[channel_axis]
    if n_channels > MAX_CHANNELS:
        raise ValueError(
            f"The image has {n_channels:,} channels, and the limit is {MAX_CHANNELS:,}. Is the right axis named?"
        )
    if math.prod(shape) > MAX_PIXELS * n_channels:
        raise ValueError(f"Shape {shape} is past the limit of {MAX_PIXELS:,} pixels. Segment a part of the image.")


def _imposed_limits() -> list[int]:
    """Return the memory limits that a container, a scheduler such as Slurm, or `ulimit -v` imposes."""
    limits = []
    for path in _cgroup_limit_files():
        with suppress(OSError, ValueError):  # A cgroup without a limit has no such file, or the word "max" in it.
            limits.append(int(path.read_bytes()))
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return [limit for limit in limits if limit > 0]


def _cgroup_limit_files() -> Iterator[Path]:
    """Yield the files of this process's cgroup and of all above it. Slurm limits the job, and runs us in a step."""
    lines = os.fsdecode(_OWN_CGROUPS.read_bytes()).splitlines() if _OWN_CGROUPS.exists() else []
    for line in lines:
        _, controllers, name = line.split(":", 2)
        own = Path(name.lstrip("/"))
        for group in (own, *own.parents):
            if not controllers:  # version 2
                yield _CGROUPS / group / "memory.max"
            elif "memory" in controllers.split(","):
                yield _CGROUPS / "memory" / group / "memory.limit_in_bytes"
