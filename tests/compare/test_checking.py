import numpy as np
import polars as pl
import pytest

from foldwise import *

pytestmark = pytest.mark.filterwarnings("error::foldwise.FoldwiseWarning")

LINE, CARS = datasets.linear300(), datasets.mtcars()
LM = workflow("y ~ .", linear_reg())
NEAREST = workflow("y ~ .", nearest_neighbor(neighbors=1))
NOISE = np.random.default_rng(0).normal(size=(300, 3))


def found(wf, data, splitter=vfold_cv(v=5)):  # noqa: B008
    return audit(wf, splitter(data)).select("check", "subject").rows()


def test_plan_counts_what_the_run_does():
    preps, fits = [], []
    step = new_step(lambda frame, k: preps.append(k), lambda state, frame: frame)
    model = custom_model(lambda x, y, a: fits.append(a), lambda _, x: x["wt"], a=tune([1, 2, 3]))
    wf, folds = recipe("mpg ~ .") >> step(k=tune([1, 2])) >> model, vfold_cv(CARS, v=4)
    for run, subject in (
        (tune_grid(folds, workers=1), wf),
        (fit_resamples(folds, workers=1), auto_tune(wf)),
    ):
        fits.clear()
        dry = plan(subject, folds, timed=False)
        assert not fits and dry.seconds is None
        preps.clear()
        run(subject)
        assert dry.work["planned"].to_list() == [len(preps), len(fits)]
        assert dry.work["plain"].to_list() == [len(fits)] * 2


def test_plan_counts_a_path_as_one_fit():
    wf = workflow("mpg ~ .", linear_reg(penalty=tune(), mixture=tune(), engine="glmnet"))
    dry = plan(wf, vfold_cv(CARS, v=4), grid={"penalty": [0.1, 0.2, 1], "mixture": [0.5, 1]})
    assert dry.rows() == [("model fits", 8, 24)] and dry.seconds > 0


def test_plan_shows_columns_and_thin_folds():
    data = pl.DataFrame(
        {"^x$": NOISE[:12, 0], "g": [*"ab" * 5, "c", "a"], "y": [*"uv" * 5, "u", "w"]}
    )
    wf = recipe("y ~ .") >> step_dummy("g") >> step_rm("^x$") >> decision_tree()
    dry = plan(wf, custom_cv(data, [0] * 4 + [1] * 4 + [2] * 4))
    assert dry.steps["columns"].to_list()[:3] == [
        ["^x$", "g"],
        ["^x$", "g_b", "g_c"],
        ["g_b", "g_c"],
    ]
    assert dry.folds.drop("id").rows() == [
        *[("class not held out", "y", "w", 0)] * 2,
        ("class not trained on", "y", "w", 1),
        ("new level", "g", "c", 1),
    ]
    assert "new level in 'g': 'c'" in repr(dry)


@pytest.mark.parametrize(
    "splitter", [vfold_cv(v=5), bootstraps(times=5, apparent=True), initial_split(), loo_cv()]
)
def test_clean_data_has_no_findings(splitter):
    assert found(NEAREST, LINE, splitter) == []


def test_rows_that_repeat_naturally_are_no_finding():
    levels = np.random.default_rng(0).integers(3, size=(600, 5))
    data = pl.DataFrame(levels, orient="row").with_columns(y=pl.sum_horizontal(pl.all()) > 5)
    assert data.is_duplicated().mean() > 0.8
    assert found(workflow("y ~ .", decision_tree()), data) == []
    assert found(workflow("class ~ .", decision_tree()), datasets.breast_cancer()) == []


def test_copies_are_found_also_behind_a_row_number():
    assert found(LM, pl.concat([LINE, LINE.head(3)]).with_row_index()) == [("duplicate rows", None)]
    assert [check for check, _ in found(NEAREST, pl.concat([LINE, LINE]))] == [
        "duplicate rows",
        "beats chance when shuffled",
    ]
    assert found(NEAREST, pl.concat([LINE.with_row_index("g")] * 2), group_vfold_cv("g", v=5)) == []


@pytest.mark.parametrize(
    ("name", "outcome"), [("german_credit", "credit_risk"), ("breast_cancer", "class")]
)
def test_copies_are_found_among_discrete_rows(name, outcome):
    data = getattr(datasets, name)()
    wf = recipe(outcome=outcome) >> decision_tree(tree_depth=2)
    assert found(wf, pl.concat([data, data.gather_every(20)])) == [("duplicate rows", None)]


def test_rows_on_both_sides_are_found():
    assert ("rows on both sides", None) in found(LM, LINE, apparent())


@pytest.mark.parametrize("spell", [pl.col("who"), pl.format("p{}", "who")])
def test_an_id_is_found_without_its_name(spell):
    who = np.repeat(np.arange(60), 5)
    data = LINE.with_columns(y=pl.col("y") + 5 * NOISE[who, 0], who=who).with_columns(who=spell)
    wf = workflow("y ~ x1 + x2", linear_reg())
    assert found(wf, data) == [("id crosses splits", "who")]
    assert found(wf, data, group_vfold_cv("who", v=5)) == []


def test_an_id_is_found_by_name_or_role_but_a_year_is_not():
    data = LINE.with_columns(year=np.repeat(np.arange(60), 5)).with_columns(
        y=pl.col("y") + pl.col("year") / 5
    )
    assert found(LM, data) == []
    assert found(LM, data.rename({"year": "patientId"})) == [("id crosses splits", "patientId")]
    grouped = recipe("y ~ .") >> update_role("year", new_role="group") >> linear_reg()
    assert found(grouped, data) == [("id crosses splits", "year")]


@pytest.mark.parametrize(
    ("outcome", "leak"),
    [
        (pl.col("y"), pl.col("y")),
        (pl.col("y"), (pl.col("y") + pl.Series(NOISE[:, 0]) / 2).exp()),
        (pl.col("y") > 0, pl.when(pl.col("y") > 0).then(pl.Series(NOISE[:, 0]))),
        (pl.col("y") > 0, ((pl.col("y") > 0) ^ pl.Series(NOISE[:, 0] > 2)).cast(str)),
    ],
)
def test_a_stand_in_is_found_unless_removed(outcome, leak):
    data = LINE.with_columns(outcome, leak.alias("^a$"))
    assert found(workflow("y ~ .", decision_tree()), data) == [("stands in for the outcome", "^a$")]
    assert found(recipe("y ~ .") >> step_rm("^a$") >> decision_tree(), data) == []


def test_a_stand_in_that_a_step_makes_is_found():
    data = LINE.with_columns(a=30 * NOISE[:, 0]).with_columns(b=pl.col("a") + pl.col("y"))
    wf = recipe("y ~ .") >> step_mutate(c=pl.col("b") - pl.col("a")) >> linear_reg()
    assert found(wf, data) == [("stands in for the outcome", "c")]


def test_what_depends_on_the_batch_is_named():
    centred = new_step(
        lambda frame: None, lambda _, frame: frame.select(pl.all() - pl.all().mean())
    )
    wf = (
        recipe("y ~ .")
        >> centred("x1")
        >> step_normalize("x2")
        >> nearest_neighbor(neighbors=tune())
    )
    for subject in (wf, auto_tune(wf, grid=2)):
        assert found(subject, LINE) == [("depends on the batch", "step_custom (step 1)")]
    ranks = custom_model(lambda x, y: None, lambda _, x: x["x1"].rank())
    assert found(workflow("y ~ .", ranks), LINE) == [("depends on the batch", "model custom_model")]


def test_a_model_that_remembers_other_fits_beats_chance():
    memory = {}
    model = custom_model(
        lambda x, y: memory.update(zip(x["x1"], y, strict=True)),
        lambda _, x: [memory.get(key, 0.0) for key in x["x1"]],
    )
    findings = audit(workflow("y ~ .", model), vfold_cv(LINE, v=5), workers=1)
    assert findings["check"].to_list() == ["beats chance when shuffled"]


@pytest.mark.parametrize(
    ("wf", "grid"),
    [
        (recipe("mpg ~ .") >> step_select_top(n=tune()) >> linear_reg(), {"n": [1, 2, 5]}),
        (
            workflow("mpg ~ wt + hp", nearest_neighbor(neighbors=tune()))
            >> auto_select(inside=vfold_cv(v=2)),
            {"neighbors": [1, 2]},
        ),
    ],
)
def test_the_best_inner_score_is_of_every_splits_winner(wf, grid):
    folds = vfold_cv(datasets.mtcars(), v=4)
    nested = nested_cv(wf, folds, inside=vfold_cv(v=3), grid=grid, metrics=rmse, workers=1)
    best = collect_inner(nested, summarize=True).group_by("id").agg(pl.col("mean").min())["mean"]
    found = optimism(nested).filter(score="best inner").select("mean", "n").row(0)
    assert found == pytest.approx((best.mean(), 4))


def test_optimism_by_hand():
    data = pl.DataFrame(NOISE[:60], ["a", "b", "y"], orient="row")
    folds, wf = vfold_cv(data, v=5), workflow("y ~ .", nearest_neighbor(neighbors=tune()))
    nested = nested_cv(
        wf, folds, grid={"neighbors": [5, 10, 20, 30]}, metrics=metric_set(rmse, mae)
    )
    table = optimism(nested)
    inner = collect_inner(nested, summarize=True).filter(pl.col(".metric") == "rmse")
    expected = [
        fit_resamples(null_model(), folds, preprocessor="y ~ .", metrics=rmse)[".estimate"].mean(),
        inner.group_by("id").agg(pl.col("mean").min())["mean"].mean(),
        collect_metrics(nested)["mean"][0],
    ]
    assert table["mean"].to_list()[:3] == pytest.approx(expected)
    assert table[".metric"].to_list() == ["rmse"] * 3 + ["mae"] * 3
    assert table["agreement"][2] == nested["neighbors"].value_counts()["count"].max() / 10
    with pytest.raises(SpecError, match="nested result"):
        optimism(fit_resamples(LM, folds))


@pytest.mark.slow
def test_every_answer_draws():
    pytest.importorskip("plotnine")
    tasks = {name: vfold_cv(LINE, v=3, seed=seed) for seed, name in enumerate(["$a$", "b"])}
    results = benchmark({"lm": LM, "knn": NEAREST}, tasks, metrics=mae)
    nested = nested_cv(NEAREST >> set_args(neighbors=tune()), tasks["b"], grid=2, metrics=mae)
    answers = [
        results,
        compare_models(results),
        conf_int(results),
        friedman_test(results),
        plan(LM, tasks["b"]),
        audit(LM, tasks["b"]),
        optimism(nested),
    ]
    for answer in answers:
        assert autoplot(answer).draw().axes
