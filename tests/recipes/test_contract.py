"""What every step promises."""

import functools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import toolz
from polars.testing import assert_frame_equal

from foldwise import *
from foldwise.core.space import bounds, parameters_of
from foldwise.recipes.step import STEPS
from tests.recipes.cases import base, cases, example, frame, patterned, wordy

pytestmark = pytest.mark.filterwarnings("ignore:New levels", "error::RuntimeWarning")

CASES = cases(str)
TRAIN = frame()
NEW = frame(14, seed=1).with_columns(
    g=pl.when(pl.int_range(14) % 6 == 3).then(pl.format("z{}", pl.int_range(14))).otherwise("g")
)
every_step = pytest.mark.parametrize("verb", CASES, ids=repr)


@functools.cache
def prepped(verb):
    return prep(example(verb), TRAIN)


def assert_same(left, right):
    """Levels never seen are listed after the others, so only their text can be compared."""
    text = pl.selectors.enum().cast(pl.String)
    assert_frame_equal(
        left.with_columns(text), right.with_columns(text), rel_tol=1e-9, abs_tol=1e-12
    )


def test_no_step_is_left_out():
    ours = {verb for verb in STEPS.values() if verb.__module__.startswith("foldwise.recipes.")}
    assert ours <= set(CASES)


@every_step
def test_rows_keep_their_number_and_order(verb):
    baked = bake(prepped(verb), NEW)
    assert baked["y"].to_list() == NEW["y"].to_list()
    assert baked.columns == bake(prepped(verb), None).columns


@pytest.mark.parametrize("verb", [verb for verb in CASES if verb is not step_lag], ids=repr)
def test_a_row_is_the_same_alone_as_in_a_batch(verb):
    together = bake(prepped(verb), NEW)
    for i in (1, 2, 3):
        assert_same(bake(prepped(verb), NEW[i]), together[i])
    # Few rows and many are read and encoded by different code.
    many = bake(prepped(verb), pl.concat([TRAIN] * 3 + [NEW.reverse()]))
    assert_same(many.tail(NEW.height), together.reverse())


@every_step
def test_no_rows_give_no_rows(verb):
    assert_same(bake(prepped(verb), NEW.clear()), bake(prepped(verb), NEW).clear())


@every_step
def test_a_row_of_nulls_gives_a_row(verb):
    blank = pl.DataFrame({name: [None] for name in NEW.columns})
    assert_same(bake(prepped(verb), blank), bake(prepped(verb), NEW.clear(1)))
    assert bake(prepped(verb), blank).height == 1


@every_step
def test_held_out_rows_change_nothing_learned(verb):
    results = []
    for held in (NEW, frame(9, seed=2).with_columns(pl.col("a", "y") * 100, gg=pl.lit("a"))):
        learned = prep(example(verb), make_splits(pl.concat([TRAIN, held]), range(TRAIN.height)))
        results.append(
            pl.concat([bake(learned, None), bake(learned, TRAIN)], how="vertical_relaxed")
        )
    assert_frame_equal(*results, check_exact=True)


@every_step
def test_the_outcome_is_not_needed(verb):
    assert_same(bake(prepped(verb), NEW.drop("y")), bake(prepped(verb), NEW).drop("y"))


@every_step
@pytest.mark.parametrize("odd", [patterned, pytest.param(wordy, marks=pytest.mark.slow)])
def test_odd_names_work(verb, odd):
    learned = prep(example(verb, odd), TRAIN.rename(odd))
    baked, plain = bake(learned, NEW.rename(odd)), bake(prepped(verb), NEW)
    assert baked.shape == plain.shape
    if verb not in (step_impute_sample, step_impute_hist, step_impute_lower):  # keyed by name
        assert_same(baked.rename(dict(zip(baked.columns, plain.columns, strict=True))), plain)


@every_step
def test_other_forms_of_the_same_data_give_the_same(verb):
    expected = bake(prepped(verb), NEW)
    recast = NEW.with_columns(
        pl.col("count").cast(pl.Float64),
        pl.col("gap").fill_null(np.nan),
        pl.col("g").cast(pl.Categorical),
        pl.col("gg").cast(pl.Enum(["unused", "l", "k"])),
        pl.col("when").cast(pl.Datetime("ms")),
        extra=1,
    )
    for other in (
        recast.select(reversed(recast.columns)),
        pd.DataFrame(NEW.to_dict(as_series=False)),
    ):
        baked = bake(prepped(verb), other)
        assert_same(baked.with_columns(pl.selectors.datetime().dt.cast_time_unit("us")), expected)


@every_step
def test_nothing_given_is_changed(verb):
    train, new, spec = frame(), frame(5, seed=3), example(verb)
    learned = prep(spec, train)
    before = bake(learned, None)
    bake(learned, new)
    assert train.equals(TRAIN) and new.equals(frame(5, seed=3))
    assert spec == example(verb)
    assert bake(learned, None).equals(before)
    assert before.equals(bake(prepped(verb), None))


@every_step
def test_plain_pickle_round_trips(verb):
    spec = example(verb)
    copy = pickle.loads(pickle.dumps(spec))
    assert copy == spec and hash(copy) == hash(spec)
    learned = pickle.loads(pickle.dumps(prepped(verb)))
    assert bake(learned, NEW).equals(bake(prepped(verb), NEW))


@every_step
def test_the_three_spellings_agree(verb):
    args, kwargs = CASES[verb]
    waiting = verb(*args, **kwargs)
    assert example(verb) == base(verb) >> waiting == toolz.pipe(base(verb), waiting)


@every_step
def test_tidy_names_terms_and_step(verb):
    args, kwargs = CASES[verb]
    learned = prep(verb(base(verb), *args, **kwargs, id="mine"), TRAIN)
    table = tidy(learned, id="mine")
    assert table.schema["terms"] == pl.String and set(table["id"]) <= {"mine"}
    assert verb.__name__ in repr(learned)


def _takes_terms(verb):
    args, _ = CASES[verb]
    single = (step_regex, step_count, step_upsample, step_downsample, step_smote, step_select)
    return bool(args) and isinstance(args[0], str) and verb not in single


@pytest.mark.parametrize("verb", list(filter(_takes_terms, CASES)), ids=repr)
def test_a_selector_that_matches_nothing_does_nothing(verb):
    args, kwargs = CASES[verb]
    learned = prep(verb(base(verb), *[starts_with("zz")] * len(args), **kwargs), TRAIN)
    assert_same(bake(learned, NEW), NEW)
    assert tidy(learned, number=1).is_empty()


@pytest.mark.filterwarnings("ignore::foldwise.FoldwiseWarning")
@every_step
@pytest.mark.parametrize(
    "flaw", ["one row", "empty", pytest.param("constant", marks=pytest.mark.slow)]
)
def test_poor_training_rows_work_or_get_a_clear_error(verb, flaw):
    poor = {
        "one row": TRAIN[0],
        "empty": TRAIN.with_columns(TRAIN.select("gap", "gg", "when").clear(TRAIN.height)),
        "constant": TRAIN[[0] * 12],
    }[flaw]
    if verb.__name__ in ("step_mine", "step_sklearn") and flaw == "empty":
        poor = poor.with_columns(gap=0.0)  # what a user's code makes of nothing is up to it
    try:
        learned = prep(example(verb), poor)
    except FoldwiseError as error:
        assert verb.__name__ in str(error)
    else:
        assert bake(learned, NEW).height == NEW.height


@pytest.mark.filterwarnings("ignore::foldwise.FoldwiseWarning")
@pytest.mark.parametrize("verb", [verb for verb in CASES if verb.tunables.ranges], ids=repr)
def test_default_ranges_are_usable_at_both_ends(verb):
    args, kwargs = CASES[verb]
    for name in verb.tunables.ranges:
        (found,) = parameters_of(verb(base(verb), *args, **{**kwargs, name: tune()}))
        assert found.range.values or (bounds(found) and found.range.simpler)
        for end in found.range.ends():
            spec = verb(base(verb), *args, **{**kwargs, name: end})
            assert bake(prep(spec, TRAIN), NEW).height == NEW.height
