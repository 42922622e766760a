"""The parts of the docks, each a thin layer over functions of the core."""
