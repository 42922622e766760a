"""Cell assays: sets of objects that belong to the main objects, and columns that are derived from others.

`steps.py` has what a user can ask for, and `assay.py` carries it out.
"""
