"""The sites that carry features, which are pixels, cells or superpixels, and which of them are neighbours."""
