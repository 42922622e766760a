"""Questions to ask of a result: measurements, comparisons and other views of it. Each works without the window."""
