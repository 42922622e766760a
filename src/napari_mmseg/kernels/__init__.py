"""Compiled building blocks: explicit vectors, fast maths, filters and threads."""
