"""What is taken out of an image, or evened out, so that its classes can be told apart by value."""
