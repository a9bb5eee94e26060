"""The glmnet engine. Literal numbers are from glmnet 5.0 in R, with thresh = 1e-22."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import ElasticNet, LogisticRegression

from foldwise import *
from foldwise.models.engines import elastic_net
from tests.models.rows import fit_grid, numbers, rows_of, simulated

pytestmark = pytest.mark.filterwarnings("error::foldwise.FoldwiseWarning", "error::RuntimeWarning")

CARS = datasets.mtcars()
MODELS = [linear_reg, logistic_reg, multinom_reg, poisson_reg]
PENALTIES = st.one_of(st.just(0.0), st.floats(-10, 1).map(lambda power: 10**power))
CANDIDATES = st.lists(
    st.fixed_dictionaries({"penalty": PENALTIES, "mixture": st.sampled_from([1, 0, 0.5, 0.07])}),
    min_size=1,
    max_size=3,
)


def estimates(fitted):
    return fitted.tidy()["estimate"].to_numpy()


def hard_problem(model, seed, height, width):
    """Correlated columns on unlike scales, with copies, sums, a constant and all of a factor."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(height, width)) + rng.choice([0, 1, 30]) * rng.normal(size=(height, 1))
    x[:, : width // 2] = rng.random((height, width // 2)) < 0.2
    x[:, 1], x[:, 4], x[:, 5] = x[:, 0], x[:, 2] - x[:, 3], 0.1
    x[:, 6:9] = np.eye(3)[rng.integers(3, size=height)]
    signal = x[:, 0] + x[:, 6] + x[:, -1] / x[:, -1].std() + rng.normal(size=height)
    ranks = np.argsort(np.argsort(signal))
    y = {
        linear_reg: 100 * signal,
        logistic_reg: ranks * 2 // height,
        multinom_reg: ranks * 4 // height,
        poisson_reg: rng.poisson(np.exp(signal)).astype(float),
    }[model]
    return (x + 5) * 10.0 ** rng.integers(-3, 4, width), y


def as_rows(x, y, **facts):
    return rows_of(pl.from_numpy(x, orient="row").with_columns(y=y), **facts)


def worst_violation(model, x, y, weights, fitted, predicted, penalty, mixture):
    """How far the fit is from the KKT conditions of the documented objective."""
    weights = weights / weights.sum()
    centred = x - weights @ x
    deviations = np.sqrt(weights @ centred**2)
    varying = deviations > 1e-10 * np.abs(x).max(axis=0)
    if model in (linear_reg, poisson_reg):
        residuals = (y - predicted)[None]
    else:
        residuals = (np.eye(y.max() + 1)[y] - predicted).T[int(model is logistic_reg) :]
    spread = np.sqrt(weights @ (y - weights @ y) ** 2) if model is linear_reg else 1
    b = (estimates(fitted).reshape(len(residuals), -1)[:, 1:] * deviations)[:, varying]
    pull = (residuals * weights) @ (centred[:, varying] / deviations[varying])
    pull -= penalty * (1 - mixture) * b / spread
    lasso = penalty * mixture
    faults = np.where(b == 0, np.abs(pull) - lasso, np.abs(pull - lasso * np.sign(b)))
    return max(faults.max(), np.abs(residuals @ weights).max()) / max(
        spread, weights @ np.abs(y), 1
    )


@pytest.mark.parametrize("model", MODELS)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(60, 12), (12, 80), (40, 40), (150, 90)]),
    grid=CANDIDATES,
    weighted=st.booleans(),
)
def test_fits_meet_the_optimality_conditions(model, seed, shape, grid, weighted):
    x, y = hard_problem(model, seed, *shape)
    weights = np.arange(len(y)) % 3.0 if weighted else np.ones(len(y))
    rows = as_rows(x, y, weights=weights if weighted else None)
    spec = model(penalty=tune(), mixture=tune(), engine="glmnet")
    for point, fitted in zip(grid, fit_grid(spec, grid, rows), strict=True):
        assert worst_violation(model, x, y, weights, fitted, numbers(fitted, rows), **point) < 1e-8


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("shape", [(120, 20), (15, 70)])
def test_a_candidate_is_the_same_in_any_grid_even_where_the_lasso_has_many_minima(model, shape):
    x, y = hard_problem(model, 1, *shape)
    rows = as_rows(x, y)
    scales = np.append(0, x.std(axis=0)) / (y.std() if model is linear_reg else 1)
    grid = [{"penalty": p, "mixture": m} for p in (0.002, 0.3, 0.05, 0.01) for m in (1, 0.4)]
    grid += [{"penalty": 0.02, "mixture": 0.9}, {"penalty": 0.1, "mixture": 0}]
    spec = model(penalty=tune(), mixture=tune(), engine="glmnet")
    for point, shared in zip(grid, fit_grid(spec, grid, rows), strict=True):
        alone = model(**point, engine="glmnet").fit_rows(rows)
        assert_allclose(numbers(shared, rows), numbers(alone, rows), rtol=1e-6, atol=1e-7)
        # Equal minima predict these rows alike, and only their coefficients tell them apart.
        gaps = (estimates(shared) - estimates(alone)).reshape(-1, len(scales)) * scales
        assert np.abs(gaps).max() < 1e-5


@pytest.mark.parametrize("shape", [(100, 30), (20, 1500)])
def test_the_elastic_net_is_scikit_learns(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=shape)
    y = x[:, :5].sum(axis=1) + rng.normal(size=len(x))
    x, y = (x - x.mean(axis=0)) / x.std(axis=0), y / y.std()
    theirs = ElasticNet(0.05, l1_ratio=0.3, tol=1e-12, max_iter=10**5).fit(x, y)
    ours = linear_reg(penalty=0.05, mixture=0.3, engine="glmnet").fit_rows(as_rows(x, y))
    assert_allclose(estimates(ours), [theirs.intercept_, *theirs.coef_], atol=1e-8)


@pytest.mark.parametrize(("model", "classes"), [(logistic_reg, 2), (multinom_reg, 3)])
def test_penalised_probabilities_are_scikit_learns(model, classes):
    data = simulated("classification", classes=classes)
    x, y = data.drop("y").to_numpy(), data["y"].to_physical()
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    theirs = LogisticRegression(
        C=1 / (0.03 * len(x)), l1_ratio=0.7, solver="saga", tol=1e-11, max_iter=10**5
    )
    fitted = fit(model(penalty=0.03, mixture=0.7, engine="glmnet"), "y ~ .", data)
    assert_allclose(
        predict(fitted, data, type="prob"), theirs.fit(x, y).predict_proba(x), atol=1e-7
    )


@pytest.mark.parametrize(
    ("spec", "outcome", "own", "expected"),
    [
        (
            linear_reg(penalty=1),
            "mpg",
            {"penalty_factor": [0, 1, 3]},
            [37.24916257, -4.432800616, -0.01975021586, 0],
        ),
        (
            linear_reg(penalty=1),
            "mpg",
            {"standardize": False},
            [34.73063717, -2.528497669, -0.04434735778, 0],
        ),
        (
            logistic_reg(penalty=0.1),
            "am",
            {"standardize": False, "penalty_factor": {"hp": 2}},
            [18.54105787, -1.448111219, -0.01078525462, -0.7253317607],
        ),
    ],
)
def test_engine_arguments_are_glmnets(spec, outcome, own, expected):
    spec = spec >> set_args(mixture=0.5) >> set_engine("glmnet", **own)
    table = tidy(fit(spec, f"{outcome} ~ wt + hp + qsec", CARS))
    assert table.columns == ["term", "estimate", "penalty"]
    assert_allclose(table["estimate"], expected, rtol=1e-6)


def test_multinomial_coefficients_are_glmnets():
    spec = multinom_reg(penalty=0.1, mixture=0.5, engine="glmnet")
    table = tidy(fit(spec, "cyl ~ wt + hp + qsec", CARS))
    expected = [
        [0.4400834907, -0.8457572166, -0.005524902737, 0.2031770846],
        [0.7625246875, 0, 0, 0],
        [-1.202608178, 0.6535550238, 0.01283324056, -0.09489016747],
    ]
    assert table["class"].to_list() == ["4"] * 4 + ["6"] * 4 + ["8"] * 4
    assert_allclose(table["estimate"], np.ravel(expected), rtol=1e-6)


@pytest.mark.parametrize(("model", "y"), [(linear_reg, "mpg"), (logistic_reg, "am")])
def test_no_penalty_is_the_unpenalised_fit(model, y):
    plain, zero = (
        tidy(fit(spec, f"{y} ~ wt + hp", CARS))["estimate"]
        for spec in (model(), model(penalty=0, engine="glmnet"))
    )
    assert_allclose(zero, plain, rtol=1e-8)


def test_copies_of_a_column_share_its_coefficient():
    spec, data = linear_reg(penalty=0.5, engine="glmnet"), CARS.with_columns(again="wt")
    intercept, slope = tidy(fit(spec, "mpg ~ wt", data))["estimate"]
    shared = tidy(fit(spec, "mpg ~ wt + again", data))["estimate"]
    assert_allclose(shared, [intercept, slope / 2, slope / 2], rtol=1e-5)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("width", [0, 2])
def test_with_nothing_to_learn_from_it_is_the_null_model(model, width):
    y = np.array([0, 1, 1, 1, 0, 1], dtype=float if model().mode == "regression" else int)
    rows = rows_of(pl.DataFrame({"y": y}).with_columns(**{f"x{j}": 0.1 for j in range(width)}))
    fitted = model(penalty=0.1, engine="glmnet").fit_rows(rows)
    assert_allclose(numbers(fitted, rows), numbers(null_model().fit_rows(rows), rows))


@pytest.mark.parametrize("model", [linear_reg, poisson_reg])
@pytest.mark.parametrize("value", [0.0, 0.1])
def test_a_constant_outcome_is_predicted(model, value):
    data = CARS.with_columns(y=value)
    fitted = fit(model(penalty=0.1, engine="glmnet"), "y ~ wt + hp", data)
    assert_allclose(predict(fitted, data)[".pred"], value, atol=1e-8)


@pytest.mark.parametrize("model", [logistic_reg, multinom_reg, poisson_reg])
def test_the_path_sets_out_from_the_null_model(model, monkeypatch):
    monkeypatch.setattr(elastic_net, "_MOST_STEPS", 1)
    fitted = fit(model(penalty=10, engine="glmnet"), "am ~ wt", CARS)
    kind = "numeric" if model is poisson_reg else "prob"
    assert_allclose(predict(fitted, CARS, type=kind)[:, -1], CARS["am"].mean())


def test_an_unconverged_fit_warns(monkeypatch):
    monkeypatch.setattr(elastic_net, "_MOST_STEPS", 1)
    with pytest.warns(FoldwiseWarning, match="did not converge at penalty=0.01"):
        fit(logistic_reg(penalty=0.01, engine="glmnet"), "am ~ wt", CARS)


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"standardise": False}, "Did you mean 'standardize'"),
        ({"standardize": "no"}, "True or False"),
        ({"penalty_factor": [1]}, "1 value in `penalty_factor`, but 2 columns"),
        ({"penalty_factor": [1, -1]}, "at least 0"),
        ({"penalty_factor": [1, np.inf]}, "finite"),
        ({"penalty_factor": {"wtt": 0}}, "Did you mean 'wt'"),
    ],
)
def test_bad_engine_arguments_are_refused(own, message):
    with pytest.raises(FoldwiseError, match=message):
        fit(linear_reg(penalty=1) >> set_engine("glmnet", **own), "mpg ~ wt + hp", CARS)
