"""The window that asks for the true class at each point of a spot check, for one result or for a folder."""
