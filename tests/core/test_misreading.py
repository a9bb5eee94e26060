"""Text that is plainly numbers or dates never becomes levels, and other text always may."""

import polars as pl
import pytest

import foldwise as fw

LM = fw.workflow("y ~ x", fw.linear_reg())


def data(*values):
    return pl.DataFrame({"x": values * 3}).with_row_index("y").cast({"y": float})


@pytest.mark.parametrize(
    "values",
    [
        ["2021-03-04", "2021-12-31", "NA"],
        ["2021-03-04T10:00:00+01:00", "2021-03-04 9:30"],
        ["3/4/2021", "12/31/2021 10:15 PM"],
        ["04.03.2021", "31.12.2021"],
        ["3/4/21", "12/31/21"],
        ["4 March 2021", "31-Dec-21", "04MAR2021"],
        ["Mar 4, 2021", "December 31, 2021"],
    ],
)
def test_dates_as_text_are_refused_with_the_cure(values):
    with pytest.raises(fw.DataError, match=r"'x'.*dates that were read as text.*to_date"):
        fw.fit(LM, data(*values))


@pytest.mark.parametrize("step", [fw.step_date("x"), fw.step_dummy("x"), fw.step_robustify()])
def test_steps_name_dates_as_text(step):
    with pytest.raises(fw.DataError, match="dates that were read as text, such as '2021-03-04'"):
        fw.recipe("y ~ x") >> step >> fw.prep(data("2021-03-04", "2021-03-05"))


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        ([*map(str, range(20, 40)), "unknown"], "unknown"),
        (["\N{MINUS SIGN}3", "0.5"], "\N{MINUS SIGN}3"),
        (["1\N{NO-BREAK SPACE}200", "7"], "1"),
        (["3,50 €", "4,00 €"], "3,50 €"),
        (["(12.5)", "4"], r"\(12.5\)"),
    ],
)
def test_numbers_as_text_are_refused_with_the_value_that_shows_it(values, shown):
    with pytest.raises(fw.DataError, match=f"numbers that were read as text, such as '{shown}"):
        fw.fit(LM, data(*values))


@pytest.mark.parametrize(
    "values",
    [
        ["2021-03", "2021-04"],
        ["March", "May"],
        ["1.2.10", "1.3.11"],
        ["10-20", "20-30"],
        ["4711-10-12", "4712-11-01"],
        ["02134", "98101", "NA"],
    ],
)
def test_other_text_is_levels(values):
    assert fw.tidy(fw.fit(LM, data(*values))).height == len(values)


def test_dates_that_are_declared_levels_are_levels():
    waves = data("2021-03-04", "2021-09-04").cast({"x": pl.Categorical})
    assert fw.tidy(fw.fit(LM, waves))["term"][1] == "x_2021-09-04"


def test_levels_that_differ_only_in_spaces_are_kept_and_reported():
    with pytest.warns(fw.FoldwiseWarning, match="differ only in spaces, such as 'a', 'a '"):
        assert fw.tidy(fw.fit(LM, data("a", "a ", "b"))).height == 3


def test_a_class_that_spells_a_gap_is_reported():
    with pytest.warns(fw.FoldwiseWarning, match="has the class 'NA'"):
        fw.fit(fw.null_model(), "x ~ y", data("yes", "no", "NA"))
