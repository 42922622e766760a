"""The Inspect view, which covers napari's canvas with the model's maps side by side."""
