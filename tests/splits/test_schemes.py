"""What is particular to each scheme."""

import math
import pickle
from datetime import date, timedelta

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

from foldwise import *

CARS = datasets.mtcars()
LINE = workflow("mpg ~ wt", linear_reg())


def rows(n, **columns):
    return pl.DataFrame({"row": range(n), **columns})


def test_ids_and_indexing():
    folds = vfold_cv(CARS, repeats=2)
    assert (folds.ids[0], folds.ids[-1], len(folds)) == ("Repeat1_Fold01", "Repeat2_Fold10", 20)
    assert folds["Repeat2_Fold01"] == folds[10] and folds[10:].ids == folds.ids[10:]
    assert folds[0].assessment_rows.tolist() != folds[10].assessment_rows.tolist()
    assert folds.scheme == "vfold_cv" and manual_rset(list(folds)).scheme == "manual_rset"
    assert group_mc_cv(CARS, "carb").scheme == "group_mc_cv"
    with pytest.raises(ArgumentError, match="Did you mean"):
        folds["Repeat1_Fold1"]


@pytest.mark.parametrize("kind", [pl.Boolean, pl.Int8, pl.Float64, pl.String])
def test_five_positives_over_five_folds_is_one_a_fold(kind):
    data = rows(1003, y=pl.Series(np.arange(1003) < 5).cast(kind))
    for split in vfold_cv(data, v=5, repeats=3, strata="y"):
        assert (split.assessment_rows < 5).sum() == 1
    for split in mc_cv(data, prop=0.8, times=5, strata="y"):
        assert (split.assessment_rows < 5).sum() == 1


def test_ten_integer_classes_are_not_binned():
    for split in vfold_cv(rows(50, y=np.arange(50) % 10), v=5, strata="y"):
        assert sorted(assessment(split)["y"]) == list(range(10))


def test_numeric_strata_are_quantile_bins_and_nan_is_missing():
    y = np.r_[np.exp(np.arange(99.0)), np.inf, [np.nan] * 5]
    folds = vfold_cv(rows(105, y=y), v=5, strata="y", breaks=10)
    for split in folds:
        assert np.bincount(split.assessment_rows // 10).tolist() == [2] * 10 + [1]
    nulls = vfold_cv(rows(105, y=y).fill_nan(None), v=5, strata="y", breaks=10)
    assert tidy(nulls).equals(tidy(folds))


def test_many_rare_classes_do_not_shrink_the_training_set():
    train = training(initial_split(rows(200, y=[f"c{i // 2}" for i in range(200)]), strata="y"))
    assert (train.height, train["y"].n_unique()) == (150, 100)


def test_pool_merges_rare_strata():
    data = rows(40, y=["common"] * 30 + [f"rare{i}" for i in range(10)])
    apart, pooled = (bootstraps(data, 1, "y", pool=pool)[0].analysis_rows[30:] for pool in (0, 0.1))
    assert len(set(apart)) == 10 > len(set(pooled)) and pooled.min() >= 30


def test_schemes_with_one_seed_do_not_correlate():
    data = rows(4000)
    held = [initial_split(data, 0.5), mc_cv(data, 0.5, 1)[0], vfold_cv(data, 2)[0]]
    masks = [np.isin(range(4000), split.assessment_rows) for split in held]
    assert np.abs(np.corrcoef(masks) - np.eye(3)).max() < 0.06


def test_group_bootstraps_draw_whole_groups():
    data = rows(21, g=np.repeat(range(6), range(1, 7)))
    for split in group_bootstraps(data, "g", times=10):
        copies = np.bincount(split.analysis_rows, minlength=21)
        per_group = data.with_columns(n=copies).select("g", "n").unique()
        assert per_group.height == per_group["n"].sum() == 6


def test_missing_groups_stay_together():
    folds = group_vfold_cv(rows(6, g=[1.0, None, 2.0, math.nan, 1.0, None]), "g")
    assert sorted(s.assessment_rows.tolist() for s in folds) == [[0, 4], [1, 3, 5], [2]]


@pytest.mark.parametrize("scheme", [loo_cv(), rolling_origin(), permutations("row", times=2000)])
def test_a_split_does_not_grow_with_the_rows(scheme):
    made = scheme(rows(2000, x=range(2000)))
    assert len(pickle.dumps(made)) < 200 * len(made)


def test_custom_cv_sorts_labels_and_removes_the_column():
    data = pl.DataFrame({"x": range(4), "^f$": [10, 2, 10, 2]})
    folds = custom_cv(data, "^f$")
    assert [s.assessment_rows.tolist() for s in folds] == [[1, 3], [0, 2]]
    assert folds.data.columns == ["x"] and data.width == 2
    for labels in ([10, 2, 10, 2], np.array(["b", "a", "b", "a"]), data.to_pandas()["^f$"]):
        assert custom_cv(data.select("x"), labels) == folds


def test_make_splits_keeps_order_and_copies_its_input():
    given = np.array([4, 0, 0])
    split = make_splits(CARS, given, [9, 7])
    given[0] = 9
    assert (split.analysis_rows.tolist(), split.assessment_rows.tolist()) == ([4, 0, 0], [9, 7])


def test_manual_rset_keeps_the_apparent_label():
    splits = [make_splits(CARS, range(9)), make_splits(CARS, range(20)), *apparent(CARS)]
    assert manual_rset(splits).ids == ("Resample1", "Resample2", "Apparent")
    assert (splits[:2] >> manual_rset(["a", "b"])).ids == ("a", "b")
    with pytest.raises(ArgumentError, match="Apparent"):
        manual_rset(splits, ["a", "b", "c"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (make_splits([0, 1], [1, 2]), "1 row on both sides"),
        (make_splits([0, 32]), "from 0 to 31, but got 32"),
        (make_splits([0], [-1]), "from 0 to 31, but got -1"),
        (make_splits([0.5]), "row positions"),
        (make_splits([True, False]), "np.flatnonzero"),
        (make_splits(range(32)), "at least one assessment row"),
        (custom_cv([1, 2]), "each of 32 rows"),
        (custom_cv([1, math.nan] * 16), "16 are missing"),
        (custom_cv([1] * 32), "2 different labels"),
        (vfold_cv(v=33), "has 32 rows"),
        (vfold_cv(strata="cyll"), "Did you mean 'cyl'"),
        (vfold_cv(v=32, repeats=2), "same folds in every repeat"),
        (group_vfold_cv("cyl", v=4), "has 3 groups"),
        (group_vfold_cv("cyl", strata="am"), "constant within each group"),
        (initial_split(prop=0.01), "one side empty"),
        (initial_time_split(prop=0.01), "train on nothing"),
        (initial_validation_split(prop=(0.8, 0.2)), "left for the test"),
        (initial_validation_time_split(prop=(0.5, 0.01)), "a set empty"),
        (initial_split() >> validation(), "initial_validation_split"),
        (rolling_origin(initial=32), "no window"),
        (sliding_window(assess_start=2), "assess_start <= assess_stop"),
        (sliding_window(lookback=1.5), "whole numbers"),
        (sliding_index("wt"), "Sort by it first"),
        (then(pl.DataFrame.sort, "wt") >> sliding_index("wt", assess_start=0), "0 < assess_start"),
        (then(pl.DataFrame.sort, "wt") >> sliding_index("wt", lookback="1d"), "to be numbers"),
        (then(pl.DataFrame.sort, "wt") >> sliding_period("wt", "day"), "dates or datetimes"),
        (permutations(cs.all()), "picks 11 of 11"),
        (nested_cv(vfold_cv(), vfold_cv(CARS)), "with no data"),
        (nested_cv(vfold_cv(CARS.reverse()), vfold_cv()), "another one"),
        (nested_cv(vfold_cv(), vfold_cv(strata="nope")), "nope"),
        (lambda d: manual_rset([initial_split(d), initial_split(d.head(9))]), "one frame"),
        (lambda d: manual_rset(vfold_cv(d, 2), ["a", "a"]), "a different id"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(FoldwiseError, match=message):
        call(CARS)


DAYS = rows(120, day=pl.date_range(date(2024, 1, 1), date(2024, 4, 29), eager=True))


@pytest.mark.parametrize("kind", [pl.Date, pl.Datetime("ms"), pl.Datetime("ns", "UTC")])
def test_spans_of_time(kind):
    data = DAYS.with_columns(pl.col("day").cast(kind))
    expected = tidy(sliding_window(data, lookback=14, assess_stop=7))
    for back, ahead in [("2w", "7d"), (timedelta(14), timedelta(7))]:
        assert tidy(sliding_index(data, "day", lookback=back, assess_stop=ahead)).equals(expected)
    assert sliding_index(data, "day", lookback="2mo", assess_stop="1d")[0].sizes == (61, 1)


def test_numbers_on_datetimes_are_seconds_and_too_few_are_an_error():
    data = DAYS.with_columns(pl.col("day").cast(pl.Datetime))
    assert sliding_index(data, "day", lookback=86400, assess_stop=86400)[0].sizes == (2, 1)
    with pytest.raises(DataError, match="time step"):
        sliding_index(data, "day", lookback=14, assess_stop=7)
    with pytest.raises(ArgumentError, match="duration"):
        sliding_index(data, "day", lookback="a week")


def test_tied_times_share_a_rank_and_warn_of_repeats():
    with pytest.warns(FoldwiseWarning, match="1 repeated split"):
        made = sliding_index(rows(4, t=[1, 1, 2, 3]), "t")
    assert made[0].time.tolist() == [0, 0, 1, 2]


def test_weeks_start_at_the_origin():
    for origin, weekday in [(None, 4), (date(2024, 1, 8), 1)]:
        weeks = sliding_period(DAYS, "day", "week", origin=origin)
        assert {assessment(split)["day"].dt.weekday()[0] for split in weeks} == {weekday}


@pytest.mark.parametrize(
    "scheme",
    [
        initial_validation_split(strata="am"),
        initial_validation_time_split(),
        group_initial_validation_split("qsec"),
    ],
)
def test_three_way_splits_keep_the_test_rows_out_of_tuning(scheme):
    split = scheme(CARS.with_row_index("row"))
    train, valid, test = training(split), validation(split), testing(split)
    assert sorted([*train["row"], *valid["row"], *test["row"]]) == list(range(32))
    (only,) = validation_set(split)
    assert analysis(only).equals(train) and assessment(only).equals(valid)
    assert only.data.height == 32 - test.height
    assert (only.groups is None, only.time is None) == (split.groups is None, split.time is None)
    assert collect_predictions(last_fit(LINE, split))[".row"].to_list() == test["row"].to_list()
    with pytest.raises(ArgumentError, match="validation_set"):
        fit_resamples(LINE, split)


def test_permutations_shuffle_columns_together():
    data = rows(50, a=range(50), b=range(50))
    made = permutations(data, ["a", "b"], times=2, apparent=True)
    first, second, original = map(analysis, made)
    assert first["row"].equals(data["row"]) and first["a"].equals(first["b"])
    assert sorted(first["a"]) == list(range(50)) and not first.equals(second)
    assert original.equals(data) and made.data.equals(data) and analysis(made[0]).equals(first)
    assert (
        pickle.loads(pickle.dumps(made)) == made != permutations(data, ["a", "b"], 2, True, seed=1)
    )
    assert "Permutations1" in repr(made)


def test_permutations_can_be_fitted_but_not_scored():
    made = permutations(CARS, "mpg", times=2, apparent=True)
    assert tidy(fit(LINE, made[0])).equals(tidy(fit(LINE, analysis(made[0]))))
    for misuse in (lambda: assessment(made[0]), lambda: fit_resamples(LINE, made)):
        with pytest.raises(SpecError, match="holds out no rows"):
            misuse()


def test_tidy_says_which_side_each_row_is_on():
    split = make_splits(rows(4), [2, 0, 0], [3])
    assert tidy(split).rows() == [(0, "Analysis"), (2, "Analysis"), (3, "Assessment")]
    assert tidy(split, unique_ind=False)["Row"].to_list() == [0, 0, 2, 3]
    folds = tidy(vfold_cv(CARS, v=4, repeats=2))
    assert folds.columns == ["Row", "Data", "Repeat", "Fold"] and folds.height == 32 * 8
    assert folds.filter(Data="Assessment", Repeat="Repeat2")["Row"].to_list() == list(range(32))
    assert tidy(bootstraps(CARS, 2)).columns == ["Row", "Data", "Resample"]
    assert set(tidy(initial_validation_split(CARS))["Data"]) == {
        "Training",
        "Validation",
        "Testing",
    }


@pytest.mark.parametrize("method", ["kmeans", "hclust"])
def test_clustering_cv_holds_out_each_cluster(method):
    towns = np.arange(30) % 3
    data = pl.DataFrame({"x1": 100 * towns + np.arange(30) / 9, "x2": towns % 2, "name": "a"})

    folds = clustering_cv(data, starts_with("x"), v=3, cluster_function=method)

    assert [split.assessment_rows.tolist() for split in folds] == [
        list(range(town, 30, 3)) for town in range(3)
    ]
    with pytest.raises(DataError, match="got 'name'"):
        clustering_cv(data, ["x1", "name"])
    with pytest.raises(DataError, match="2 distinct rows"):
        clustering_cv(data, "x2", v=3)


def test_permutations_take_selectors():
    cars = datasets.mtcars()

    assert permutations(cars, starts_with("c")) == permutations(cars, ["cyl", "carb"])


def test_a_number_meant_as_days_is_refused_on_dates_from_pandas():
    days = pl.DataFrame({"day": pl.int_range(40, eager=True).cast(pl.Date)}).to_pandas()

    with pytest.raises(DataError, match='write lookback="30d"'):
        sliding_index(days, "day", lookback=30, assess_stop="7d")
    assert sliding_index(days, "day", lookback="30d", assess_stop="7d")[0].sizes == (31, 7)
