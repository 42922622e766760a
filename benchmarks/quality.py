"""The mean ARI of `default` on phantoms and real images, beside k-means, and with each of its parts switched off."""

import argparse
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
from labelled import FOLDER_HELP, by_group, phantom_cases, print_row, real_cases
from phantoms import FAMILIES, FLAWED
from scipy import ndimage
from sklearn.cluster import KMeans

from napari_mmseg.corrections.registry import CORRECTIONS
from napari_mmseg.methods.default.method import REFINEMENTS

SEEDS = (101, 102, 103)


def without(name, stand_in):
    return patch(f"napari_mmseg.methods.default.{name}", stand_in), {}


def without_refinement(name):
    return without("method.REFINEMENTS", [step for step in REFINEMENTS if step.name != name])


def ablations():
    return {
        "⟨u⟩": (nullcontext(), {"use_line_process": False}),
        "π": (nullcontext(), {"use_local_weights": False}),
        "artefacts": (nullcontext(), {"exclude_artefacts": False}),
        "shading": (nullcontext(), {"correct_shading": False}),
        "scale": without("method.CORRECTIONS", [kind for kind in CORRECTIONS if kind.name != "scale"]),
        "rims": without("count.rim_classes", lambda *_: np.zeros(1, bool)),
        "spread": without_refinement("looking for a difference in spread"),
        "rare classes": without_refinement("looking for rare classes"),
        "borders": without_refinement("placing the borders"),
    }


def kmeans(case, sigma):
    """k-means with the true count, after a Gaussian blur of each channel."""
    inside = np.ones(case.truth.shape, bool) if case.mask is None else case.mask
    blurred = ndimage.gaussian_filter(case.image.astype(float), sigma, axes=range(case.truth.ndim))
    pixels, labels = blurred[inside].reshape(inside.sum(), -1), np.zeros(inside.shape, int)
    some = np.random.default_rng(0).permutation(pixels)[:50_000]
    labels[inside] = KMeans(case.n_classes, n_init=4, random_state=0).fit(some).predict(pixels)
    return labels


def measure(cases, **settings):
    """The ARI by group, and the share of cases with the right count."""
    runs = [
        (case.ari(found.labels), found.n_classes == case.n_classes)
        for case in cases
        for found in [case.segment(**settings)]
    ]
    return by_group(cases, [ari for ari, _ in runs]), np.mean([right for _, right in runs])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", help=FOLDER_HELP)
    parser.add_argument("--ablations", action="store_true")
    arguments = parser.parse_args()
    suites = {
        "phantoms": phantom_cases(FAMILIES, SEEDS),
        **{Path(folder).name: real_cases(folder) for folder in arguments.folders},
        "flawed": phantom_cases(FLAWED, SEEDS),
    }
    whole = {}
    for name, cases in suites.items():
        whole[name], right = measure(cases)
        print_row(f"{name}, {right:.0%} counts right", whole[name])
        told = [case.ari(case.segment(n_classes=case.n_classes).labels) for case in cases]
        print_row("  told the count", by_group(cases, told))
        for sigma in 1, 2:
            print_row(
                f"  k-means, told, σ = {sigma}", by_group(cases, [case.ari(kmeans(case, sigma)) for case in cases])
            )
    for part, (switched_off, settings) in ablations().items() if arguments.ablations else ():
        with switched_off:
            found = {name: measure(cases, **settings)[0] for name, cases in suites.items()}
        losses = [(whole[name][group] - ari, group, ari) for name in suites for group, ari in found[name].items()]
        loss, group, ari = max(losses)
        means = ", ".join(f"{name} {found[name]['mean']:.3f}" for name in suites)
        print(f"without {part:16} {means}; most hurt: {group}, {ari + loss:.2f} to {ari:.2f}", flush=True)


if __name__ == "__main__":
    main()
