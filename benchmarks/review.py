"""How well the review's order follows the true error, as Spearman's rank correlation within each set.

found   the classes that are found in one image, carried to all of its set
taught  the classes that strokes teach in one image, carried to all of its set
own     classes that are found in each image

Each of a set's first two images makes a model in turn. An image that a model refuses is left out.
"disagreement" is a sign that the review does not use: 1 minus the ARI between the carried and the image's own classes.
"""

import argparse
from collections import defaultdict
from itertools import groupby

import numpy as np
from labelled import FOLDER_HELP, best_meanings, carried, real_cases, taught
from scipy.stats import spearmanr

from napari_mmseg import scores
from napari_mmseg.batch import Recipe
from napari_mmseg.batch.ledger import Record
from napari_mmseg.batch.review import evidence, ranked, share_signs, uncertainty_signs

FEWEST = 4  # A rank correlation among fewer images says nothing.


def judged(results, errors, terms):
    """Return the rank correlation of each sign with the errors, and the error of each image by whether it is marked."""
    records = {}
    for name, result in results.items():
        measured = Recipe().measure(result)
        records[name] = Record(recipe=terms, table=measured.tables["classes"], review=evidence(measured, ""))
    verdicts = ranked(records)
    signs = {"order": {verdict.name: verdict.concern for verdict in verdicts}}
    for title, kind in ("uncertainty", uncertainty_signs), ("shares", share_signs):
        signs[title] = {name: level for name, (level, _) in kind(records).items()}
    row = {title: correlation(levels, errors) for title, levels in signs.items() if levels}
    return row, [(bool(verdict.reasons), errors[verdict.name]) for verdict in verdicts]


def correlation(levels, errors):
    return spearmanr(list(levels.values()), [errors[name] for name in levels]).statistic


def folders_of(cases):
    """Yield the route, the row of correlations and the marks for each batch that can be made of one set."""
    own = {case.name: case.segment(n_classes=case.n_classes) for case in cases}
    meanings = {case.name: best_meanings(own[case.name], case) for case in cases}
    yield "own", *judged(own, {case.name: case.error(meanings[case.name][own[case.name].labels]) for case in cases}, {})
    for first in cases[:2]:
        for route, (made, meaning) in ("found", (own[first.name], meanings[first.name])), ("taught", taught(first)):
            applied = list(carried(made.model, cases))
            if len(applied) >= FEWEST:
                results = {case.name: result for case, result in applied}
                errors = {case.name: case.error(meaning[result.labels]) for case, result in applied}
                row, marks = judged(results, errors, {"model": route})
                overlaps = {name: scores.overlap(result.labels, own[name].labels) for name, result in results.items()}
                differences = {name: 1 - scores.adjusted_rand_index(table) for name, table in overlaps.items()}
                yield route, row | {"disagreement": correlation(differences, errors)}, marks


def report(folder):
    rows, marks = defaultdict(list), defaultdict(list)
    for _, members in groupby(real_cases(folder), lambda case: case.group):
        if len(cases := list(members)) >= FEWEST:
            for route, row, own_marks in folders_of(cases):
                rows[route].append(row)
                marks[route] += own_marks
    for route, own in rows.items():
        means = ", ".join(f"{title} {np.nanmean([row[title] for row in own]):.2f}" for title in own[0])
        marked, others = ([error for is_marked, error in marks[route] if is_marked == kind] for kind in (True, False))
        wrong = f"{np.mean(marked):.0%} of their pixels are wrong, and " if marked else ""
        print(f"{folder}, {route}, {len(own)} batches: {means}")
        print(
            f"  {len(marked)} of {len(marks[route])} are marked; {wrong}{np.mean(others):.0%} of the others'",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", nargs="+", help=FOLDER_HELP)
    for each in parser.parse_args().folders:
        report(each)
