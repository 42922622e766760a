"""Connected regions of a photograph: the evidence for their borders, and the order in which they merge."""
