"""What every other package builds on: images, settings, mixtures, models and states."""
