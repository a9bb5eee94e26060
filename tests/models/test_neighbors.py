"""The kknn engine. Literal numbers are from kknn 1.4.1 in R, through a tidymodels workflow."""

from typing import get_args

import numpy as np
import polars as pl
import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import KDTree
from sklearn.neighbors import KNeighborsRegressor, NearestNeighbors

from foldwise import *
from foldwise.models.engines.neighbor_search import NeighborIndex
from foldwise.models.neighbors import Kernel
from tests.models.rows import fit_grid, numbers, rows_of, simulated

CARS = datasets.mtcars().with_columns(flat=0.1, g=pl.format("g{}", "gear"))
TRAIN = CARS[8:]
KERNELS = get_args(Kernel)


def predictions(spec, formula, training, new):
    return predict(fit(spec, formula, training), new)[:, 0].to_list()


@pytest.mark.parametrize("power", [1.0, 1.5, 2.0, 3.0])
@pytest.mark.parametrize("shape", [(2, 3000), (25, 700)])
def test_the_search_is_scikit_learns(shape, power):
    points, queries = np.split(np.random.default_rng(0).normal(size=shape), [-60], axis=1)
    distances, positions = NearestNeighbors(p=power).fit(points.T).kneighbors(queries.T, 12)
    found, far = NeighborIndex.of(points, power, 12).search(queries)
    assert_array_equal(found, positions)
    assert_allclose(far, distances, rtol=1e-10)


@pytest.mark.parametrize("by_tree", [False, True])
@given(
    seed=st.integers(0, 10**6),
    width=st.integers(1, 9),
    height=st.sampled_from([2, 30, 600]),
    reach=st.integers(2, 40),
    power=st.sampled_from([1, 2, 3]),
    offset=st.sampled_from([0, 1e7]),
)
def test_ties_go_to_the_earlier_row(by_tree, seed, width, height, reach, power, offset):
    rng = np.random.default_rng(seed)
    points, queries = rng.integers(3, size=(width, height)), rng.integers(4, size=(width, 20))
    exact = (np.abs(points[:, None] - queries[:, :, None]) ** power).sum(axis=0)
    index = NeighborIndex.of(points + float(offset), float(power), reach)
    index = evolve(index, tree=KDTree(index.points.T) if by_tree else None)
    found, _ = index.search(queries + float(offset))
    assert_array_equal(found, np.argsort(exact, axis=1, kind="stable")[:, :reach])


@pytest.mark.parametrize("mode", ["regression", "classification"])
def test_with_ties_everywhere_neither_the_batch_nor_the_grid_matters(mode):
    data = simulated(mode).with_columns(pl.col("a", "c", "d").round())
    rows = rows_of(data.drop("b")[np.random.default_rng(0).integers(90, size=90)])
    new = rows_of(data.drop("b")[90:])
    grid = [{"neighbors": k, "weight_func": kernel} for k in (1, 4, 25) for kernel in KERNELS]
    fits = fit_grid(nearest_neighbor(neighbors=tune(), weight_func=tune()), grid, rows)
    for point, shared in zip(grid, fits, strict=True):
        alone = nearest_neighbor(**point).fit_rows(rows)
        one_by_one = [numbers(alone, new.take(np.array([i])))[0] for i in range(0, 30, 5)]
        assert_allclose(numbers(shared, new)[::5], one_by_one, rtol=1e-13)


def test_the_order_of_the_columns_does_not_break_ties():
    data = simulated("regression", n=400).with_columns((pl.col("a", "b", "c", "d") > 1) * 1.0)
    spec = nearest_neighbor(neighbors=40, weight_func="rank")
    forward, backward = (predictions(spec, f"y ~ {x}", data, data) for x in ("a+b+c+d", "d+c+b+a"))
    assert forward == backward


def test_dummies_and_constant_columns_are_scaled_as_in_r():
    got = predictions(nearest_neighbor(), "mpg ~ wt + flat + qsec + g", TRAIN, CARS[:4])
    assert_allclose(got, [22.78714619, 21.00884556, 27.06163327, 18.34809761])


def test_a_drawn_vote_is_settled_as_in_r():
    spec = nearest_neighbor(neighbors=4, weight_func="rectangular", mode="classification")
    new = pl.DataFrame({"drat": [3.6, 3.7, 3.8, 4.01, 4.1], "qsec": 18})
    assert predictions(spec, "cyl ~ drat + qsec", TRAIN, new) == [6, 6, 6, 4, 4]


def test_copies_share_their_rank_as_in_r():
    spec, copied = nearest_neighbor(neighbors=4, weight_func="rank"), pl.concat([TRAIN, TRAIN[:12]])
    got = predictions(spec, "mpg ~ wt + qsec", copied, CARS[:4])
    assert_allclose(got, [20.93, 17.66, 27.06, 18.66])


@pytest.mark.parametrize("kernel", sorted(set(KERNELS) - {"optimal"}))
def test_equally_far_neighbours_are_averaged_however_small_their_weights(kernel):
    data = pl.DataFrame({"x": [0.0, 1.0] * 20, "y": np.arange(1.0, 41)})
    spec = nearest_neighbor(neighbors=3, weight_func=kernel)
    assert_allclose(predictions(spec, "y ~ x", data, pl.DataFrame({"x": [0.2, 1]})), [3, 4])


def test_scaling_can_be_turned_off():
    data = simulated("regression")
    spec = nearest_neighbor(weight_func="rectangular") >> set_engine("kknn", scale=False)
    theirs = KNeighborsRegressor().fit(data[:90].drop("y"), data["y"][:90])
    got = predictions(spec, "y ~ .", data[:90], data[90:])
    assert_allclose(got, theirs.predict(data[90:].drop("y")))


@pytest.mark.parametrize(("height", "used"), [(1, 1), (12, 7)])
def test_too_many_neighbours_are_cut_back_with_a_warning(height, used):
    with pytest.warns(FoldwiseWarning, match=f"so it uses {used}"):
        got = predictions(nearest_neighbor(neighbors=50), "qsec ~ wt", CARS[:height], CARS)
    assert got == predictions(nearest_neighbor(neighbors=used), "qsec ~ wt", CARS[:height], CARS)


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_with_no_varying_column_every_row_is_tied(power):
    spec = nearest_neighbor(weight_func="rectangular", dist_power=power)
    assert_allclose(predictions(spec, "mpg ~ flat", CARS, CARS[:2]), CARS["mpg"][:5].mean())


@pytest.mark.parametrize("kernel", ["rectangular", "rank", "cos"])
@pytest.mark.parametrize("mode", ["regression", "classification"])
def test_no_rows_get_no_predictions(mode, kernel):
    spec = nearest_neighbor(weight_func=kernel, mode=mode)
    assert predictions(spec, "cyl ~ wt", CARS, CARS[:0]) == []
