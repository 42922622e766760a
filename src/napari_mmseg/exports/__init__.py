"""Results for other programs and for print: figures, GeoJSON for QuPath, and ROI sets for Fiji."""
