"""A module per format, each imported on demand, since most of a short run would go on loading their libraries.

Each has `read_stored(path, series)`. One whose images may lie in several files also has `files_of(path, series)`.
"""
