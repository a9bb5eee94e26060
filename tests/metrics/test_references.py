"""Numbers against yardstick, base R and scikit-learn."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import poisson
from sklearn import metrics as sk

import foldwise
from foldwise import *

RECORDED = json.loads(Path(__file__).with_name("yardstick.json").read_text("utf-8"))
DATA = pl.DataFrame(RECORDED["data"], strict=False).with_columns(
    pl.col("four", "three", "four_hat", "three_hat").cast(pl.Enum(list("abcd")))
)


@pytest.mark.filterwarnings("ignore::foldwise.FoldwiseWarning")
@pytest.mark.parametrize("name", sorted({case[0] for case in RECORDED["cases"]}))
def test_yardstick_with_ties_weights_and_absent_classes(name):
    for metric, truth, estimate, estimator, weighted, expected in RECORDED["cases"]:
        if metric == name:
            options = {"estimator": estimator} if estimator else {}
            options |= {"event": "a"} if truth == "two" else {}
            options |= {"case_weights": "w"} if weighted else {}
            value = getattr(foldwise, name)(DATA, truth, estimate, **options)[".estimate"].item()
            if (name, truth, estimator) == ("gain_capture", "three", None):
                # yardstick averages in -1 for a class that has no rows.
                expected = None
            wanted = None if expected is None else pytest.approx(expected, rel=1e-9)
            assert value == wanted, (truth, options)


scored_rows = st.lists(
    st.tuples(st.booleans(), st.integers(0, 10), st.floats(0.1, 5)), min_size=2, max_size=40
).filter(lambda rows: len({row[0] for row in rows}) == 2)


@given(scored_rows)
def test_scikit_learn_on_tied_and_weighted_scores(rows):
    truth, tenths, weights = map(np.array, zip(*rows, strict=True))
    for ours, theirs in [
        (roc_auc_vec, sk.roc_auc_score),
        (average_precision_vec, sk.average_precision_score),
        (brier_class_vec, sk.brier_score_loss),
        (mn_log_loss_vec, sk.log_loss),
    ]:
        expected = theirs(truth, tenths / 10, sample_weight=weights)
        assert ours(truth, tenths / 10, case_weights=weights) == pytest.approx(expected)


def test_error_rates_and_mse():
    truth, predicted = DATA["two"] == "a", DATA["two_hat"] == "a"
    tn, fp, fn, tp = sk.confusion_matrix(truth, predicted).ravel()

    rates = [f(truth, predicted) for f in (fpr_vec, fnr_vec, fomr_vec, fdr_vec, error_rate_vec)]

    expected = [fp / (fp + tn), fn / (fn + tp), fn / (fn + tn), fp / (fp + tp), (fp + fn) / 40]
    assert rates == pytest.approx(expected)
    numbers = DATA["count"], DATA["rate"]
    assert mse_vec(*numbers) == pytest.approx(sk.mean_squared_error(*numbers))


def test_tiny_scores_keep_their_order_for_either_event():
    assert roc_auc_vec(["a", "b"], [1e-20, 1e-30], event="a") == 1
    assert roc_auc_vec(["b", "a"], [1e-20, 1e-30], event="b") == 1


@pytest.mark.parametrize(
    ("metric", "truth", "estimate"),
    [
        (rsq_vec, [1.0, 2.0, 4.0], [0.1, 0.1, 0.1]),
        (rsq_trad_vec, [0.1, 0.1, 0.1], [1.0, 2.0, 4.0]),
        (roc_auc_vec, [1, 1], [0.2, 0.9]),
        (precision_vec, [1, 0], [0, 0]),
        (f_meas_vec, [1, 0], [0, 0]),
        (mcc_vec, [1, 0, 1], [1, 1, 1]),
        (fomr_vec, [1, 0, 1], [1, 1, 1]),
    ],
)
def test_undefined_is_missing_and_says_so(metric, truth, estimate):
    with pytest.warns(FoldwiseWarning, match="could not be computed"):
        assert np.isnan(metric(truth, estimate, case_weights=[0.1, 0.7, 0.3][: len(truth)]))


def test_costs_as_a_frame_or_a_dict_with_gains():
    costs = {"Class1": {"Class2": 1}, "Class2": {"Class1": 5, "Class2": -0.5}}
    rows = [(truth, *cell) for truth, row in costs.items() for cell in row.items()]
    frame = pl.DataFrame(rows, {"truth": str, "estimate": str, "cost": float}, orient="row")
    data = datasets.two_class_example()

    assert classification_cost(costs=frame) == classification_cost(costs=costs)
    for column in ("Class1", "Class2"):
        expected = classification_cost(data, "truth", column, costs=costs)
        assert expected[".estimate"].item() == pytest.approx(0.416366947869)
    for metric in (classification_cost, misclassification_cost):
        hard = metric(data, "truth", "predicted", costs=frame)
        assert hard[".estimate"].item() == pytest.approx((31 + 50 * 5 - 192 * 0.5) / 500)


def test_confusion_matrix_and_its_summary():
    counts = datasets.two_class_example() >> conf_mat("truth", "predicted")

    assert (counts >> tidy()).rows() == [
        ("cell_1_1", "Class1", "Class1", 227),
        ("cell_2_1", "Class1", "Class2", 31),
        ("cell_1_2", "Class2", "Class1", 50),
        ("cell_2_2", "Class2", "Class2", 192),
    ]
    assert counts.summary(event="Class1")[".estimate"].round(4).to_list() == [
        *(0.838, 0.6749, 0.8798, 0.7934, 0.8195, 0.861, 0.6768),
        *(0.6732, 0.8366, 0.554, 0.8195, 0.8798, 0.8486),
    ]
    assert "227" in repr(counts) and "227" in counts._repr_html_()


def test_confusion_matrices_by_group_add_up():
    data = datasets.hpc_cv()

    parts = conf_mat(data, "obs", "pred", by="Resample")["conf_mat"]

    assert len(parts) == 10
    assert (sum(part.table for part in parts) == conf_mat(data, "obs", "pred").table).all()


@pytest.mark.parametrize("counts", [[0, 3, 1, 0, 2], [0, 300, 1, 0, 2]])
def test_poisson_log_loss_is_scipys_for_small_and_large_counts(counts):
    rates = [0.0, 2.5, 1.0, 0.3, 7.0]

    assert poisson_log_loss_vec(counts, rates) == pytest.approx(
        -poisson.logpmf(counts, rates).mean()
    )
