"""The fold of the Objects tab for rings, cells, spots, ratios and positive objects."""
