"""The MM mixture: its updates and their compiled kernels."""
