"""What every metric promises. A metric joins by being defined, if its kind has an example here."""

import pickle
import warnings

import numpy as np
import polars as pl
import pytest
import toolz
from attrs import evolve, field, frozen

import foldwise
from foldwise import *
from foldwise.core.censored import CENSORED
from foldwise.core.clustering import CLUSTER, CLUSTERING
from foldwise.core.density import DENSITY
from foldwise.core.modes import Request, Task
from foldwise.core.scoring import Truth
from foldwise.core.supervised import CLASSIFICATION, REGRESSION
from foldwise.metrics.define import METRICS

pytestmark = pytest.mark.filterwarnings("error")

ROWS, CANDIDATES = 150, 5
RNG = np.random.default_rng(0)
GROUPS = RNG.choice(["u", "v"], ROWS)
WEIGHTS = RNG.integers(0, 4, ROWS)

# As in yardstick, these take weights as importance, or depend on the order of the rows.
WEIGHTS_ARE_NOT_COPIES = {"ccc", "rpd", "rpiq", "mase", "silhouette_avg"}
IN_TIME_ORDER = {"mase"}
# The first two are no measures of being right, and the last needs errors on both sides.
NOT_BEST_WHEN_PERFECT = {"detection_prevalence", "sse_total", "iic"}


@frozen(eq=False)
class Example:
    """`more` are further columns of the truth, and `request` is what a frame holds if not what
    the loop asks for."""

    task: Task
    truth: np.ndarray
    truth_column: pl.Series
    stacked: np.ndarray
    perfect: np.ndarray
    more: dict = field(factory=dict)
    options: dict = field(factory=dict)
    request: Request | None = None


def numeric_examples():
    truth = RNG.poisson(8, ROWS) + 1.0
    stacked = truth * RNG.uniform(0.6, 1.5, (CANDIDATES, ROWS))
    yield Example(Task(REGRESSION, ("y",)), truth, pl.Series("y", truth), stacked, truth)


def probability_examples():
    for levels in [("no", "yes"), ("mid", "low", "top")]:
        k = len(levels)
        truth = RNG.integers(0, k, ROWS)
        scores = RNG.uniform(0.1, 3, (CANDIDATES, ROWS, k)) + np.eye(k)[truth]
        scores[::2] = np.ceil(scores[::2])
        stacked = scores / scores.sum(axis=-1, keepdims=True)
        task = Task(CLASSIFICATION, ("y",), levels, 0 if k == 2 else None)
        column = pl.Series("y", np.array(levels)[truth], pl.Enum(levels))
        yield Example(task, truth, column, stacked, np.eye(k)[truth])


def class_examples():
    for example in probability_examples():
        yield evolve(example, stacked=example.stacked.argmax(axis=-1), perfect=example.truth)


def censored_example(times):
    time, event = RNG.integers(1, 12, ROWS).astype(float), RNG.integers(0, 2, ROWS)
    example = Example(
        Task(CENSORED, ("y", "event")),
        np.column_stack([time, event]),
        pl.Series("y", time),
        np.round(time * RNG.uniform(0.3, 2, (CANDIDATES, ROWS))),
        time + 0.5 - event / 2,
        {"event": event},
    )
    if not times:
        return example
    training = pl.DataFrame({"y": time, "^y$": time, "event": event})
    return evolve(
        example,
        stacked=np.exp(-np.array(times) / (1 + example.stacked[..., None])),
        perfect=1.0 * ((time[:, None] > times) | (event[:, None] == 0)),
        options={"eval_time": times, "training": training},
    )


def cluster_examples():
    """As on a frame, where the truth holds known labels, or else the rows' places."""
    labels = RNG.integers(0, 3, ROWS)
    places = labels + RNG.uniform(0, 0.3, ROWS)
    stacked = (labels + (RNG.random((CANDIDATES, ROWS)) < 0.3)) % 3
    for truth, column in [(labels, labels), (places[:, None], places)]:
        task = Task(CLUSTERING, ("y",))
        yield Example(task, truth, pl.Series("y", column), stacked, labels, request=CLUSTER)


def density_examples():
    x = RNG.normal(size=ROWS)
    stacked = -RNG.exponential(size=(CANDIDATES, ROWS))
    yield Example(Task(DENSITY, ()), x, pl.Series("y", x), stacked, np.zeros(ROWS))


LABELLED, PLACED = cluster_examples()
EXAMPLES = {
    "numeric": list(numeric_examples()),
    "class": list(class_examples()),
    "prob": list(probability_examples()),
    "survival time": [censored_example(None)],
    "survival probability": [censored_example([6])],
    "survival curve": [censored_example([3, 6, 9])],
    "cluster": [LABELLED],
    "cluster position": [PLACED],
    "cluster distance": [PLACED],
    "density": list(density_examples()),
}


@frozen(eq=False)
class Case:
    metric: object
    example: Example

    def scorer(self, weighted=False):
        return self.metric.scorers(self.example.task, weighted)[0]

    def scores(self, stacked, weights=None):
        return self.scorer(weights is not None).score(self.truth(weights), stacked)

    def truth(self, weights=None):
        example = self.example
        return Truth(example.truth, example.task, weights, None, lambda: example.truth)

    def named(self, first="y"):
        return [first, *self.example.more] if self.example.more else first

    def predictions(self):
        example = self.example
        request = example.request or self.scorer().request
        return pl.DataFrame(example.task.columns(request, example.stacked[0]))

    def frame(self):
        return self.predictions().with_columns(
            self.example.truth_column,
            g=pl.Series(GROUPS),
            w=pl.Series(WEIGHTS),
            **self.example.more,
        )

    def value(self, frame, **options):
        return self.metric(frame, self.named(), **options)[".estimate"].item()


def configured(metric, example):
    metric, task = metric(**example.options), example.task
    return metric if task.event is None else metric(event=task.levels[task.event])


CASES = {
    f"{name}-{len(example.task.levels)}": Case(configured(metric, example), example)
    for name, metric in METRICS.items()
    for example in EXAMPLES.get(metric.kind.name, ())
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def close(value):
    return pytest.approx(value, rel=1e-10)


@pytest.mark.parametrize("weights", [None, WEIGHTS * 0.7], ids=["plain", "weighted"])
def test_frame_vector_and_scorer_agree(case, weights):
    expected = case.scores(case.example.stacked, weights)[0]
    frame, named = case.frame(), {}
    if weights is not None:
        frame, named = frame.with_columns(w=weights), {"case_weights": "w"}

    assert np.isfinite(expected)
    assert case.value(frame, **named) == expected
    assert (
        case.metric.vec(frame[case.named()], case.predictions(), case_weights=weights) == expected
    )


@pytest.mark.parametrize("weights", [None, WEIGHTS * 0.7], ids=["plain", "weighted"])
def test_a_candidate_scores_the_same_alone_to_the_last_bit(case, weights):
    stacked = case.example.stacked
    alone = [case.scores(one[np.newaxis], weights)[0] for one in stacked]

    assert case.scores(stacked, weights).tolist() == alone
    assert case.scores(np.asfortranarray(stacked), weights).tolist() == alone


def test_a_missing_prediction_spoils_only_its_own_candidate(case):
    whole = case.example.stacked
    spoilt = whole.copy()
    spoilt[1, 7] = np.nan if spoilt.dtype.kind == "f" else -1

    scores = case.scores(spoilt)
    lenient = Case(case.metric(na_rm=True), case.example).scores(spoilt)

    assert np.isnan(scores[1])
    assert np.isfinite(lenient[1])
    assert np.delete(scores, 1).tolist() == np.delete(case.scores(whole), 1).tolist()


def test_whole_weights_are_repeated_rows(case):
    if case.metric.name in WEIGHTS_ARE_NOT_COPIES:
        pytest.skip("weights are importance")
    frame = case.frame()
    copies = frame[np.repeat(np.arange(ROWS), WEIGHTS)]
    same = {"estimator": "hand_till"} if case.metric.name == "roc_auc" else {}

    assert case.value(frame, case_weights="w", **same) == close(case.value(copies, **same))


def test_the_order_of_rows_and_columns_is_irrelevant(case):
    frame = case.frame()
    rows = frame if case.metric.name in IN_TIME_ORDER else frame.reverse()

    assert case.value(rows[frame.columns[::-1]]) == close(case.value(frame))


def test_pandas_and_every_spelling_give_the_same(case):
    frame, metric, names = case.frame(), case.metric, case.predictions().columns
    expected = metric(frame, case.named(), *names)

    labels = case.scorer().measure.labels
    assert expected.columns == [".metric", ".estimator", *labels, ".estimate"]
    for result in [
        frame >> metric(case.named(), *names),
        toolz.pipe(frame, metric(case.named(), names)),
        metric(data=frame, truth=case.named(), estimate=names),
        frame.lazy() >> metric(truth=case.named()),
        frame.to_pandas() >> metric(case.named()),
        metric_set(metric)(frame, case.named(), *names),
    ]:
        assert result.equals(expected)


def test_groups_are_scored_as_if_alone(case):
    frame = case.frame()

    result = case.metric(frame, case.named(), by="g", case_weights="w")

    assert result["g"].to_list() == ["u", "v"]
    alone = [case.value(frame.filter(g=g), case_weights="w") for g in "uv"]
    assert result[".estimate"].to_list() == alone


def test_names_that_look_like_patterns_are_literal(case):
    frame = case.frame()
    odd = frame.rename({"y": "^y$", "g": "^g$", "w": "*"})

    result = case.metric(odd, case.named("^y$"), by="^g$", case_weights="*")

    assert result.rows() == case.metric(frame, case.named(), by="g", case_weights="w").rows()


def test_rows_without_a_truth_are_left_out(case):
    frame = case.frame()
    gappy = frame.with_columns(frame["y"].clone().scatter([0, 1], None))

    assert case.metric(gappy, case.named(), by="g").equals(
        case.metric(frame[2:], case.named(), by="g")
    )
    assert case.value(gappy.to_pandas()) == case.value(frame[2:])


def test_metrics_and_scorers_are_values(case):
    metric, stacked = case.metric, case.example.stacked
    copy = pickle.loads(pickle.dumps(metric))
    scorer = pickle.loads(pickle.dumps(case.scorer()))

    assert copy == metric and hash(copy) == hash(metric)
    assert pickle.loads(pickle.dumps(metric(case.named()))) == metric(case.named())
    assert scorer.score(case.truth(), stacked).tolist() == case.scores(stacked).tolist()
    with pytest.raises(AttributeError):
        metric.formula = None


def test_perfect_predictions_are_best(case):
    if case.metric.name in NOT_BEST_WHEN_PERFECT:
        pytest.skip("not a measure of being right")
    stacked = np.concatenate([case.example.perfect[np.newaxis], case.example.stacked])

    losses = case.scorer().measure.loss(case.scores(stacked))

    assert losses[0] < losses[1:].min()


@pytest.mark.parametrize("rows", [0, 1, 2])
def test_tiny_folds_give_a_number_or_nan_without_warnings(case, rows):
    example = case.example
    tiny = Case(case.metric, evolve(example, truth=example.truth[:rows]))

    with warnings.catch_warnings(action="error"):
        assert tiny.scores(example.stacked[:, :rows]).shape == (CANDIDATES,)
        assert np.isnan(tiny.scores(example.stacked[:, :rows], np.zeros(rows))).all()


def test_public_metrics_have_a_twin_and_an_example():
    for name in set(METRICS) & set(foldwise.__all__):
        metric = getattr(foldwise, name)
        assert ">>>" in metric.__doc__
        assert metric.kind.name in EXAMPLES
        assert getattr(foldwise, f"{name}_vec") == metric.vec
