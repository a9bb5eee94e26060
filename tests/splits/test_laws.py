"""What holds for every scheme."""

import inspect
import pickle
import random

import attrs
import numpy as np
import polars as pl
import pytest
import toolz
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import KFold

from foldwise import *

N = 60
DATA = pl.DataFrame(
    {
        "row": range(N),
        "^y$": ["b", "a", "c"] * 20,
        "*": [f"g{i % 12}" for i in range(N)],
        "^day$": pl.Series(np.arange(N, dtype=np.int32) * 5).cast(pl.Date),
    }
)
SCHEMES = [
    (initial_split, {"strata": "^y$"}),
    (initial_validation_split, {"strata": "^y$"}),
    (vfold_cv, {"v": 3, "repeats": 2, "strata": "^y$"}),
    (mc_cv, {"times": 3, "strata": "row"}),
    (bootstraps, {"times": 3}),
    (bootstraps, {"times": 3, "strata": "^y$"}),
    (loo_cv, {}),
    (clustering_cv, {"vars": "row", "v": 7, "repeats": 2}),
    (group_initial_split, {"group": "*"}),
    (group_initial_validation_split, {"group": "*", "strata": "^y$"}),
    (group_vfold_cv, {"group": "*", "v": 3, "strata": "^y$"}),
    (group_vfold_cv, {"group": "*", "v": 3, "repeats": 2, "balance": "observations"}),
    (group_mc_cv, {"group": "*", "times": 3}),
    (group_bootstraps, {"group": "*", "times": 3}),
    (initial_time_split, {}),
    (initial_validation_time_split, {}),
    (rolling_origin, {"initial": 40, "assess": 5, "skip": 4}),
    (sliding_window, {"lookback": 9, "step": 9}),
    (sliding_index, {"index": "^day$", "lookback": 50, "assess_stop": 10, "step": 9}),
    (sliding_period, {"index": "^day$", "period": "month", "lookback": 1}),
    (custom_cv, {"folds": "*"}),
    (make_splits, {"analysis": [3, 1, 1]}),
    (from_sklearn_cv, {"splitter": KFold(3, shuffle=True)}),
    (nested_cv, {"outside": vfold_cv(v=3), "inside": bootstraps(times=2)}),
]
every_scheme = pytest.mark.parametrize(("scheme", "args"), SCHEMES)
random_schemes = pytest.mark.parametrize(
    ("scheme", "args"), [s for s in SCHEMES if "seed" in inspect.signature(s[0]).parameters]
)


def listed(made):
    return [made] if isinstance(made, Split) else list(made)


def positions(made):
    return [[rows.tolist() for rows in split.sides().values()] for split in listed(made)]


@every_scheme
def test_sides_are_disjoint_and_read_the_right_rows(scheme, args):
    splits = listed(scheme(DATA, **args))
    assert len({split.id for split in splits}) == len(splits)
    for split in splits:
        learned, held = analysis(split)["row"].to_list(), assessment(split)["row"].to_list()
        assert learned and held and not set(learned) & set(held)
        assert learned == split.analysis_rows.tolist() and held == split.assessment_rows.tolist()
        assert split.sizes == (len(learned), len(held))


@every_scheme
def test_groups_and_time_are_kept_and_recorded(scheme, args):
    for split in listed(scheme(DATA, **args)):
        assert (split.groups is not None) == ("group" in args)
        assert (split.time is not None) == any(
            w in scheme.__name__ for w in ("time", "rolling", "sliding")
        )
        sides = list(split.sides().values())
        if split.groups is not None:
            assert sum(DATA.get_column("*")[rows].n_unique() for rows in sides) == 12
        if split.time is not None:
            assert (np.diff(split.time[np.concatenate(sides)]) > 0).all()


@every_scheme
def test_three_spellings_agree(scheme, args):
    assert scheme(DATA, **args) == DATA >> scheme(**args) == toolz.pipe(DATA, scheme(**args))


@every_scheme
def test_any_frame_gives_the_same_splits(scheme, args):
    levels = pl.Enum(["c", "unused", "b", "a"])
    enums = DATA.with_columns(pl.Series("^y$", DATA.get_column("^y$").to_list(), levels))
    expected = positions(scheme(DATA, **args))
    for frame in (DATA.lazy(), DATA.to_arrow(), DATA.to_pandas(), enums, enums.to_pandas()):
        # pandas has no dates, and numbers on a datetime are seconds.
        if scheme is not sliding_index or "pandas" not in type(frame).__module__:
            assert positions(scheme(frame, **args)) == expected


@every_scheme
@pytest.mark.parametrize("protocol", [4, 5])
def test_values_pickle_compare_and_print(scheme, args, protocol):
    made = scheme(DATA, **args)
    copy = pickle.loads(pickle.dumps(made, protocol))
    assert copy == made and hash(copy) == hash(made) and repr(copy) == repr(made)
    assert "<" in made._repr_html_()
    assert made != scheme(DATA.with_columns(pl.col("row") + 1), **args)
    first, last = listed(copy)[0], listed(copy)[-1]
    assert first._data is last._data and first.groups is last.groups and first.time is last.time
    for value in attrs.astuple(first, recurse=False):
        assert not isinstance(value, np.ndarray) or not value.flags.writeable


@every_scheme
def test_nothing_outside_changes_or_reaches_in(scheme, args):
    data, states = DATA.clone(), (random.getstate(), pickle.dumps(np.random.mtrand._rand))
    split = listed(scheme(data, **args))[0]
    assert data.equals(DATA)
    assert states == (random.getstate(), pickle.dumps(np.random.mtrand._rand))
    data[0, "row"] = split.data[1, "row"] = -1
    assert split.data["row"].to_list() == list(range(N))


@random_schemes
def test_the_seed_decides(scheme, args):
    draws = [positions(scheme(DATA, **args, seed=seed)) for seed in (0, 1, 1)]
    assert positions(scheme(DATA, **args)) == draws[0] != draws[1] == draws[2]


@every_scheme
def test_an_empty_frame_is_a_clear_error(scheme, args):
    with pytest.raises(FoldwiseError):
        scheme(DATA.clear(), **args)


labels = st.lists(st.sampled_from(["a", "a", "a", "b", "c", None]), min_size=8, max_size=60)
seeds = st.integers(0, 2**40)


@given(labels, st.integers(2, 7), seeds)
def test_folds_partition_and_balance_every_class(y, v, seed):
    folds = vfold_cv(pl.DataFrame({"y": y}), v=v, strata="y", seed=seed)
    held = [split.assessment_rows for split in folds]
    assert sorted(np.concatenate(held)) == list(range(len(y)))
    assert np.ptp([len(rows) for rows in held]) <= 1
    for level in set(y):
        assert np.ptp([sum(y[row] == level for row in rows) for rows in held]) <= 1


@given(labels, seeds)
def test_stratified_bootstraps_keep_each_count_and_hold_out_the_rest(y, seed):
    split = bootstraps(pl.DataFrame({"y": y}), times=1, strata="y", seed=seed)[0]
    assert analysis(split)["y"].to_list() == y
    assert set(split.assessment_rows) == set(range(len(y))) - set(split.analysis_rows)


@given(labels, st.floats(0.5, 0.9), seeds)
def test_holdouts_take_the_share_of_each_class(y, prop, seed):
    kept = training(initial_split(pl.DataFrame({"y": y}), prop, "y", seed=seed))["y"].to_list()
    assert all(abs(kept.count(level) - prop * y.count(level)) <= 1 for level in set(y))


@given(
    st.lists(st.integers(1, 30), min_size=5, max_size=20),
    st.integers(2, 5),
    st.sampled_from(["groups", "observations"]),
    st.sampled_from([None, "odd"]),
    seeds,
)
def test_group_folds_partition_and_balance(sizes, v, balance, strata, seed):
    group = np.random.default_rng(seed).permutation(np.repeat(range(len(sizes)), sizes))
    data = pl.DataFrame({"g": group, "odd": group % 2})
    folds = group_vfold_cv(data, "g", v=v, balance=balance, strata=strata, seed=seed)
    held = [set(group[split.assessment_rows]) for split in folds]
    assert len(held) == v and all(held)
    assert sorted(g for groups in held for g in groups) == list(range(len(sizes)))
    if balance == "groups":
        assert np.ptp([len(groups) for groups in held]) <= 1
    else:
        assert np.ptp([split.sizes[1] for split in folds]) <= max(sizes) * (2 if strata else 1)
