"""Images beyond memory: the limits, a sample to fit on, and tiles to label."""
