"""The parts of the Segment dock. None imports another: they share only the session and its document."""
