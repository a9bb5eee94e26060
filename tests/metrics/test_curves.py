import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import calibration
from sklearn import metrics as sk

from foldwise import *

RNG = np.random.default_rng(1)
P = RNG.integers(0, 21, 200) / 20
DATA = pl.DataFrame(
    {"y": RNG.random(200) < P, "p": P, "w": RNG.integers(0, 4, 200), "g": RNG.integers(0, 2, 200)}
)
CURVES = [roc_curve, pr_curve, gain_curve, lift_curve, calibration_curve, threshold_perf]


def test_roc_and_pr_curves_are_scikit_learns():
    y, p = DATA["y"], DATA["p"]
    false, true, cuts = sk.roc_curve(y, p, drop_intermediate=False)
    precisions, recalls, _ = sk.precision_recall_curve(y, p)

    roc, pr = roc_curve(DATA, "y", "p")[1:].reverse(), pr_curve(DATA, "y", "p").reverse()

    np.testing.assert_allclose(roc.to_numpy(), np.c_[cuts, 1 - false, true])
    np.testing.assert_allclose(pr["precision", "recall"].to_numpy(), np.c_[precisions, recalls])


def test_gain_and_lift_pass_ties_together():
    data = pl.DataFrame({"y": [1, 1, 0, 0], "p": [0.9, 0.5, 0.5, 0.1]})

    gains = gain_curve(data, "y", "p").rows()

    assert gains == [(0, 0, 0, 0), (1, 1, 25, 50), (3, 2, 75, 100), (4, 2, 100, 100)]
    assert lift_curve(data, "y", "p")[".lift"].to_list() == [None, 2, 100 / 75, 1]


def test_calibration_bins_are_scikit_learns():
    rates, means = calibration.calibration_curve(DATA["y"], DATA["p"], n_bins=4)

    curve = calibration_curve(DATA, "y", "p", num_breaks=4)

    np.testing.assert_allclose(curve["event_rate", "predicted_mean"], np.c_[rates, means])


@pytest.mark.parametrize(
    ("events", "total", "interval"),
    [
        (0, 7, (0, 0.371902104731)),
        (3, 7, (0.140865474826, 0.763989912427)),
        (4, 8, (0.248641890213, 0.751358109787)),
        (20, 20, (0.840246145708, 1)),
    ],
)
def test_calibration_intervals_are_those_of_prop_test(events, total, interval):
    data = pl.DataFrame({"y": np.arange(total) < events, "p": 0.5})

    assert calibration_curve(data, "y", "p")["lower", "upper"].row(0) == pytest.approx(interval)


@pytest.mark.parametrize("curve", CURVES)
def test_weights_are_copies_and_groups_stand_alone(curve):
    copies = DATA[np.repeat(np.arange(200), DATA["w"])]

    grouped = DATA >> curve("y", estimate="p", case_weights="w", by="g")

    for g in (0, 1):
        found, alone = grouped.filter(g=g).drop("g"), curve(copies.filter(g=g), "y", "p")
        assert_frame_equal(found, alone)


@pytest.mark.parametrize("curve", CURVES)
def test_the_event_is_never_guessed(curve):
    data = DATA.with_columns(y=pl.col("y").replace_strict({True: "yes", False: "no"}))

    with pytest.raises(SpecError, match="event="):
        curve(data, "y", "p")
    assert curve(data, "y", "p", event="yes").equals(curve(DATA, "y", "p"))


def test_more_classes_get_a_curve_each():
    data = datasets.hpc_cv()

    curves = roc_curve(data, "obs", "L", "M", "F", "VF")

    against_rest = roc_curve(data.with_columns(obs=pl.col("obs") == "M"), "obs", "M")
    assert curves.filter(pl.col(".level") == "M").drop(".level").equals(against_rest)


@pytest.mark.parametrize("event", [True, False])
def test_thresholds_score_the_classes_that_they_would_give(event):
    metrics = metric_set(sens, kap, misclassification_cost(costs={True: {False: 4}}), event=event)

    table = threshold_perf(DATA, "y", "p", [0.5, 0.25], metrics)

    for cut in (0.25, 0.5):
        cut_data = DATA.with_columns(c=(pl.col("p") >= cut) == event)
        found = table.filter(pl.col(".threshold") == cut).drop(".threshold")
        assert found.equals(metrics(cut_data, "y", "c"))


def test_thresholds_refuse_what_they_cannot_change():
    with pytest.raises(SpecError, match="misclassification_cost"):
        threshold_perf(DATA, "y", "p", metrics=roc_auc)
    with pytest.raises(ArgumentError, match="thresholds"):
        threshold_perf(DATA, "y", "p", [])
