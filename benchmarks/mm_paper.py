"""The MM paper's experiments on phantoms, with the preset `mm-paper`."""

import argparse

import matplotlib.pyplot as plt
import numpy as np

from napari_mmseg import scores, segment
from napari_mmseg.samples.phantoms import mondrian, three_classes

SEEDS = 20
ABLATIONS = {
    "both": {},
    "no local weights": {"use_local_weights": False},
    "no global weights": {"use_global_weights": False},
}
STARTING_COUNTS, EPSILONS = range(4, 21, 2), (1, 2, 5, 10, 100, 1000)


def ablations():
    for name, change in ABLATIONS.items():
        runs = []
        for seed in range(SEEDS):
            image, truth = three_classes(18, seed)
            result = segment(image, "mm-paper", max_classes=7, epsilon=5, **change)
            runs.append((scores.rand_index(scores.overlap(result.labels, truth)), result.n_classes, result.iteration))
        rand, counts, iterations = np.array(runs).T
        print(
            f"{name:18} Rand: first {rand[0]:.4f}, median {np.median(rand):.4f}, least {rand.min():.4f}, "
            f"≥ 0.99 in {np.count_nonzero(rand >= 0.99)}; 3 classes in {np.count_nonzero(counts == 3)} of {SEEDS}; "
            f"median iterations {np.median(iterations):.0f}"
        )


def mondrians():
    runs = []
    for seed in range(SEEDS):
        image, truth = mondrian(seed=seed)
        result = segment(image, "mm-paper")
        ari = scores.adjusted_rand_index(scores.overlap(result.labels, truth))
        runs.append((ari, result.global_weights.min(), result.n_classes))
    print("Mondrian: ARI, least ω and count, from", np.min(runs, axis=0).round(3), "to", np.max(runs, axis=0).round(3))


def plot_counts(path):
    image = mondrian()[0]
    figure, axes = plt.subplots(figsize=(6, 3.6), layout="constrained")
    for epsilon in EPSILONS:
        counts = [segment(image, "mm-paper", max_classes=k, epsilon=epsilon).n_classes for k in STARTING_COUNTS]
        axes.plot(STARTING_COUNTS, counts, marker="o", markersize=4, label=f"ε = {epsilon}")
        print(f"ε = {epsilon:<5}", *counts)
    axes.axhline(5, color="grey", linestyle=":", label="true count")
    axes.set(xlabel="starting count K", ylabel="final count", xticks=STARTING_COUNTS)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", help="where to write the plot of the final count against K and ε")
    plot = parser.parse_args().plot
    ablations()
    mondrians()
    plot_counts(plot)
