"""Simulated annealing: how far it steps, and from where."""

import numpy as np
import pytest

from foldwise import *

SQUARE = {"x": tune(0.0, 1.0), "y": tune(0.0, 1.0)}
MIDDLE = [{"x": 0.5, "y": 0.5}]


def walked(fn, **options):
    search = anneal_search(12, initial=MIDDLE, radius=(0.01, 0.02), **options)
    return optimize(fn, SQUARE, search=search).select("x", "y").to_numpy()


def are_steps(moves):
    lengths = np.linalg.norm(moves, axis=1)
    return ((lengths >= 0.01) & (lengths <= 0.02)).all()


def bowl(x, y):
    return 1 + np.hypot(x - 0.5, y - 0.5)


def test_when_hot_it_steps_on_from_every_point():
    assert are_steps(np.diff(walked(bowl, cooling_coef=1e-12, restart=99), axis=0))


@pytest.mark.parametrize("options", [{"cooling_coef": 1e9}, {"cooling_coef": 1e-12, "restart": 1}])
def test_when_cold_or_restarting_it_steps_from_the_best(options):
    assert are_steps(walked(bowl, **options)[1:] - 0.5)


def test_it_never_stands_on_a_failure():
    with pytest.warns(FoldwiseWarning, match="12 of 13 calls failed"):
        points = walked(lambda x, y: 1 / (x == 0.5), cooling_coef=1e-12)
    assert are_steps(points[1:] - 0.5)


def test_it_finds_a_minimum_across_listed_values():
    space = {"x": tune(-5.0, 5.0), "kind": tune(["a", "b", "c"])}
    points = optimize(lambda x, kind: (x - 2) ** 2 + (kind != "c"), space, search=anneal_search(80))
    assert points["value"].min() < 0.1
