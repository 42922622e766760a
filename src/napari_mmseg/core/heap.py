"""Give memory that is no longer used back to the system."""

import ctypes
import sys


def release_free_memory() -> None:
    """glibc keeps what each thread has freed, so one pass over blocks would otherwise add to the peak of the next."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)) is not None:
        trim(0)
