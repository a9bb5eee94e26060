import pickle

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest

from foldwise import *

DATA = pl.DataFrame(
    {"x": [3.0, 1.0, 2.0, 8.0], "i": [1, 2, 3, 4], "s": list("abca"), "y": [1.5, 2.5, 0.5, 4.0]}
)
x, s = pl.col("x"), pl.col("s")


def mutated(*unnamed, **named):
    return recipe("y ~ .") >> step_mutate(*unnamed, **named) >> prep(DATA)


@pytest.mark.parametrize(
    "expr",
    [
        x - x.mean(), x.max(), x.sum().over("s"), x.shift(), x.diff(), x.rank(), x.cum_sum(),
        x.rolling_mean(2), x.reverse(), x.sort(), x.shuffle(), x.is_duplicated(), x.interpolate(),
        x.fill_null(strategy="mean"), x.fill_null(strategy="forward"), pl.len(),
        pl.int_range(pl.len()), x.filter(x > 1), x + pl.Series([1, 2, 3, 4]), s.str.to_date(),
        s.cast(pl.Categorical).to_physical(), s.cast(pl.Categorical).cat.physical(),
        x.bin_quantiles(2, labels=["a", "b"]), x.map_batches(lambda v: v, return_dtype=pl.Float64),
        pl.when(x > x.median()).then(1).otherwise(0),
    ],
    ids=lambda expr: str(expr)[:30],
)  # fmt: skip
def test_what_looks_at_other_rows_is_refused_where_it_is_written(expr):
    with pytest.raises(SpecError, match="lambda train:"):
        step_mutate(z=expr)


@pytest.mark.parametrize(
    "value",
    [
        x.is_in(pl.col("x").head(2).implode()),
        pl.sum_horizontal(cs.by_name("x", "i").max()),
        x.map_batches(lambda v: v - v.mean(), is_elementwise=True, return_dtype=pl.Float64),
        x.map_elements(lambda v, seen=[]: seen.append(v) or len(seen), return_dtype=pl.Int64),
        lambda train: x - x.mean(),
        lambda train: x.is_in(train["x"].implode()) & (x > x.mean()),
        lambda train: pl.lit(train["x"]),
    ],
)
def test_the_rest_is_refused_when_prepped(value):
    with pytest.raises(SpecError, match="row by row"):
        mutated(z=value)


@pytest.mark.parametrize(
    "expr",
    [
        np.log(x), x.is_in([1.0, 2.0]), x.is_in(pl.Series([1.0, 2.0]).implode()), pl.lit("k"),
        x.map_elements(abs, return_dtype=pl.Float64), s.replace({"a": "b"}), s + "!",
        s.replace_strict({"a": 1}, default=0), pl.mean_horizontal(cs.by_name("x", "i")),
        pl.when(x > 2).then("i").otherwise(None), s.str.split("a").list.len(), pl.nth(1) * 2,
        pl.date(2020, "i", 1), x.bin_intervals([2], labels=["a", "b"]), s.cast(pl.Categorical),
        pl.sum_horizontal(cs.numeric() - cs.by_name("y")), pl.col("i").cast(pl.String),
    ],
    ids=lambda expr: str(expr)[:30],
)  # fmt: skip
def test_row_wise_expressions_give_what_polars_gives(expr):
    prepped, expected = mutated(z=expr), DATA.with_columns(z=expr)["z"].to_list()
    assert bake(prepped, DATA.drop("y"))["z"].to_list() == expected
    assert [bake(prepped, DATA[i].select("s", "i", "x"))["z"][0] for i in range(4)] == expected


@pytest.mark.parametrize(
    "value",
    [
        pl.col("y") * 2, pl.sum_horizontal(cs.numeric()), pl.max_horizontal(pl.col("^[xy]$")),
        pl.struct(pl.all()).struct.field("y"), pl.nth(-1), pl.when(x > 1).then("y").otherwise(0),
        pl.sum_horizontal(pl.col(pl.Float64)), lambda train: x - train["y"].mean(),
        lambda train: pl.col("y") - train["x"].mean(),
    ],
)  # fmt: skip
def test_nothing_is_computed_from_the_outcome(value):
    with pytest.raises(SpecError, match="uses the outcome 'y'"):
        mutated(z=value)


def test_the_outcome_cannot_be_overwritten():
    with pytest.raises(SpecError, match="change the outcome"):
        mutated(y=x)


def test_a_function_learns_from_training_rows_and_is_not_kept():
    seen = []

    def centred(train):
        seen.append(train.columns)
        return pl.col("twice") - train["twice"].mean()

    prepped = mutated(twice=x * 2, z=centred, k=3)
    baked = bake(prepped, DATA[0].with_columns(x=100))
    assert (baked["z"][0], baked["k"][0]) == (193, 3)
    assert seen == [["x", "i", "s", "twice"]]
    pickle.dumps([learned for _, learned in prepped.lessons.pairs])


def test_unnamed_expressions_may_make_several_columns():
    baked = bake(mutated((cs.by_name("x", "i") * 2).name.suffix("2")), DATA[3])
    assert baked.select("x2", "i2").row(0) == (16, 8)


def test_new_text_has_the_training_levels():
    rec = recipe("y ~ .") >> step_mutate(t=s + "!") >> step_dummy("t")
    assert bake(prep(rec, DATA), DATA[2]).select("t_b!", "t_c!").row(0) == (0, 1)


def test_an_integer_for_a_float_is_a_float():
    prepped = mutated(z=x.cast(pl.String))
    assert bake(prepped, DATA.with_columns(x.cast(pl.Int32)))["z"][0] == "3.0"


def test_a_selector_cannot_change_its_mind_with_the_batch():
    prepped = mutated(z=pl.sum_horizontal(cs.integer()))
    with pytest.raises(DataError, match="depends on the type of 'i'"):
        bake(prepped, DATA.with_columns(pl.col("i") / 2))


def test_nan_made_of_real_values_is_reported():
    with pytest.warns(FoldwiseWarning, match="'z' is NaN or infinite in 2 rows"):
        mutated(z=(x - 2).log())


def test_mistakes_are_named():
    with pytest.raises(ArgumentError, match="polars expressions"):
        step_mutate(z="x * 2")
    with pytest.raises(DataError, match=r"step_mutate \(step 1\).*'xx'.*Did you mean 'x'"):
        mutated(z=pl.col("xx"))


def test_the_order_of_expressions_is_part_of_the_step():
    start, twice, more = recipe("~ x"), pl.col("x") * 2, pl.col("x") + 1
    assert start >> step_mutate(a=twice, x=more) != start >> step_mutate(x=more, a=twice)
    assert start >> step_log("x", base=2, offset=1) == start >> step_log("x", offset=1, base=2)
