"""What is left out of an image or evened out in it, so that its classes can be told apart by their values.

Before a fit, in this order:

1. `exclusion` leaves out what is not specimen. It finds it with `padding`, `marks` and `specks`.
2. `survey` draws the sample that everything else is estimated on, without its `hot_pixels`.
3. Each `Correction` in `registry` changes the pixel values: `flicker`, `shading` and `scale`.

Two more corrections need the classes, so they follow the descent, and act on the features: `soft_edges` and
`local_means`.
"""
