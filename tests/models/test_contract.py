"""What every engine must do. Engines are found in the registry, so a new one joins by itself."""

import functools
import itertools
import pickle

import numpy as np
import polars as pl
import pytest
from attrs import evolve
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from threadpoolctl import threadpool_limits

from foldwise import *
from foldwise.core.space import parameters_of, value_at, with_values
from foldwise.core.supervised import CLASS
from foldwise.core.threads import THREAD_SHARE
from foldwise.models.spec import MODEL_TYPES
from tests.models.rows import MODES, fit_grid, numbers, rows_of, simulated

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def learn_average(x, y, case_weights):
    columns = y.to_dummies() if y.dtype == pl.Enum else y.to_frame()
    return {c.name.removeprefix("y_"): np.average(c, weights=case_weights) for c in columns}


def repeat_average(average, x):
    return {name: [value] * x.height for name, value in average.items()}


# Small enough to be quick, and with whatever else a model cannot do without.
QUICK = {"trees": 8, "epochs": 20}
FORESTS = {"regression": RandomForestRegressor(4), "classification": RandomForestClassifier(4)}
TWO_CLASSES_ONLY = {"logistic_reg"}


def make_spec(name, engine, mode):
    kind = MODEL_TYPES[name]
    args = {arg: value for arg, value in QUICK.items() if arg in kind.tunables.parameters}
    if engine == "glmnet":
        args["penalty"] = 0.01
    if name == "sklearn_model":
        args["estimator"] = FORESTS[mode]
    if name == "custom_model":
        args |= {"fit": learn_average, "predict": repeat_average}
    return kind(engine=engine, mode=mode, **args)


CASES = [
    (name, engine.name, mode)
    for name, kind in sorted(MODEL_TYPES.items())
    if kind.__module__.startswith("foldwise.")
    for engine in kind.engines.values()
    for mode in sorted(engine.modes & set(MODES))
]


@pytest.fixture(params=CASES, ids="-".join)
def spec(request):
    return make_spec(*request.param)


def data_for(spec, n=90, seed=0):
    return simulated(spec.mode, n, seed, 2 if spec.label in TWO_CLASSES_ONLY else 3)


def new_rows(spec):
    return rows_of(data_for(spec, 40, seed=1))


@functools.cache
def fitted(spec):
    return spec.fit_rows(rows_of(data_for(spec)))


def test_there_is_a_prediction_for_each_row(spec):
    new = new_rows(spec)
    values = numbers(fitted(spec), new)

    assert values.dtype == np.float64
    assert np.isfinite(values).all()
    assert numbers(fitted(spec), new.take(np.arange(0))).shape == (0, *values.shape[1:])
    if spec.mode == "regression":
        assert values.shape == (40,)
    else:
        assert values.shape == (40, len(new.task.levels))
        assert values.min() >= 0
        np.testing.assert_allclose(values.sum(axis=1), 1, atol=1e-12)
        assert set(fitted(spec).predict(new, CLASS)) <= set(range(len(new.task.levels)))
        assert fitted(spec).predict(new.take(np.arange(0)), CLASS).shape == (0,)


def test_it_learns_something(spec):
    if spec.label in ("null_model", "custom_model"):
        pytest.skip("It ignores the predictors.")
    new = rows_of(data_for(spec, 200, seed=1))
    values, truth = numbers(fitted(spec), new), new.truth()

    if spec.mode == "regression":
        assert np.mean((values - truth) ** 2) < 0.85 * truth.var()
    else:
        commonest = np.bincount(truth).max() / len(truth)
        assert np.mean(fitted(spec).predict(new, CLASS) == truth) > commonest + 0.1
        assert np.mean(values.argmax(axis=1) == truth) > commonest + 0.1


def test_probabilities_line_up_when_a_class_is_absent(spec):
    if spec.mode != "classification" or spec.label in TWO_CLASSES_ONLY:
        pytest.skip("It needs three classes.")
    train, new = data_for(spec).filter(pl.col("y") != "low"), new_rows(spec)
    two = train.with_columns(pl.col("y").cast(pl.String).cast(pl.Enum(["mid", "high"])))

    lacking, reference = spec.fit_rows(rows_of(train)), spec.fit_rows(rows_of(two))

    assert not numbers(lacking, new)[:, 1].any()
    np.testing.assert_allclose(numbers(lacking, new)[:, [0, 2]], numbers(reference, new))
    assert np.array_equal(lacking.predict(new, CLASS), 2 * reference.predict(new, CLASS))


def test_a_row_predicts_the_same_alone_as_in_a_batch(spec):
    new = new_rows(spec)

    alone = [numbers(fitted(spec), new.take(np.array([i])))[0] for i in (0, 7, 39)]

    np.testing.assert_allclose(alone, numbers(fitted(spec), new)[[0, 7, 39]], rtol=1e-9, atol=1e-12)


def test_the_same_seed_gives_the_same_answer_and_leaves_global_state_alone(spec):
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002

    again = spec.fit_rows(rows_of(data_for(spec)))

    assert np.array_equal(numbers(again, new_rows(spec)), numbers(fitted(spec), new_rows(spec)))
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def opened(spec, names):
    """The specification with these arguments tuned, and their default ranges for four columns."""
    tuned = spec >> set_args(**dict.fromkeys(names, tune()))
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
    rows, new = rows_of(data_for(spec)), new_rows(spec)

    together = [numbers(fit, new) for fit in fit_grid(tuned, grid, rows)]

    tolerance = 1e-5 if spec.engine == "glmnet" else 1e-7
    for point, expected in zip(grid, together, strict=True):
        (alone,) = fit_grid(tuned, [point], rows_of(data_for(spec)))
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
    if not spec.kind.space or spec.engine in ("lm", "glm"):
        pytest.skip("There is nothing to tune.")
    tuned, parameters = opened(spec, set(spec.kind.space) - set(QUICK))

    for position in (0, 1):
        closed = with_values(tuned, {p.name: value_at(p, position) for p in parameters})
        closed.check()
        assert np.isfinite(numbers(closed.fit_rows(rows_of(data_for(spec))), new_rows(spec))).all()


def test_case_weights_are_honoured_or_refused(spec):
    train, new = data_for(spec), data_for(spec, 200, seed=1)
    favoured = train["y"] > 6.5 if spec.mode == "regression" else train["y"] == "mid"
    weighed = train.with_columns(w=np.where(favoured, 8.0, 1.0))
    wf = workflow("y ~ a + b + c + d", spec) >> add_case_weights("w")

    if not spec.needs().weights:
        with pytest.raises(SpecError, match="case weights"):
            fit(wf, weighed)
        return
    kind = "numeric" if spec.mode == "regression" else "prob"
    evenly = predict(fit(wf, weighed.with_columns(w=8.0)), new, type=kind)
    assert predict(fit(wf, weighed), new, type=kind)[:, 0].mean() > evenly[:, 0].mean() + 0.02


def test_missing_values_are_taken_or_refused_as_declared(spec):
    train = data_for(spec)
    gappy = train.with_columns(b=pl.when(pl.int_range(pl.len()) % 6 > 0).then("b"))

    if spec.needs().missing:
        assert not predict(fit(spec, "y ~ .", gappy), gappy).to_series().has_nulls()
        assert not predict(fit(spec, "y ~ .", train), gappy).to_series().has_nulls()
    else:
        with pytest.raises(DataError, match="missing values in 'b'"):
            fit(spec, "y ~ .", gappy)


def test_nominal_predictors_and_odd_names_are_taken(spec):
    kinds = pl.Series("^k[<:]$", ["a b", "é{", "*"] * 30)
    a, b, *others = data_for(spec).get_columns()
    train = pl.DataFrame([a.alias("*"), b.alias("x, y"), *others, kinds])

    predictions = predict(fit(spec, "y ~ .", train), pl.DataFrame(train.get_columns()[::-1]))

    assert predictions.height == 90
    assert not predictions.to_series().has_nulls()


def test_a_misspelt_engine_argument_is_an_error(spec):
    with pytest.raises(FoldwiseError, match=r"no_such_thing|no engine arguments"):
        (spec >> set_engine(spec.engine, no_such_thing=1)).check()


def test_specifications_and_fits_survive_plain_pickle(spec):
    fresh = spec.fit_rows(rows_of(data_for(spec)))

    copied_spec, copied_fit = pickle.loads(pickle.dumps((spec, fresh)))

    assert copied_spec == spec
    assert hash(copied_spec) == hash(spec)
    assert repr(spec).startswith(f"{spec.label}(")
    assert np.array_equal(numbers(copied_fit, new_rows(spec)), numbers(fresh, new_rows(spec)))


@pytest.mark.slow
def test_answers_do_not_depend_on_the_threads(spec):
    many = spec.label in ("rand_forest", "extra_trees")
    train = data_for(spec, 260_000 if spec.label == "boost_tree" else 8000 if many else 400)

    def on(threads):
        token = THREAD_SHARE.set(threads)
        try:
            with threadpool_limits(threads):
                return numbers(spec.fit_rows(rows_of(train)), rows_of(train))
        finally:
            THREAD_SHARE.reset(token)

    assert np.array_equal(on(1), on(2))


def test_show_engines_lists_every_engine():
    shown = show_engines().filter(pl.col("mode").is_in(list(MODES)))

    assert set(shown.select("model", "engine", "mode").rows()) >= set(CASES)
    assert show_engines(boost_tree).equals(show_engines("boost_tree"))
    assert show_engines(boost_tree()).equals(show_engines("boost_tree"))
    with pytest.raises(ArgumentError, match="Did you mean 'rand_forest'"):
        show_engines("random_forest")
