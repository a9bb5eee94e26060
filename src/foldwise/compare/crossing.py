"""Leaks between the sides of a split: the same rows, copies of rows, and ids."""

import re
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from foldwise.compare.findings import Finding
from foldwise.compare.proxies import outcome_matrix
from foldwise.core.errors import counted, listed
from foldwise.core.nominal import Nominal
from foldwise.core.rows import GROUP, OUTCOME, Rows
from foldwise.core.seeds import generator
from foldwise.core.table import Table
from foldwise.core.values import Array, Floats, Ints
from foldwise.splits.split import Split

# A repeat is a copy if chance would give it to fewer than one data set in a hundred.
_CHANCE_OF_REPEAT = 0.01
# Correlated columns agree more often than independent ones would.
_CORRELATION_SLACK = 3
# Copies share their outcome. If many look-alikes do not, they all arise naturally.
_SHARE_THAT_AGREE = 0.9
_FEWEST_IDS, _MOST_ROWS_AN_ID = 10, 100
# An id explains this much of the outcome that neighbouring values leave unexplained, and surely.
_EXPLAINED, _CHANCE_OF_ID = 0.3, 1e-4
_ID_NAME = re.compile(
    r"(?i:(^|[^a-z])(id|uuid|guid)$|^id[^a-z]|^(subject|patient|participant|customer|user)$)"
    r"|[a-z]I[Dd]$"
)


def codes_of(table: Table, name: str) -> Ints:
    """Equal values get equal codes, in the values' order. Missing is a value."""
    column = table[name]
    if isinstance(column, pl.Series):
        plain = column.dtype.is_temporal() or column.dtype.is_numeric()
        column = (column.rank("dense").fill_null(0) if plain else _hashed(column)).to_numpy()
    values = column.codes if isinstance(column, Nominal) else column
    return np.unique(values, return_inverse=True)[1]


def _hashed(column: pl.Series) -> pl.Series:
    return pl.Series([hash(repr(value)) for value in column.to_list()], dtype=pl.Int64)


def _labels(table: Table, name: str) -> bool:
    """Could these values be names for things: text, or whole numbers?"""
    kind = table.kind(name)
    return kind == "nominal" or (kind == "numeric" and not np.any(table.numbers(name) % 1 > 0))


def copies_in(rows: Rows) -> Ints:
    """For each row, the first row of which it is a copy: itself, unless chance cannot explain it.

    Rows of a few discrete values repeat naturally. Those have common values, or near neighbours
    that differ in one column, or outcomes that disagree. Copies have none of these.
    """
    table, itself = rows.table, np.arange(rows.height)
    coded = {name: codes_of(table, name) for name in rows.predictors}
    # A row number would hide every copy.
    columns = [c for n, c in coded.items() if c.max() + 1 < len(c) or not _labels(table, n)]
    outcomes = [codes_of(table, name) for name in rows.task.outcomes]
    # A measured outcome tells rows apart as a predictor does. Classes are the witness below.
    columns += [] if rows.task.levels else outcomes
    if not columns:
        return itself
    _, first, pattern, counts = np.unique(
        np.sum(_keys(columns), axis=0), return_index=True, return_inverse=True, return_counts=True
    )
    if counts.max() == 1:
        return itself
    distinct = [column[first] for column in columns]
    surprise = sum(np.log(_chances(column)) for column in distinct)
    rare = surprise + 2 * np.log(rows.height) < np.log(_CHANCE_OF_REPEAT)
    alone = _isolated(distinct)
    suspects = (counts > 1) & rare & alone
    if not _beyond_chance(int(suspects.sum()), int(np.sum(rare & ~alone)), distinct):
        return itself
    whole = np.sum(_keys([pattern, *outcomes]), axis=0)
    disagree = np.bincount(pattern, whole != whole[first][pattern]) > 0
    if np.sum(suspects & ~disagree) < _SHARE_THAT_AGREE * np.sum(suspects):
        return itself
    return np.where((suspects & ~disagree)[pattern], first[pattern], itself)


def _chances(codes: Ints) -> Floats:
    """How likely each row's value is to come again. For one seen once, by Good and Turing."""
    counts = np.bincount(codes)
    once = min(1.0, (2 * int(np.sum(counts == 2)) + 1) / max(int(np.sum(counts == 1)), 1))
    return np.asarray(np.where(counts == 1, once, counts)[codes] / len(codes))


def _beyond_chance(repeats: int, near_misses: int, distinct: Sequence[Ints]) -> bool:
    """Where chance makes rows equal, it makes more that miss by one column."""
    from scipy.special import pdtrc

    odds = sum(1 / np.mean(_chances(column)) - 1 for column in distinct)
    expected = _CORRELATION_SLACK * near_misses / 2 / max(odds, 1.0)
    return repeats > 0 and bool(pdtrc(repeats - 1, expected) < _CHANCE_OF_REPEAT)


def _keys(columns: Sequence[Ints]) -> Ints:
    """A random 64-bit number for each value, so that a sum over columns stands for a row."""
    rng = generator(0, "row keys")
    return np.array(
        [rng.integers(2**64, size=int(c.max()) + 1, dtype=np.uint64)[c] for c in columns]
    )


def _isolated(distinct: Sequence[Ints]) -> Array:
    """Which rows have no other that differs from them in one column only."""
    keys = _keys(distinct)
    whole, alone = keys.sum(axis=0), np.ones(keys.shape[1], bool)
    for key in keys:
        _, others, counts = np.unique(whole - key, return_inverse=True, return_counts=True)
        alone &= counts[others] == 1
    return alone


def _crossing(keys: Ints, splits: Sequence[Split], *, others: bool = False) -> tuple[float, Ints]:
    """The share of held-out rows whose key is trained on, and those rows.

    With `others`, a row that is itself trained on does not count.
    """
    found, total = [], 0
    for split in splits:
        learned, held = split.analysis_rows, split.assessment_rows
        seen = np.isin(keys[held], keys[learned]) & ~(others & np.isin(held, learned))
        found.append(held[seen])
        total += len(held)
    rows = np.concatenate(found)
    return len(rows) / max(total, 1), np.unique(rows)


def shared_rows(copies: Ints, splits: Sequence[Split]) -> Iterator[Finding]:
    share, rows = _crossing(np.arange(len(copies)), splits)
    if share:
        yield Finding(
            "rows on both sides",
            None,
            share,
            f"{counted(len(rows), 'row')} ({listed(rows.tolist(), 3)}) are trained on and scored "
            "in the same split.",
            "Make the splits so that their sides have no row in common.",
        )
    share, rows = _crossing(copies, splits, others=True)
    if share:
        example = np.flatnonzero(copies == copies[rows[0]])[:2]
        yield Finding(
            "duplicate rows",
            None,
            share,
            f"An exact copy is trained on for at least {counted(len(rows), 'held-out row')}, "
            f"such as rows {example[0]} and {example[1]}.",
            "Drop copies before splitting, with data.unique(), or keep them together with "
            "group_vfold_cv(). Up-sample with a step, never before splitting.",
        )


def shared_ids(rows: Rows, copies: Ints, splits: Sequence[Split]) -> Iterator[Finding]:
    """Any column may show that rows belong together, whether or not the recipe uses it."""
    frame, originals = rows.source, np.flatnonzero(copies == np.arange(rows.height))
    outcome = outcome_matrix(rows.take(originals))
    for name in frame.columns:
        role = rows.role(name)
        # In time order, meeting the same units again is the task itself.
        if role != GROUP and (role == OUTCOME or splits[0].time is not None):
            continue
        table = Table.from_frame(frame, [name])
        known = ~table.missing(name)
        if not known.any() or (role != GROUP and not _labels(table, name)):
            continue
        codes = codes_of(table, name)
        kept = known[originals]
        reason = _why_an_id(table, role, codes[originals][kept], outcome[kept])
        own_when_missing = np.where(known, codes, -1 - np.arange(rows.height))
        if reason and (share := _crossing(own_when_missing, splits, others=True)[0]):
            yield Finding(
                "id crosses splits",
                name,
                share,
                f"{name!r} {reason}, and {share:.0%} of the held-out rows share their value with "
                "a training row.",
                f"If the model is meant for new values of it, split with group_vfold_cv(data, "
                f"{name!r}), and keep it from the predictors.",
            )


def _why_an_id(table: Table, role: str, codes: Ints, outcome: Floats) -> str | None:
    (name,) = table.names
    _, codes, sizes = np.unique(codes, return_inverse=True, return_counts=True)
    if role in (GROUP, "id", "ID") and sizes.max(initial=0) > 1:
        return f"has the role {role!r}"
    if len(sizes) < _FEWEST_IDS or sizes.max() == 1:
        return None
    if _ID_NAME.search(name):
        return "is named like an id"
    # The size of the group that a typical row is in.
    if not 2 <= np.median(sizes[codes]) <= min(_MOST_ROWS_AN_ID, len(codes) / _FEWEST_IDS):
        return None
    if _marks_clusters(codes, sizes, outcome):
        return f"marks {len(sizes):,} small groups of rows with like outcomes, as an id would"
    return None


def _marks_clusters(codes: Ints, sizes: Ints, outcome: Floats) -> bool:
    """Are rows of one value more alike than rows of neighbouring values?

    A measurement such as a year fails this, since near values have near outcomes too.
    """
    from scipy.special import fdtrc

    if not outcome.size:
        return False
    means = np.array([np.bincount(codes, column) for column in outcome.T]).T / sizes[:, None]
    spare = len(codes) - len(sizes)
    within = np.sum((outcome - means[codes]) ** 2) / spare
    steps, noise = np.sum(np.diff(means, axis=0) ** 2, axis=1), 1 / sizes[1:] + 1 / sizes[:-1]
    between = np.sum((steps - within * noise) / noise) / np.sum(2 / noise)
    if between <= 0 or between < _EXPLAINED * (between + within):
        return False
    # Successive differences overlap, which leaves them two thirds of their degrees of freedom.
    ratio = np.mean(steps / noise) / max(within, 1e-300)
    return bool(fdtrc(2 * len(steps) / 3, spare, ratio) < _CHANCE_OF_ID)
