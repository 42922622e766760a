"""Find all the objects that are like a few examples.

`strokes` turns the examples into strokes, from which a classifier learns the class. `learning` then chooses how to
split that class and how small an object may be. With the extra `deep`, `deep` has SAM outline each object again.
"""
