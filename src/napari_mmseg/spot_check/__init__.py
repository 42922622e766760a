"""Error bars for the classes' shares, from a person's answers at a stratified sample of points.

Each class has two strata: its pixels near a border, where most mistakes are, and the rest. The true classes within a
stratum get a Dirichlet posterior, and the strata are added up by their known sizes. Neither step takes the labels to be
right. Wrong labels only make the strata less pure, and so the intervals wider.

`drawing.py` draws the points, `estimation.py` turns the answers into intervals, and `check.py` does both for a result.
"""
