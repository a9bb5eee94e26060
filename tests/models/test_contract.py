"""What every engine must do. Engines are found in the registry, so a new one joins by itself."""

import functools
import itertools
import pickle

import numpy as np
import polars as pl
import pytest
from attrs import evolve
from sklearn.cluster import KMeans
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from threadpoolctl import threadpool_limits

from foldwise import *
from foldwise.core.space import parameters_of, value_at, with_values
from foldwise.core.supervised import CLASS
from foldwise.core.threads import THREAD_SHARE
from foldwise.models.spec import MODEL_TYPES
from tests.models.rows import SURVIVAL, fit_grid, numbers, rows_of, simulated

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def learn_average(x, y, case_weights):
    columns = y.to_dummies() if y.dtype == pl.Enum else y.to_frame()
    return {c.name.removeprefix("y_"): np.average(c, weights=case_weights) for c in columns}


def repeat_average(average, x):
    return {name: [value] * x.height for name, value in average.items()}


# Small enough to be quick, and with whatever else a model cannot do without.
QUICK = {"trees": 8, "epochs": 20, "num_clusters": 3}
WRAPPED = {
    "regression": RandomForestRegressor(4),
    "classification": RandomForestClassifier(4),
    "clustering": KMeans(3),
}
FORMULAS = {SURVIVAL: "Surv(time, status) ~ .", "clustering": "~ .", "density": "~ ."}
TIMES = [0, 0.7, 1.5, 500]
TWO_CLASSES_ONLY = {"logistic_reg"}


def make_spec(name, engine, mode):
    kind = MODEL_TYPES[name]
    args = {arg: value for arg, value in QUICK.items() if arg in kind.tunables.parameters}
    if engine == "glmnet":
        args["penalty"] = 0.01
    if name == "sklearn_model":
        args["estimator"] = WRAPPED[mode]
    if name == "custom_model":
        args |= {"fit": learn_average, "predict": repeat_average}
    return kind(engine=engine, mode=mode, **args)


CASES = [
    (name, engine.name, mode)
    for name, kind in sorted(MODEL_TYPES.items())
    if kind.__module__.startswith("foldwise.")
    for engine in kind.engines.values()
    for mode in sorted(engine.modes)
]


@pytest.fixture(params=CASES, ids="-".join)
def spec(request):
    return make_spec(*request.param)


def data_for(spec, n=90, seed=0):
    return simulated(spec.mode, n, seed, 2 if spec.label in TWO_CLASSES_ONLY else 3)


def rows_for(spec, n=90, seed=0):
    return rows_of(data_for(spec, n, seed), spec.mode)


def workflow_of(spec):
    return workflow(FORMULAS.get(spec.mode, "y ~ ."), spec)


def requests(spec):
    """One for each type of prediction that it gives."""
    mode = new_rows(spec).task.mode
    types = filter(fitted(spec).fit.answers, mode.types)
    return [mode.request(t, {"eval_time": TIMES} if t == "survival" else {}) for t in types]


def in_mode(*modes):
    cases = [case for case in CASES if case[2] in modes]
    return pytest.mark.parametrize("spec", cases, ids="-".join, indirect=True)


def new_rows(spec):
    return rows_for(spec, 40, seed=1)


@functools.cache
def fitted(spec):
    return spec.fit_rows(rows_for(spec))


def test_there_is_a_prediction_for_each_row(spec):
    new, none = new_rows(spec), new_rows(spec).take(np.arange(0))

    assert numbers(fitted(spec), new).dtype == np.float64
    for request in requests(spec):
        values = fitted(spec).predict(new, request)
        assert len(values) == 40
        assert np.isfinite(values).all()
        assert fitted(spec).predict(none, request).shape == (0, *values.shape[1:])


@in_mode("regression", SURVIVAL, "density")
def test_the_usual_prediction_is_one_number(spec):
    assert numbers(fitted(spec), new_rows(spec)).shape == (40,)


@in_mode("classification")
def test_probabilities_sum_to_one_and_classes_are_levels(spec):
    new = new_rows(spec)
    values = numbers(fitted(spec), new)

    assert values.shape == (40, len(new.task.levels))
    assert values.min() >= 0
    np.testing.assert_allclose(values.sum(axis=1), 1, atol=1e-12)
    assert set(fitted(spec).predict(new, CLASS)) <= set(range(len(new.task.levels)))


@in_mode(SURVIVAL)
def test_curves_fall_from_one_and_follow_the_order_of_the_times(spec):
    new = new_rows(spec)

    def curves(times):
        return fitted(spec).predict(new, new.task.mode.request("survival", {"eval_time": times}))

    assert (curves(TIMES)[:, 0] == 1).all()
    assert (np.diff(curves(TIMES)) <= 0).all()
    assert curves(TIMES).min() >= 0
    assert np.array_equal(curves(TIMES[::-1]), curves(TIMES)[:, ::-1])


def test_it_learns_something(spec):
    if spec.label in ("null_model", "custom_model"):
        pytest.skip("It ignores the predictors.")
    new = rows_for(spec, 200, seed=1)
    values, truth = numbers(fitted(spec), new), new.truth()

    if spec.mode == "regression":
        assert np.mean((values - truth) ** 2) < 0.85 * truth.var()
    elif spec.mode == SURVIVAL:
        assert np.corrcoef(values, truth[:, 0])[0, 1] > 0.5
    elif spec.mode == "clustering":
        _, to_centroid, to_middle = values.sum(axis=0)
        assert to_centroid < 0.5 * to_middle
    elif spec.mode == "density":
        assert np.corrcoef(values, np.exp(-(new.table.numbers("a") ** 2) / 2))[0, 1] > 0.8
    else:
        commonest = np.bincount(truth).max() / len(truth)
        assert np.mean(fitted(spec).predict(new, CLASS) == truth) > commonest + 0.1
        assert np.mean(values.argmax(axis=1) == truth) > commonest + 0.1


@in_mode("classification")
def test_probabilities_line_up_when_a_class_is_absent(spec):
    if spec.label in TWO_CLASSES_ONLY:
        pytest.skip("It needs three classes.")
    train, new = data_for(spec).filter(pl.col("y") != "low"), new_rows(spec)
    two = train.with_columns(pl.col("y").cast(pl.String).cast(pl.Enum(["mid", "high"])))

    lacking, reference = spec.fit_rows(rows_of(train)), spec.fit_rows(rows_of(two))

    assert not numbers(lacking, new)[:, 1].any()
    np.testing.assert_allclose(numbers(lacking, new)[:, [0, 2]], numbers(reference, new))
    assert np.array_equal(lacking.predict(new, CLASS), 2 * reference.predict(new, CLASS))


def test_a_row_predicts_the_same_alone_as_in_a_batch(spec):
    new = new_rows(spec)

    for request in requests(spec):
        alone = [fitted(spec).predict(new.take(np.array([i])), request)[0] for i in (0, 7, 39)]
        batch = fitted(spec).predict(new, request)[[0, 7, 39]]
        # Concordance counts ties, so equal rows must have exactly equal times and risks.
        slack = {"rtol": 0} if spec.mode == SURVIVAL else {"rtol": 1e-9, "atol": 1e-12}
        np.testing.assert_allclose(alone, batch, **slack)


def test_the_same_seed_gives_the_same_answer_and_leaves_global_state_alone(spec):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002

    again = spec.fit_rows(rows_for(spec))

    assert np.array_equal(numbers(again, new_rows(spec)), numbers(fitted(spec), new_rows(spec)))
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def opened(spec, names):
    """The specification with these arguments tuned, and their default ranges for four columns."""
    tuned = spec >> set_args(**{n: tune(0.1, 1.0) if n == "bandwidth" else tune() for n in names})
    parameters = [
        p if p.range.values or p.range.high else evolve(p, range=evolve(p.range, high=4))
        for p in parameters_of(tuned)
    ]
    return tuned, parameters


def test_a_candidate_is_the_same_alone_as_in_a_grid(spec):
    names = [n for n in spec.definition.shares if n in spec.kind.tunables.ranges]
    if not names:
        pytest.skip("It shares nothing.")
    tuned, parameters = opened(spec, names)
    values = {p.name: [value_at(p, 0.1), value_at(p, 0.8)] for p in parameters}
    values |= {"trees": [7, 3]} if "trees" in values else {}
    grid = [dict(zip(values, point, strict=True)) for point in itertools.product(*values.values())]
    rows, new = rows_for(spec), new_rows(spec)

    together = [numbers(fit, new) for fit in fit_grid(tuned, grid, rows)]

    tolerance = 1e-5 if spec.engine == "glmnet" else 1e-7
    for point, expected in zip(grid, together, strict=True):
        (alone,) = fit_grid(tuned, [point], rows_for(spec))
        np.testing.assert_allclose(numbers(alone, new_rows(spec)), expected, atol=tolerance)
    assert any(not np.array_equal(together[0], other) for other in together)


def test_default_ranges_are_valid(spec):
    ranges = spec.kind.tunables.ranges
    assert set(spec.kind.space) <= set(ranges) <= set(spec.kind.tunables.parameters)
    tuned, parameters = opened(spec, ranges)

    for position in (0, 0.5, 1):
        closed = with_values(tuned, {p.name: value_at(p, position) for p in parameters})
        assert not parameters_of(closed)


def test_the_ends_of_the_tuning_space_can_be_fitted(spec):
    if not spec.kind.space or spec.engine in ("lm", "glm", "survival"):
        pytest.skip("There is nothing to tune.")
    tuned, parameters = opened(spec, set(spec.kind.space) - set(QUICK))

    for position in (0, 1):
        closed = with_values(tuned, {p.name: value_at(p, position) for p in parameters})
        closed.check()
        assert np.isfinite(numbers(closed.fit_rows(rows_for(spec)), new_rows(spec))).all()


# For each mode, some rows, and a prediction that rises when they weigh more.
FAVOURED = {
    "regression": (pl.col("y") > 6.5, "numeric", lambda p: p[:, 0].mean()),
    "classification": (pl.col("y") == "mid", "prob", lambda p: p[:, 0].mean()),
    SURVIVAL: (pl.col("time") > 1.3, "time", lambda p: p[:, 0].mean()),
    "clustering": (pl.col("b") > 20, "cluster", lambda p: p[:, 0].unique_counts().max() / 200),
    "density": (pl.col("a") < -1, "cdf", lambda p: p[:, 0].mean()),
}


def test_case_weights_are_honoured_or_refused(spec):
    train, new = data_for(spec), data_for(spec, 200, seed=1)
    favoured, type, summary = FAVOURED[spec.mode]
    wf = workflow_of(spec) >> add_case_weights("w")

    def with_weights(w):
        return summary(predict(fit(wf, train.with_columns(w=w)), new, type=type))

    if spec.needs().weights:
        assert with_weights(pl.when(favoured).then(8.0).otherwise(1.0)) > with_weights(8.0) + 0.02
    else:
        with pytest.raises(SpecError, match="case weights"):
            with_weights(8.0)


def test_missing_values_are_taken_or_refused_as_declared(spec):
    train, wf = data_for(spec), workflow_of(spec)
    gappy = train.with_columns(a=pl.when(pl.int_range(pl.len()) % 6 > 0).then("a"))

    for trained_on in (gappy, train):
        if spec.needs().missing:
            assert not predict(fit(wf, trained_on), gappy).to_series().has_nulls()
        else:
            with pytest.raises(DataError, match="missing values in 'a'"):
                predict(fit(wf, trained_on), gappy)


def test_nominal_predictors_and_odd_names_are_taken(spec):
    odd = {"a": "*", "b": "x, y"}
    columns = [column.alias(odd.get(column.name, column.name)) for column in data_for(spec)]
    if spec.mode != "density":
        columns.append(pl.Series("^k[<:]$", ["a b", "é{", "*"] * 30))

    predictions = predict(
        fit(workflow_of(spec), pl.DataFrame(columns)), pl.DataFrame(columns[::-1])
    )

    assert predictions.height == 90
    assert not predictions.to_series().has_nulls()


def test_a_misspelt_engine_argument_is_an_error(spec):
    with pytest.raises(FoldwiseError, match=r"no_such_thing|no engine arguments"):
        (spec >> set_engine(spec.engine, no_such_thing=1)).check()


def test_specifications_and_fits_survive_plain_pickle(spec):
    fresh = spec.fit_rows(rows_for(spec))

    copied_spec, copied_fit = pickle.loads(pickle.dumps((spec, fresh)))

    assert copied_spec == spec
    assert hash(copied_spec) == hash(spec)
    assert repr(spec).startswith(f"{spec.label}(")
    assert np.array_equal(numbers(copied_fit, new_rows(spec)), numbers(fresh, new_rows(spec)))


@pytest.mark.slow
def test_answers_do_not_depend_on_the_threads(spec):
    many = spec.label in ("rand_forest", "extra_trees")
    rows = 260_000 if spec.label == "boost_tree" else 8000 if many else 400
    train = data_for(spec, 1500 if spec.engine == "sksurv" else rows)

    def on(threads):
        token = THREAD_SHARE.set(threads)
        try:
            with threadpool_limits(threads):
                return numbers(spec.fit_rows(rows_of(train, spec.mode)), rows_of(train, spec.mode))
        finally:
            THREAD_SHARE.reset(token)

    assert np.array_equal(on(1), on(2))


def test_show_engines_lists_every_engine():
    shown = show_engines()

    assert set(shown.select("model", "engine", "mode").rows()) >= set(CASES)
    assert show_engines(boost_tree).equals(show_engines("boost_tree"))
    assert show_engines(boost_tree()).equals(show_engines("boost_tree"))
    with pytest.raises(ArgumentError, match="Did you mean 'rand_forest'"):
        show_engines("random_forest")
