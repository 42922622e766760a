"""The default method: the count of classes, the light, and the classes that the criterion cannot see."""
