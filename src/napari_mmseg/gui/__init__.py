"""The napari plugin: the only place that imports Qt or napari."""

import os

# Without this name for X11, Qt 5 reads the program's arguments for each new dialog. PyQt5 5.15.13 has freed them by
# then, and the process can crash.
os.environ.setdefault("RESOURCE_NAME", "napari")
