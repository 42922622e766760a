"""Learn a pixel classifier from brush strokes, on top of a segmentation that was made without them.

The segmentation made without strokes is the *base result*. Its label image is `base_labels`, and its classes are the
*base classes*. The classes of the new result are the *output classes*. The array `class_map` gives, for each base
class, the index of the output class that it corresponds to, or −1 if there is none. A *stroke* is a connected region
of pixels that are painted with one class.

`method.py` is the entry point, `scale/teaching.py` drives it for an image of any size, and `TrainingCache.train`
in `training.py` runs steps 2 to 7.

1. Fit the base result, unless the user painted on one. If the strokes came first, work out `class_map` from how they
   overlap the base classes (`method.py`, `class_matching.py`).
2. Compute a bank of features for every pixel, and keep it for later strokes (`features/bank.py`, `feature_cache.py`).
   A large image gets them only for a sample, under its strokes and where it is looked at (`lazy_features.py`).
3. Turn the painted pixels into weighted training samples (`training_pixels.py`).
4. Find where the strokes disagree with the base result (`disagreements.py`), and settle two simple cases directly. A
   stroke on a separate peak of a base class's histogram splits that class by a threshold (`threshold_splits.py`).
   Paint that is plainly accidental is left out of the training (`accidental_paint.py`).
5. Sample pixels of the base result as further training samples, so that unpainted classes are learnt too
   (`pseudo_labels.py`).
6. Decide how much those samples weigh, and how strongly the base result votes at each pixel. Both fall as the strokes
   contradict the base result (`prior_weights.py`).
7. Train an ensemble of three classifiers (`ensemble.py`, `trees.py`). A `PixelClassifier` holds the ensemble and all
   else that a saved model needs (`pixel_classifier.py`).
8. Predict class probabilities, smooth them within the image's edges (`pooling.py`), add the base result's votes, and
   run the mean field with the painted pixels fixed (`prediction.py`).

A saved model labels another image by computing that image's base labels and features, and running step 8.
`uncertainty.py` suggests where to paint next.

Steps 4 and 5 change the training only if the base result is *trusted*, which means that it is taken as right wherever
nothing is painted. It is trusted if the user saw it before painting, or left one of its classes unpainted.

Array shapes use these letters: B features, N samples, S base classes and K output classes. A saved model calls the
last J. The symbols π, ω and ⟨u⟩ are the local class weights, global class weights and edge weights of `mm/`.
"""
