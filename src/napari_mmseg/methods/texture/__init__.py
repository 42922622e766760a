"""Classes that differ in pattern, fitted on a filter bank per cell."""
