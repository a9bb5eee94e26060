"""Text that is plainly something else: numbers or dates that a file's reader did not recognise."""

import polars as pl

_NUMBER = (
    r"^\s*[-+\u2212(]?[$€£]?\s?[-\u2212]?(\d+([\s,.'\u2019]\d{3})*([.,]\d*)?|[.,]\d+)"
    r"([eE][-+]?\d+)?\s*[%$€£)]?\s*$"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY = r"(0?[1-9]|[12]\d|3[01])"
_YEAR = r"(1[6-9]|2[01])\d\d"
_DATES = (
    rf"{_YEAR}[-/.]{_DAY}[-/.]{_DAY}",
    rf"{_DAY}[-/.]{_DAY}[-/.]{_YEAR}",
    rf"{_DAY}/{_DAY}/\d\d",
    rf"{_DAY}[- ]?{_MONTH}[- ,]*({_YEAR}|\d\d)",
    rf"{_MONTH} {_DAY},? {_YEAR}",
)
_DATE = rf"(?i)^\s*({'|'.join(_DATES)})(,?[T ]\d\d?:\d\d.*)?\s*$"
# The first spell a gap in any column. The others do among numbers or dates.
GAPS = ("", "NA", "N/A", "#N/A", "NaN", "nan", "null", "NULL", "?")
_BLANKS = [*(gap.lower() for gap in GAPS), "nat", "none", "-", "--", ".", "missing"]
_SHARE_ALIKE = 0.9


def misreading(levels: pl.Series) -> str | None:
    """What a text column's distinct values really are, with one that shows it and the cure."""
    if not levels.str.contains(f"(?:{_NUMBER})|(?:{_DATE})").any():
        return None
    blank = levels.str.strip_chars().str.to_lowercase().is_in(_BLANKS)
    filled = levels.filter(~blank)
    if (dates := _if_most(filled, _DATE)) is not None:
        others = filled.filter(~filled.str.contains(_DATE))
        beside = f" beside {others[0]!r}" if others.len() else ""
        return (
            f"dates that were read as text, such as {dates[0]!r}{beside}. Read the file with "
            "`try_parse_dates=True` (in pandas, `parse_dates=`), or convert the column with "
            ".str.to_date(format) or .str.to_datetime(format), and then use step_date()"
        )
    if (culprit := _among_numbers(filled, levels.filter(blank))) is not None:
        return (
            f"numbers that were read as text, such as {culprit!r}. Read the file with "
            "`null_values=` or `decimal_comma=True` (in pandas, `na_values=`, `decimal=` or "
            "`thousands=`), or clean the column and cast it to pl.Float64"
        )
    return None


def _if_most(values: pl.Series, pattern: str) -> pl.Series | None:
    """The values that match, if nearly all do."""
    matching = values.filter(values.str.contains(pattern))
    return matching if matching.len() >= max(_SHARE_ALIKE * values.len(), 1) else None


def _among_numbers(filled: pl.Series, blanks: pl.Series) -> str | None:
    """The value that kept numbers from being read as such. All-digit codes are not numbers."""
    numbers = _if_most(filled, _NUMBER)
    if numbers is None:
        return None
    measured = numbers.filter(~numbers.str.contains(r"^\d+$"))
    # No number is written with a leading zero.
    if measured.is_empty() and numbers.str.contains(r"^0\d").any():
        return None
    unread = filled.filter(filled.cast(pl.Float64, strict=False).is_null())
    culprit: str | None = next(iter(pl.concat([blanks, unread, measured])), None)
    return culprit
