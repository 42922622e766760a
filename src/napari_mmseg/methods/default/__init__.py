"""The preset `default`, for scientific images. `method.py` lists its steps in order, and is the place to start."""
