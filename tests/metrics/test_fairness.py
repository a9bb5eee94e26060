import pickle

import numpy as np
import polars as pl
import pytest
from fairlearn import metrics as fair
from sklearn.metrics import recall_score

from foldwise import *
from foldwise.core.modes import Task
from foldwise.core.scoring import Truth
from foldwise.core.supervised import CLASSIFICATION

RNG = np.random.default_rng(2)
DATA = pl.DataFrame(
    {
        "y": RNG.integers(0, 2, 400),
        "p": RNG.integers(0, 2, 400),
        "sex": RNG.choice(["f", "m"], 400),
        "age": RNG.choice(["young", "mid", "old"], 400),
        "w": RNG.uniform(0.5, 2, 400),
    }
)


def value(metric, data=DATA, **options):
    return metric(data, "y", "p", **options)[".estimate"].item()


@pytest.mark.parametrize("by", [["age"], ["sex", "age"]])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (demographic_parity, fair.demographic_parity_difference),
        (equal_opportunity, fair.equal_opportunity_difference),
        (equalized_odds, fair.equalized_odds_difference),
    ],
)
def test_named_gaps_are_fairlearns(ours, theirs, by):
    y, p, w = (DATA[name].to_numpy() for name in "ypw")

    expected = theirs(y, p, sensitive_features=DATA[by].to_pandas(), sample_weight=w)

    assert value(ours(by), case_weights="w") == pytest.approx(expected)


def test_groupwise_is_fairlearns_frame_with_counts():
    expected = fair.MetricFrame(
        metrics={"sens": recall_score, "n": fair.count},
        y_true=DATA["y"].to_numpy(),
        y_pred=DATA["p"].to_numpy(),
        sensitive_features=DATA["sex", "age"].to_pandas(),
    ).by_group

    found = DATA >> groupwise(sens, by=["sex", "age"])("y", "p")

    assert found["sex", "age"].rows() == list(expected.index)
    np.testing.assert_allclose(found[".estimate", "n"], expected)


def test_an_undefined_group_or_a_lone_one_is_null_not_zero():
    no_events = DATA.filter((pl.col("age") != "old") | (pl.col("y") == 0))
    for data in (no_events, DATA.filter(age="old")):
        with pytest.warns(FoldwiseWarning):
            assert value(disparity(sens, by="age"), data) is None


def test_a_missing_group_is_a_group():
    data = DATA.with_columns(pl.col("sex").replace("f", None))

    assert value(disparity(fomr, by="sex"), data) == value(disparity(fomr, by="sex"))


def test_only_a_gap_that_depends_on_the_event_asks_for_it():
    text = DATA.with_columns(pl.col("y", "p").replace_strict({1: "hired", 0: "not"}))

    for gap in (demographic_parity, equalized_odds):
        assert value(gap("age"), text) == pytest.approx(value(gap("age")))
    assert value(equal_opportunity("age", event="hired"), text) == value(equal_opportunity("age"))
    with pytest.raises(SpecError, match="event="):
        value(equal_opportunity("age"), text)


def test_parity_of_many_classes_is_not_averaged_away():
    data = pl.DataFrame({"y": list("abcabc"), "p": list("aaabbc"), "g": list("uuuvvv")})

    assert value(demographic_parity("g"), data) == 1


def test_a_gap_scores_stacked_candidates_from_the_users_columns():
    metrics = metric_set(disparity(fomr, by="sex"), disparity(fomr, by="age"), event=1)
    task = Task(CLASSIFICATION, ("y",), (0, 1))
    truth = Truth(DATA["y"].to_numpy(), task, None, lambda name, where: DATA[name], None)
    stacked = np.array([DATA["p"], DATA["y"]])

    by_sex, by_age = pickle.loads(pickle.dumps(metrics.scorers(task)))

    assert (by_sex.measure.name, by_age.measure.direction) == ("fomr_disparity_by_sex", "minimize")
    assert by_age.score(truth, stacked).tolist() == [value(disparity(fomr, by="age")), 0]
