"""Bayesian Ying-Yang harmony learning of a Gaussian mixture, and the labelling of superpixels that follows it.

Equation numbers in this package refer to:

S. Zhu, J. Zhao, L. Guo and Y. Zhang, "Unsupervised natural image segmentation via Bayesian Ying-Yang harmony learning
theory", Neurocomputing, 2013.

The part of the paper that was available gives the harmony (eq. 4) and the prior (eqs. 6 to 9), but not the update
rules. Those, and every constant, are derived or chosen here, so this is a reconstruction and not the authors' exact
method.
"""
