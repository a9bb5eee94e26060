import pickle

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import SVC

from foldwise import *
from foldwise.core.supervised import CLASS
from foldwise.models.engines import libsvm, platt
from foldwise.models.engines.kernels import Kernel
from foldwise.splits.internal import Folds, internal_splits
from tests.models.rows import MODES, fit_grid, matrix_of, numbers, rows_of, simulated


def scaled(rows, by):
    training = matrix_of(by)
    return (matrix_of(rows) - training.mean(axis=0)) / training.std(axis=0, ddof=1)


def exact(spec):
    return spec >> set_engine("sklearn", tol=1e-8)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (svm_rbf(cost=2, rbf_sigma=0.3), [21.60269555, 11.00709596, 15.60269492]),
        (svm_poly(degree=2, scale_factor=0.5, margin=0.2), [21.96771548, 11.92215307, 15.24157031]),
        (svm_linear(), [22.41728379, 10.72650450, 13.35841874]),
    ],
)
def test_regression_gives_kernlabs_numbers(spec, expected):
    cars = datasets.mtcars()

    fitted = fit(exact(spec), "mpg ~ wt + hp + qsec", cars)

    np.testing.assert_allclose(predict(fitted, cars[[0, 14, 30]])[".pred"], expected, rtol=1e-5)


def test_the_default_width_is_kernlabs_estimate():
    fitted = fit(svm_rbf(), "type ~ .", datasets.wine())

    assert extract_fit_engine(fitted).gamma == pytest.approx(0.0701, rel=0.05)


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_are_libsvms_and_the_engine_fit_predicts_from_scaled_rows(classes):
    rows, new = (rows_of(simulated("classification", seed=s, classes=classes)) for s in (0, 1))
    theirs = SVC(C=3, gamma=0.4, tol=1e-8).fit(scaled(rows, rows), rows.truth())

    ours = exact(svm_rbf(cost=3, rbf_sigma=0.4)).fit_rows(rows)

    points = scaled(new, rows)
    assert np.array_equal(ours.predict(new, CLASS), theirs.predict(points))
    np.testing.assert_allclose(
        ours.engine_fit().decision_function(points), theirs.decision_function(points), atol=1e-5
    )


def test_probabilities_are_platts_on_the_internal_folds():
    rows, new = (rows_of(simulated("classification", seed=s, classes=2)) for s in (0, 1))
    folds = internal_splits(rows, Folds(5, "calibration"))
    pairs = [(split.analysis_rows, split.assessment_rows) for split in folds]
    theirs = CalibratedClassifierCV(SVC(gamma=0.2, tol=1e-8), cv=pairs, ensemble=False)
    theirs.fit(scaled(rows, rows), rows.truth())

    ours = exact(svm_rbf(rbf_sigma=0.2)).fit_rows(rows)

    np.testing.assert_allclose(
        numbers(ours, new), theirs.predict_proba(scaled(new, rows)), atol=1e-4
    )


def test_coupling_recovers_probabilities_that_the_pairs_agree_on():
    truth = np.random.default_rng(0).dirichlet(np.ones(4), size=5)
    first, second = platt.class_pairs(4)
    logits = np.log(truth[:, first] / truth[:, second])
    assert np.allclose(expit(logits), truth[:, first] / (truth[:, first] + truth[:, second]))

    np.testing.assert_allclose(platt.probabilities(logits, np.tile([1, 0], (6, 1)), 4), truth)


def test_calibration_waits_to_be_asked_and_then_lets_the_training_rows_go(monkeypatch):
    rows, calls, original = rows_of(simulated("classification", 400)), [], SVC.fit
    monkeypatch.setattr(SVC, "fit", lambda *args: calls.append(1) or original(*args))
    fitted = svm_rbf().fit_rows(rows)
    classes, waiting = fitted.predict(rows, CLASS), len(pickle.dumps(fitted))
    assert (len(calls), fitted.is_free("prob")) == (1, False)
    assert waiting < 8 * 400 * 400 / 10  # It holds no kernel matrix.

    numbers(fitted, rows)
    numbers(fitted, rows.take(np.arange(3)))

    assert (len(calls), fitted.is_free("prob")) == (6, True)
    assert np.array_equal(fitted.predict(rows.take(np.arange(400)), CLASS), classes)
    assert len(pickle.dumps(fitted)) < waiting - matrix_of(rows).nbytes


def test_distances_are_computed_once_for_all_costs_widths_and_folds(monkeypatch):
    rows, shapes, original = rows_of(simulated("classification")), [], Kernel.base

    def recorded(kernel, left, right):
        shapes.append((len(left), len(right)))
        return original(kernel, left, right)

    monkeypatch.setattr(Kernel, "base", recorded)
    wf = workflow("y ~ .", svm_rbf(cost=tune(), rbf_sigma=tune()))
    grid = {"cost": [0.5, 2, 8], "rbf_sigma": [0.1, 1]}

    tune_grid(wf, make_splits(rows.source, range(100)), grid=grid, workers=1)

    assert [shape for shape in shapes if shape[0] > 30] == [(100, 100)]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("spec", [svm_rbf(), svm_poly(degree=2, scale_factor=0.1), svm_linear()])
def test_rows_beyond_the_memory_budget_give_the_same_answer(spec, mode, monkeypatch):
    data = simulated(mode)
    shared = numbers(exact(spec).fit_rows(rows_of(data)), rows_of(data))

    monkeypatch.setattr(libsvm, "MOST_ROWS_SHARED", 10)

    alone = numbers(exact(spec).fit_rows(rows_of(data)), rows_of(data))
    np.testing.assert_allclose(alone, shared, atol=1e-4)


def test_a_searched_machine_is_the_lone_one_though_calibrated_after_other_widths():
    rows = rows_of(simulated("classification"))
    grid = [{"cost": cost, "rbf_sigma": sigma} for cost in (0.3, 9) for sigma in (0.05, 0.5)]

    fits = fit_grid(svm_rbf(cost=tune(), rbf_sigma=tune()), grid, rows)

    for point, shared in zip(grid, fits, strict=True):
        alone = svm_rbf(**point).fit_rows(rows_of(rows.source))
        np.testing.assert_allclose(numbers(shared, rows), numbers(alone, rows), atol=1e-7)


def test_rows_of_no_weight_are_left_out():
    data, weights = simulated("classification"), np.repeat([0.0, 1.0], [30, 90])

    weighed = svm_rbf().fit_rows(rows_of(data, weights=weights))

    without = svm_rbf().fit_rows(rows_of(data[30:]))
    np.testing.assert_allclose(numbers(weighed, rows_of(data)), numbers(without, rows_of(data)))


def test_a_class_of_one_row_and_a_constant_column_still_give_probabilities():
    data = simulated("classification").with_columns(e=0.1)
    rare = pl.concat([data.filter(pl.col("y") != "mid"), data.filter(y="mid").head(1)])

    probabilities = predict(fit(svm_rbf(), "y ~ .", rare), data.with_columns(e=9.0), type="prob")

    np.testing.assert_allclose(probabilities.sum_horizontal(), 1)
    assert probabilities[".pred_mid"].mean() < 0.15


def test_a_tiny_cost_keeps_the_order_of_the_rows():
    rows = rows_of(simulated("classification", 101, classes=2))

    timid = svm_rbf(cost=1e-4, rbf_sigma=0.01).fit_rows(rows)

    assert roc_auc_vec(rows.truth(), numbers(timid, rows)[:, 1]) > 0.8


def test_a_constant_outcome_is_predicted():
    data = simulated("regression").with_columns(y=2.5)

    assert set(predict(fit(svm_rbf(), "y ~ .", data), data)[".pred"]) == {2.5}


def test_the_kernel_cannot_be_changed_behind_the_models_back():
    with pytest.raises(ArgumentError, match="model's to set"):
        (svm_rbf() >> set_engine("sklearn", gamma=1)).check()
