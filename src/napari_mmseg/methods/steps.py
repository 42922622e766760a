"""The interface of a step in a method's pipeline."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from napari_mmseg.methods.base import Stage
from napari_mmseg.methods.log import Log

In = TypeVar("In")
Out = TypeVar("Out")

UNCHANGED = "no change"


@dataclass(frozen=True)
class Step(Generic[In, Out]):
    """A named function that takes what the step before it returned.

    The function yields a state for each iteration that it runs. It returns its result, and a phrase that tells users
    what it did.
    """

    name: str
    function: Callable[[In], Stage[tuple[Out, str]]]

    def run(self, given: In, log: Log) -> Stage[Out]:
        """Run the function, and record the step in the history."""
        log.activity, first_iteration = self.name, len(log.history)
        result, outcome = yield from self.function(given)
        log.record_step(outcome, first_iteration)
        return result
