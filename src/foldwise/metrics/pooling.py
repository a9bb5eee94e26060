"""One request in place of several that differ only in where along an axis they look."""

from collections.abc import Callable, Sequence

from attrs import evolve, frozen

from foldwise.core.modes import Mode
from foldwise.core.scoring import Scorer, Truth
from foldwise.core.values import Array, Floats


@frozen(eq=False)
class _Picking:
    score: Callable[[Truth, Array], Floats]
    places: tuple[int, ...]

    def __call__(self, truth: Truth, estimate: Array) -> Floats:
        return self.score(truth, estimate.take(self.places, axis=-1))


def with_shared_requests(scorers: Sequence[Scorer], mode: Mode) -> tuple[Scorer, ...]:
    """So metrics at different times cost one prediction, which is saved as one column."""

    def widened(scorer: Scorer) -> Scorer:
        own = scorer.request
        along = mode.types[own.type].along
        alike = {other.request for other in scorers if other.request.type == own.type}
        if along is None or len(alike) == 1:
            return scorer
        every = sorted({value for request in alike for value in request.options[along]})
        places = tuple(map(every.index, own.options[along]))
        request = mode.request(own.type, own.options | {along: every})
        return evolve(scorer, request=request, score=_Picking(scorer.score, places))

    return tuple(map(widened, scorers))
