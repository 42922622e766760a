"""Bayesian Ying-Yang harmony learning of a Gaussian mixture, and the labelling of superpixels that follows it."""
