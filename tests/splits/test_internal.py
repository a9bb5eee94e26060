"""Internal splits keep copies on one side, groups whole and time in order."""

import numpy as np
import polars as pl
import pytest
from attrs import evolve
from hypothesis import given
from hypothesis import strategies as st

from foldwise import *
from foldwise.core.rows import Rows
from foldwise.core.table import Table
from foldwise.splits.internal import Folds, Holdout, inner_resamples, internal_splits
from foldwise.workflows.door import open_rows

N = 120
DATA = pl.DataFrame(
    {
        "row": range(N),
        "patient": np.arange(N) % 30,
        "hospital": np.arange(N) % 10,
        "crossing": np.arange(N) // 20,
        "visit": np.arange(N) // 4,
        "day": pl.Series(np.arange(N, dtype=np.int32) // 4).cast(pl.Date),
    }
)
OWN = [Folds(3, "test"), Holdout(0.25, "test")]
RANDOM = [vfold_cv(v=3), bootstraps(times=3), mc_cv(times=2), initial_split()]
TIMED = [rolling_origin(initial=9, assess=6, skip=5), initial_time_split()]
seeds = st.integers(0, 1000)


def shared(split, column):
    return set(analysis(split)[column]) & set(assessment(split)[column])


def inner(split, scheme):
    """Inner splits over the outer split's analysis rows, also for the library's own schemes."""
    return [evolve(s, data=analysis(split)) for s in inner_resamples(split, scheme)]


def rows_with(**facts):
    return Rows.of(DATA, Table.from_frame(DATA), **facts)


def test_without_copies_inner_splits_are_the_scheme_on_the_analysis_rows():
    scheme = vfold_cv(v=4, strata="hospital", seed=3)
    for split in nested_cv(DATA, vfold_cv(v=3), scheme):
        assert split.inner_resamples == scheme(analysis(split))
    with pytest.raises(SpecError, match="not nested"):
        _ = initial_split(DATA).inner_resamples


def test_outside_may_be_splits_made_already():
    folds = custom_cv(DATA, "crossing")
    nested = nested_cv(DATA, folds, vfold_cv(v=2))
    assert nested == nested_cv(DATA, custom_cv("crossing"), vfold_cv(v=2))
    assert (nested.ids, nested.scheme) == (folds.ids, "custom_cv")


@pytest.mark.parametrize("scheme", OWN + RANDOM + TIMED)
@given(seed=seeds)
def test_copies_stay_on_one_side(scheme, seed):
    for split in inner(bootstraps(DATA, times=1, seed=seed)[0], scheme):
        assert all(split.sizes) and not shared(split, "row")


def test_inner_folds_hold_out_every_copy_once():
    for scheme in (Folds(4, "test"), vfold_cv(v=4), loo_cv()):
        held = [s.assessment_rows for s in inner(bootstraps(DATA)[0], scheme)]
        assert sorted(np.concatenate(held)) == list(range(N))


@pytest.mark.parametrize("scheme", OWN + RANDOM)
@pytest.mark.parametrize("outside", [group_vfold_cv, group_bootstraps, group_mc_cv])
def test_outer_groups_stay_whole(outside, scheme):
    for split in inner(outside(DATA, "patient")[0], scheme):
        assert all(split.sizes) and not shared(split, "patient")


@pytest.mark.parametrize("column", ["hospital", "row"])
def test_coarser_or_finer_inner_groups_are_kept_with_the_outer_ones(column):
    for middle in inner(group_vfold_cv(DATA, "patient", v=3)[0], group_vfold_cv(column, v=3)):
        for split in [middle, *inner(middle, vfold_cv(v=2)), *inner(middle, OWN[0])]:
            assert not shared(split, "patient") and not shared(split, column)


def test_crossing_groups_are_refused():
    with pytest.raises(SpecError, match="cross"):
        nested_cv(DATA, group_vfold_cv("patient", v=3), group_vfold_cv("crossing", v=2))


def test_an_inner_apparent_split_is_no_crossing():
    inside = group_bootstraps("patient", times=2, apparent=True)
    nested = nested_cv(DATA, group_vfold_cv("patient", v=3), inside)
    assert nested[0].inner_resamples.ids == ("Bootstrap1", "Bootstrap2", "Apparent")


@pytest.mark.parametrize("scheme", OWN + TIMED)
def test_time_order_is_kept_and_ties_are_not_cut(scheme):
    for split in inner(sliding_period(DATA, "day", "day", lookback=20)[0], scheme):
        assert analysis(split)["day"].max() < assessment(split)["day"].min()


@pytest.mark.parametrize("scheme", OWN + TIMED)
@given(seed=seeds)
def test_time_need_not_follow_the_rows(scheme, seed):
    time = np.random.default_rng(seed).integers(40, size=N)
    for split in internal_splits(rows_with(time=time), scheme):
        assert time[split.analysis_rows].max() < time[split.assessment_rows].min()


@pytest.mark.parametrize("scheme", [*RANDOM, loo_cv(), apparent(), group_vfold_cv("patient")])
def test_a_scheme_that_learns_from_the_future_is_refused(scheme):
    with pytest.raises(SpecError, match="time order"):
        nested_cv(DATA, rolling_origin(initial=80, assess=20), scheme)


@pytest.mark.parametrize("outside", [bootstraps(times=1), group_mc_cv("visit", times=1)])
@pytest.mark.parametrize("scheme", [*TIMED, sliding_period("day", "week")])
def test_an_inner_time_scheme_sees_the_order_of_the_frame(outside, scheme):
    for split in inner(outside(DATA)[0], scheme):
        assert analysis(split)["row"].max() < assessment(split)["row"].min()
        assert not split.cuts(split.groups if split.groups is not None else split.origin)


@pytest.mark.parametrize("scheme", OWN + TIMED)
def test_groups_and_time_together(scheme):
    groups = np.arange(N) // 7
    for split in internal_splits(rows_with(time=np.arange(N), groups=groups), scheme):
        assert split.analysis_rows.max() < split.assessment_rows.min() and not split.cuts(groups)


def test_groups_that_span_all_time_are_refused():
    with pytest.raises(DataError, match="No internal split"):
        nested_cv(DATA, group_vfold_cv("hospital"), initial_time_split())
    with pytest.raises(DataError, match="leaves 1 unit"):
        internal_splits(rows_with(groups=np.zeros(N, dtype=int)), OWN[0])


@pytest.mark.parametrize("deepest", OWN + RANDOM)
@pytest.mark.parametrize(
    ("outside", "inside", "column"),
    [
        (bootstraps(), bootstraps(times=2), "row"),
        (bootstraps(), vfold_cv(v=2), "row"),
        (vfold_cv(), bootstraps(times=2), "row"),
        (group_bootstraps("patient"), bootstraps(times=2), "patient"),
        (vfold_cv(), group_vfold_cv("patient", v=2), "patient"),
    ],
)
def test_two_levels_down(outside, inside, column, deepest):
    for middle in nested_cv(DATA, outside, inside)[0].inner_resamples:
        assert not any(shared(split, column) for split in inner(middle, deepest))


def test_time_reaches_two_levels_down():
    middle = nested_cv(DATA, initial_split(), initial_time_split())[0].inner_resamples[0]
    with pytest.raises(SpecError, match="time order"):
        inner(middle, vfold_cv())


@pytest.mark.parametrize(
    "scheme", [lambda d: vfold_cv(DATA), lambda d: initial_time_split(d.sort("patient"))]
)
def test_a_scheme_must_split_the_rows_that_it_is_given(scheme):
    with pytest.raises(SpecError, match="other rows"):
        nested_cv(DATA, vfold_cv(), scheme)


def test_own_schemes_stratify_by_class_and_follow_seed_and_purpose():
    data = DATA.select("row", y=pl.col("row") < 5)
    rows = open_rows(workflow("y ~ row", null_model()), initial_split(data), "test", seed=0)
    folds = internal_splits(rows, Folds(5, "a"))
    assert [(s.assessment_rows < 5).sum() for s in folds] == [1] * 5
    (holdout,) = internal_splits(rows, Holdout(0.2, "a"))
    assert holdout.sizes == (96, 24) and (holdout.assessment_rows < 5).sum() == 1
    assert folds == internal_splits(rows, Folds(5, "a")) != internal_splits(rows, Folds(5, "b"))
    assert folds != internal_splits(evolve(rows, seed=1), Folds(5, "a"))


def test_a_synthetic_row_never_links_the_two_sides():
    frame = pl.DataFrame(height=20)
    real = Rows.of(frame, Table({}, 20))
    rows = real.take(np.r_[:20, :20]).but(partner=np.r_[:20, 1:20, 0])
    for split in internal_splits(rows, Folds(2, "testing")):
        learned, held = (
            {*rows.origin[side], *rows.partner[side]}
            for side in (split.analysis_rows, split.assessment_rows)
        )
        assert learned.isdisjoint(held)
        assert len(learned | held) == 20
