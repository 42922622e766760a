"""The MM mixture: its updates and their compiled kernels.

Equation and section numbers in this package refer to:

G. Sfikas, C. Nikou, N. Galatsanos and C. Heinrich, "Majorization-Minimization mixture model determination in image
segmentation", CVPR 2011.

The symbols are the paper's. A site is a pixel, voxel or superpixel, with features x.

- ⟨z⟩ is the posterior probability of a class at a site (eq. 9).
- π are the local weights, one per class and site, and ω the global weights, one per class (eq. 2). y = Σⱼ ωⱼπⱼ.
- Δ is the difference of π between neighbours. It follows a Student-t law with scale β² and ν degrees of freedom (eq.
  4).
- ⟨u⟩ is the line process: the weight of the link between two neighbours, which is low across an edge (section 2.1).
- α₀ is the parameter of the Dirichlet prior on ω (eq. 5). A negative α₀ prunes classes.

`ascent`, `updates` and the `paper_*` modules are the published method, which the presets mm-paper and
mm-paper-superpixels run. Each departure from the text is explained where it is made, and docs/mm-paper.md lists them
all. The other presets use the variant in `mean_field`.
"""
