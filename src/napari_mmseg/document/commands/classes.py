"""Commands on the classes of the current result."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from napari_mmseg import steering
from napari_mmseg.analysis.script import Code, call, import_of
from napari_mmseg.core.state import State
from napari_mmseg.document.commands.fits import classes_in
from napari_mmseg.document.document import Document
from napari_mmseg.document.jobs import Finished, Job, with_result
from napari_mmseg.document.work import Work

COUNTING = "changing the count"


def rename(document: Document, label: int, name: str) -> None:
    result = document.work.own.require_result().edited(steering.rename, label, name)
    document.do("renaming a class", with_result(document.work, result))


def recolour(document: Document, label: int, colour: str) -> None:
    result = document.work.own.require_result().edited(steering.recolour, label, colour)
    document.do("recolouring a class", with_result(document.work, result))


def set_hidden(document: Document, class_ids: Collection[int]) -> None:
    work = document.work
    result = replace(work.own.require_result(), hidden=frozenset(class_ids))
    document.do("showing or hiding a class", work.changed(work.current, result=result), by_hand=False)


def merge(document: Document, labels: list[int]) -> None:
    result = document.work.own.require_result().edited(steering.merge, labels)
    outcome = f"Merged {len(labels)} classes, which leaves {result.state.n_classes}."
    document.do("merging", with_result(document.work, replace(result, labelling=object(), outcome=outcome, tiles=None)))


def split(work: Work, label: int) -> Job:
    start = work.own.require_result()

    def states() -> list[State]:
        return [replace(steering.split(start.state, label), stop_reason="split")]

    def finish(state: State, stopped_at: int | None) -> Finished:
        script = start.script.then_call(steering.split, label)
        return Finished(start.relabelled(state, script, f"Split a class, which makes {state.n_classes}."))

    return Job("splitting", start.source, states, finish, start)


def set_count(work: Work, n_classes: int, amends: bool = False) -> Job:
    """Go to another level of the hierarchy. Coming back to where the slider started gives that very result."""
    start = work.own.require_result()
    tree = start.levels_of or start

    def states() -> list[State]:
        level = tree.state.with_classes(n_classes)
        return [level if level.stop_reason else replace(level, stop_reason="stopped")]

    def finish(state: State, stopped_at: int | None) -> Finished:
        if n_classes == tree.state.n_classes:
            return Finished(tree)
        script = tree.script.then(f"result = result.with_classes({n_classes})")
        return Finished(replace(tree.relabelled(state, script, f"Set to {classes_in(state)}."), levels_of=tree))

    return Job(COUNTING, start.source, states, finish, start, amends=amends)


def refine(work: Work) -> Job:
    """Go on fitting a level that the count slider has reached."""
    start = work.own.require_result()

    def states() -> Iterator[State]:
        return steering.refine(start.state)

    def finish(state: State, stopped_at: int | None) -> Finished:
        script = start.script.then_states(call("refine", Code("result")), stopped_at, import_of(steering.refine))
        refined = start.relabelled(state, script, f"Set to {classes_in(state)}, and refined.")
        return Finished(replace(refined, levels_of=start.levels_of))

    return Job("refining", start.source, states, finish, start, is_follow_up=True)
