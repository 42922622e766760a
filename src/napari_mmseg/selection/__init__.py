"""Starting points, the count and the class hierarchy."""
