"""Classes that strokes teach."""
