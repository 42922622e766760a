"""Textures as classes: a lattice of cells, the search for classes on it, and the way back to the pixels."""
