"""The plots of the Explore tab."""
