from hypothesis import given
from hypothesis import strategies as st

from foldwise.evaluate.running.backlog import Backlog
from foldwise.evaluate.running.costs import Cost
from foldwise.evaluate.running.work import Unit


def simulate(splits, families, width, setup, each):
    """The units that workers take, and when the last is done."""
    whole = tuple((2 * i, 2 * i + 1) for i in range(families))
    backlog = Backlog([Unit(split, whole) for split in range(splits)], print)
    backlog.learn(Cost(setup, each, 1))
    free, taken = [0.0] * width, []
    while units := backlog.take(width):
        free[free.index(min(free))] += sum(setup + each * len(u.families) for u in units)
        taken += units
    return taken, max(free)


seconds = st.floats(0, 10)


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 8), seconds, seconds)
def test_every_family_is_handed_out_once_and_whole(splits, families, width, setup, each):
    taken, _ = simulate(splits, families, width, setup, each)
    handed = sorted((unit.split, family) for unit in taken for family in unit.families)
    assert handed == [(s, (2 * i, 2 * i + 1)) for s in range(splits) for i in range(families)]


def test_five_folds_are_balanced_over_two_workers():
    _, end = simulate(5, 10, 2, setup=0.01, each=0.1)
    assert end < 1.05 * (5 * 1.01 / 2)


def test_dear_shared_work_is_not_repeated():
    taken, _ = simulate(5, 10, 2, setup=1.0, each=0.01)
    assert len(taken) == 5
