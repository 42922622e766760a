"""What the mixture sees of an image."""
