"""A project file, which brings the window back."""
