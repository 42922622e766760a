"""Reference segmentations on disk, and which image each belongs to."""
