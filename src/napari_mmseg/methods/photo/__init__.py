"""The regions of a photograph: watershed superpixels, merged by colour, texture and their borders."""
