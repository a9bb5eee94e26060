"""The lm and glm engines. Literal numbers are from R 4.4's lm() and nnet::multinom()."""

import pickle
import subprocess
import sys
import tracemalloc
import warnings

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression, PoissonRegressor

from foldwise import *
from foldwise.core.table import Table
from foldwise.models.engines import moments
from foldwise.models.engines.coefficients import arrays
from foldwise.models.engines.least_squares import least_squares
from tests.models.rows import simulated

CARS = datasets.mtcars().with_columns(
    both=pl.col("wt") + pl.col("hp"), flat=0.1, w=pl.int_range(pl.len()) % 3
)
MODELS = [(linear_reg, "mpg"), (logistic_reg, "am"), (multinom_reg, "gear"), (poisson_reg, "carb")]


def estimates(fitted, column="estimate"):
    return tidy(fitted)[column].to_numpy()


def frame_of(x, y):
    return pl.DataFrame({**{f"x{j}": column for j, column in enumerate(x.T)}, "y": y})


def test_aliased_columns_and_zero_weights_are_as_in_r():
    flow = workflow("mpg ~ wt + flat + hp + both + qsec", linear_reg()) >> add_case_weights("w")
    fitted = fit(flow, CARS)
    assert tidy(fitted).filter(pl.col("estimate").is_null()).rows() == [
        ("flat", None, None, None, None),
        ("both", None, None, None, None),
    ]
    known = tidy(fitted).drop_nulls()
    assert_allclose(known["estimate"], [36.38595134, -3.348664543, -0.04294861941, 0.02876420877])
    assert_allclose(known["std.error"], [10.77671068, 1.251032569, 0.02628160444, 0.5535140269])
    assert_allclose(known["p.value"], [0.003586692572, 0.01592989818, 0.1206039981, 0.9591611101])
    assert_allclose(predict(fitted, CARS, type="pred_int").row(0), [15.50432461, 31.21879735])


@given(seed=st.integers(0, 10**6), height=st.integers(2, 60), width=st.integers(0, 30))
def test_least_squares_keeps_the_first_independent_columns(seed, height, width):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, 2, (height, width)).astype(float)
    for j in range(2, width, 3):
        x[:, j] = x[:, j - 1] - x[:, j - 2]
    y, design = rng.normal(size=height), np.column_stack([np.ones(height), x])
    ranks = [np.linalg.matrix_rank(design[:, : j + 1]) for j in range(width + 1)]
    fitted_values = design @ np.linalg.lstsq(design, y, rcond=1e-10)[0]

    solution = least_squares([*x.T, y], None)

    assert solution.kept.tolist() == np.flatnonzero(np.diff(ranks)).tolist()
    centred = (x - x.mean(axis=0))[:, solution.kept]
    assert_allclose(y.mean() + centred @ solution.slopes, fitted_values, atol=1e-9)
    assert_allclose(solution.residual_squares, np.sum((y - fitted_values) ** 2), atol=1e-9)


@pytest.mark.parametrize("gap", [1, 1e-2, 1e-4, 1e-6])
@pytest.mark.parametrize("blocks", [False, True])
def test_nearly_collinear_and_badly_scaled_columns_stay_accurate(gap, blocks, monkeypatch):
    if blocks:
        monkeypatch.setattr(moments, "_BLOCK_CELLS", 1)
        monkeypatch.setattr(moments, "_FEWEST_BLOCK_ROWS", 30)
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 200))
    x, units = np.column_stack([a, a + gap * b, np.sort(c)]), np.array([1e-9, 1e7, 1])
    y, weights = x @ [1, 2, 3] + 1e-3 * rng.normal(size=200), np.arange(200) // 50 * 1.0
    design, roots = np.column_stack([np.ones(200), x]), np.sqrt(weights)
    expected, squares, *_ = np.linalg.lstsq(design * roots[:, None], y * roots)

    solution = least_squares([*(x * units).T, y], weights)

    assert_allclose(solution.slopes * units, expected[1:], rtol=1e-7)
    assert_allclose(solution.residual_squares, squares[0], rtol=1e-7)


def test_a_large_offset_costs_no_accuracy():
    shifted = CARS.with_columns(pl.col("hp") + 1e9)
    for spec, outcome in MODELS:
        plain, far = (tidy(fit(spec(), f"{outcome} ~ hp", data)) for data in (CARS, shifted))
        assert_allclose(far["estimate"][1], plain["estimate"][1], rtol=1e-9)
        assert_allclose(far["std.error"][1], plain["std.error"][1], rtol=1e-9)


def test_least_squares_makes_no_full_float_matrix():
    rng = np.random.default_rng(0)
    codes = rng.integers(40, size=200_000)
    table = Table({str(j): (codes == j).view(np.int8) for j in range(40)}, len(codes))
    y = codes + rng.normal(size=len(codes))
    tracemalloc.start()
    solution = least_squares([*arrays(table), y], None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 40 * len(codes) / 3
    group_means = np.bincount(codes, y) / np.bincount(codes)
    assert_allclose(solution.slopes, group_means[:-1] - group_means[-1])


def test_a_fit_through_every_point_has_no_errors_or_intervals():
    fitted = fit(linear_reg(), "mpg ~ wt + hp + qsec", CARS[2:5])
    assert_allclose(predict(fitted, CARS[2:5])[".pred"], CARS["mpg"][2:5])
    assert tidy(fitted)["std.error"].is_null().all()
    assert predict(fitted, CARS[:1], type="conf_int").row(0) == (None, None)


def test_a_level_must_be_a_proportion():
    with pytest.raises(ArgumentError, match="level"):
        predict(fit(linear_reg(), "mpg ~ wt", CARS), CARS, type="conf_int", level=95)


@pytest.mark.parametrize(("spec", "outcome"), MODELS)
def test_constant_and_aliased_columns_change_nothing(spec, outcome):
    data = CARS.with_columns(twice=2 * pl.col("hp"))
    plain = fit(spec(), f"{outcome} ~ hp", data)
    padded = fit(spec(), f"{outcome} ~ flat + hp + twice", data)
    assert_allclose(tidy(padded).drop_nulls()["p.value"], estimates(plain, "p.value"))
    assert_allclose(augment(padded, data)[:, 1], augment(plain, data)[:, 1])


@pytest.mark.parametrize(("spec", "outcome"), MODELS)
def test_with_no_predictors_it_is_the_null_model(spec, outcome):
    model = spec()
    kind = "numeric" if model.mode == "regression" else "prob"
    ours = recipe(f"{outcome} ~ wt") >> step_rm("wt") >> model >> fit(CARS)
    null = fit(null_model(mode=model.mode), f"{outcome} ~ wt", CARS)
    assert_allclose(predict(ours, CARS, type=kind), predict(null, CARS, type=kind))


@pytest.mark.parametrize(("spec", "outcome"), MODELS)
def test_whole_weights_are_copies_of_rows(spec, outcome):
    formula = f"{outcome} ~ hp"
    weighted = workflow(formula, spec()) >> add_case_weights("w") >> fit(CARS)
    copied = fit(spec(), formula, CARS[np.repeat(np.arange(32), CARS["w"])])
    assert_allclose(estimates(weighted), estimates(copied))


def test_the_multinomial_is_nnets():
    table = tidy(fit(multinom_reg(), "cyl ~ qsec", CARS))
    assert table["y.level"].to_list() == ["6", "6", "8", "8"]
    assert_allclose(table["estimate"], [10.2834098, -0.5795781, 22.9702057, -1.2697728], rtol=1e-6)
    assert_allclose(table["std.error"], [7.387205, 0.4006112, 8.200295, 0.4560416], rtol=1e-5)


@pytest.mark.parametrize(("spec", "classes"), [(logistic_reg, 2), (multinom_reg, 3)])
def test_probabilities_are_scikit_learns(spec, classes):
    data = simulated("classification", classes=classes)
    x, y = data.drop("y").to_numpy(), data["y"].to_physical()
    theirs = LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-12).fit(x, y)
    ours = predict(fit(spec(), "y ~ .", data), data, type="prob")
    assert_allclose(ours, theirs.predict_proba(x), atol=1e-8)


def test_poisson_counts_may_be_huge():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(100, 2))
    y = rng.poisson(np.exp(14 + x @ [2, -1]))
    theirs = PoissonRegressor(alpha=0, solver="newton-cholesky", tol=1e-10).fit(x, y / 1e6)
    assert_allclose(estimates(fit(poisson_reg(), "y ~ .", frame_of(x, y)))[1:], theirs.coef_)


@pytest.mark.parametrize("spec", [logistic_reg(), logistic_reg(penalty=0.01, engine="glmnet")])
def test_coefficients_are_for_the_event(spec):
    flow = workflow("am ~ wt", spec)
    second, first = fit(flow, CARS), fit(flow >> set_event(0), CARS)
    assert_allclose(estimates(first), -estimates(second))
    assert_allclose(predict(first, CARS, type="prob"), predict(second, CARS, type="prob"))


@pytest.mark.parametrize(
    ("spec", "x", "y", "expected"),
    [
        (logistic_reg, [1, 2, 3, 4], [0, 0, 1, 1], [0, 0, 1, 1]),
        (logistic_reg, [0, 0, 1, 1], [0, 1, 1, 1], [0.5, 0.5, 1, 1]),
        (multinom_reg, [1, 2, 3, 4], [0, 1, 2, 2], [0, 0, 1, 1]),
        (poisson_reg, [0, 0, 1, 1], [0, 0, 2, 4], [0, 0, 3, 3]),
    ],
)
def test_separation_warns_and_gives_finite_answers(spec, x, y, expected):
    data = pl.DataFrame({"x": x, "y": y})
    with pytest.warns(FoldwiseWarning, match="separate"):
        fitted = fit(spec(), "y ~ x", data)
    kind = "numeric" if spec is poisson_reg else "prob"
    assert_allclose(predict(fitted, data, type=kind)[:, -1], expected, atol=1e-8)
    assert np.isfinite(tidy(fitted).select("estimate", "std.error")).all()


def test_a_far_row_on_the_right_side_is_not_separation():
    data = pl.DataFrame({"x": [1, 2, 3, 4, 5000], "y": [0, 1, 0, 1, 1]})
    with warnings.catch_warnings(action="error"):
        far, near = (fit(logistic_reg(), "y ~ x", rows) for rows in (data, data[:4]))
    assert_allclose(estimates(far), estimates(near))


@pytest.mark.parametrize(
    ("spec", "outcome", "message"),
    [
        (linear_reg(penalty=0.1), "mpg", 'ignore `penalty`. Use engine="glmnet"'),
        (logistic_reg(mixture=0.5), "am", 'ignore `mixture`. Use engine="glmnet"'),
        (linear_reg(engine="glmnet"), "mpg", "needs a `penalty`"),
        (linear_reg() >> set_engine("lm", tol=1), "mpg", "no argument 'tol'"),
        (logistic_reg(), "cyl", "multinom_reg"),
        (logistic_reg(penalty=0.1, engine="glmnet"), "cyl", "multinom_reg"),
        (poisson_reg(), "loss", "'loss' is negative in 32 rows"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cure(spec, outcome, message):
    with pytest.raises(FoldwiseError, match=message):
        fit(spec, f"{outcome} ~ wt", CARS.with_columns(loss=-pl.col("mpg")))


@pytest.mark.parametrize("engine", [{}, {"penalty": 0.1, "engine": "glmnet"}])
@pytest.mark.parametrize(("spec", "outcome"), MODELS)
def test_a_fit_holds_no_rows(spec, outcome, engine):
    few, many = (
        len(pickle.dumps(extract_fit_engine(fit(spec(**engine), f"{outcome} ~ hp", data))))
        for data in (CARS, pl.concat([CARS] * 50))
    )
    assert many < few + 20


def test_a_plain_fit_does_not_import_scipy():
    script = """
import sys
from foldwise import *
cars = datasets.mtcars()
for spec, outcome in [(linear_reg(), "mpg"), (logistic_reg(), "am"), (nearest_neighbor(), "mpg")]:
    predict(fit(spec, f"{outcome} ~ wt", cars), cars)
assert "scipy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_counted_dummies_have_the_moments_of_plain_numbers(offset):
    rng, height = np.random.default_rng(0), 5001
    shares = [0, 1, 1e-3, 0.999, *rng.random(40)]
    columns = [(rng.random(height) < share).view(np.int8) for share in shares]
    columns[5:5] = [rng.normal(offset, 1, height), rng.integers(-2, 3, height, np.int8)]
    columns += [np.full(height, offset + 0.1), rng.integers(9, size=height)]
    found, plain = moments.Moments.of(columns, None), np.array(columns, dtype=float)
    centred = plain - plain[:, :1]
    np.testing.assert_allclose(found.means, plain.mean(axis=1), rtol=1e-13)
    np.testing.assert_allclose(found.gram, np.cov(centred) * (height - 1), atol=1e-9, rtol=1e-12)
    constant = moments.spreads(found.gram.diagonal() / height, found.means) == 0
    assert np.flatnonzero(constant).tolist() == [0, 1, len(columns) - 2]
