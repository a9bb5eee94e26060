"""Steps that drop, copy and invent training rows, and steps that draw at random."""

import numpy as np
import polars as pl
import pytest

from foldwise import *
from foldwise.core.protocols import Learned
from foldwise.recipes.step import step
from foldwise.splits.internal import Folds, internal_splits

rng = np.random.default_rng(0)
DATA = pl.DataFrame(
    {
        "a": rng.normal(size=100),
        "b": rng.normal(size=100),
        "y": ["no"] * 70 + ["so"] * 20 + ["yes"] * 10,
    }
)


def training_rows(steps, data=DATA, **options):
    """The rows as a later step would get them."""
    seen = []

    class Nothing(Learned):
        def apply(self, table):
            return table

    @step()
    def spy(train):
        seen.append(train.rows)
        return Nothing()

    prep(recipe("y ~ .") >> steps >> spy(), data, **options)
    return seen[0]


@pytest.mark.parametrize(
    ("verb", "counts"),
    [
        (step_upsample(), [70, 70, 70]),
        (step_upsample("y", over_ratio=0.2), [70, 20, 14]),
        (step_smote(over_ratio=0.5), [70, 35, 35]),
        (step_downsample(), [10, 10, 10]),
        (step_downsample(under_ratio=2.9), [29, 20, 10]),
    ],
)
def test_classes_get_the_sizes_asked_for(verb, counts):
    rows = training_rows(verb)
    assert rows.table["y"].counts().tolist() == counts
    assert rows.table.series("y").to_list() == DATA["y"].gather(rows.origin).to_list()


def test_the_seed_decides_which_rows():
    one, same, other = (training_rows(step_downsample(), seed=s).origin.tolist() for s in (1, 1, 2))
    assert one == same != other


def test_a_measurement_has_no_classes():
    with pytest.raises(SpecError, match="'a' is a measurement"):
        recipe("a ~ b") >> step_upsample() >> prep(DATA)


def test_smote_goes_towards_a_near_row_of_the_same_class():
    rows = training_rows(
        step_smote(neighbors=2), make_splits(DATA, [*range(1, 100), *range(90, 100)])
    )
    x, source = rows.table.matrix(["a", "b"]), DATA.select("a", "b").to_numpy()
    for point, parent, partner in list(zip(x, rows.origin, rows.partner, strict=True))[109:]:
        peers = np.flatnonzero(DATA["y"] == DATA["y"][int(parent)])
        near = peers[np.linalg.norm(source[peers] - source[parent], axis=1).argsort()[1:3]]
        share = (point - source[parent]) / (source[partner] - source[parent])
        assert partner in near and 0 <= share[0] <= 1 and share[0] == pytest.approx(share[1])


@pytest.mark.parametrize("verb", [step_upsample(), step_smote()], ids=repr)
def test_no_later_split_learns_from_a_held_out_row(verb):
    rows = training_rows(verb)
    partner = rows.origin if rows.partner is None else rows.partner
    for split in internal_splits(rows, Folds(5, "test")):
        used = {*rows.origin[split.analysis_rows], *partner[split.analysis_rows]}
        assert used.isdisjoint(rows.origin[split.assessment_rows])


def test_a_filter_may_use_the_outcome_and_aggregates():
    kept = training_rows(step_filter(pl.col("y") != "no", pl.col("a") > pl.col("a").median()))
    expected = (DATA["y"] != "no") & (DATA["a"] > DATA["a"].median())
    assert kept.origin.tolist() == expected.arg_true().to_list()
    with pytest.raises(DataError, match="no training rows"):
        training_rows(step_filter(pl.col("a") > 99))
    with pytest.raises(SpecError, match="True or False"):
        training_rows(step_filter(pl.col("a")))


@pytest.mark.parametrize("verb", [step_impute_sample, step_impute_hist], ids=repr)
def test_draws_follow_the_training_distribution(verb):
    train = pl.DataFrame({"x": np.r_[rng.exponential(size=2000), [np.nan] * 2000], "k": 0.0})
    prepped = recipe("~ .") >> verb("x") >> prep(train)
    new = bake(prepped, pl.DataFrame({"x": None, "k": np.arange(2000.0)}))["x"]
    for drawn in (new, bake(prepped, None)["x"][2000:]):
        assert drawn.mean() == pytest.approx(1, abs=0.12)
        assert drawn.std() == pytest.approx(1, abs=0.12)


def test_draws_survive_rounding_in_earlier_steps():
    data = DATA.with_columns(c=pl.when(pl.col("a") > 0).then(pl.col("b") ** 2))
    prepped = recipe("y ~ .") >> step_pca("a", "b") >> step_impute_hist("c") >> prep(data)
    alone = [bake(prepped, data[i])["c"][0] for i in range(30)]
    assert (
        alone == bake(prepped, data)["c"][:30].to_list() == bake(prepped, None)["c"][:30].to_list()
    )


def test_lag_starts_afresh_in_new_data_and_needs_time_order():
    data = pl.DataFrame({"x": [1.0, 2, 3], "t": [1, 3, 2]})
    prepped = recipe("~ x") >> step_lag("x", lag=2, default=0) >> prep(data)
    assert bake(prepped, data)["lag_2_x"].to_list() == [0, 0, 1]
    assert bake(prepped, data[2])["lag_2_x"].to_list() == [0]
    with pytest.raises(DataError, match="time order"):
        recipe("~ .") >> update_role("t", new_role="time") >> step_lag("x") >> prep(data)
