"""Steps that compute new numeric columns from one or several others."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from foldwise.core.errors import ArgumentError, DataError, SpecError
from foldwise.core.limits import MOST_FORMULA_TERMS
from foldwise.core.table import Table
from foldwise.core.values import Floats
from foldwise.recipes.interactions import Crossed, coded_products
from foldwise.recipes.learned import Derived, Made, warn_unless_finite
from foldwise.recipes.selectors import Term
from foldwise.recipes.step import step
from foldwise.recipes.training import Training

__all__ = [
    "step_geodist",
    "step_indicate_na",
    "step_interact",
    "step_ratio",
    "step_relu",
    "step_spatialsign",
]

_EARTH_RADIUS = 6_371_000


def _check_factors(*terms: Term, **given: object) -> None:
    if len(terms) < 2:
        raise ArgumentError(
            "step_interact() needs a name or selector for each side of the product, as in "
            'step_interact("a", starts_with("b")).'
        )


@step(check=_check_factors)
def step_interact(
    train: Training, *terms: Term, sep: str = "_x_", keep_original_cols: bool = True
) -> Crossed:
    """Multiply each column of the first term by each of the second, and so on.

    A column is never multiplied by itself, and each product is made once. A nominal column takes
    part through its dummies.

    >>> rec = recipe("mpg ~ hp + wt") >> step_interact("hp", "wt")
    >>> (rec >> prep(datasets.mtcars()) >> bake(None)).columns
    ['hp', 'wt', 'mpg', 'hp_x_wt']
    """
    sides = [train.values(term) for term in terms]
    if (count := math.prod(map(len, sides))) > MOST_FORMULA_TERMS:
        raise SpecError(
            f"It would make {count:,} products, and the limit is {MOST_FORMULA_TERMS:,}. "
            "Narrow the selectors."
        )
    products: dict[frozenset[str], tuple[str, ...]] = {}
    for names in itertools.product(*sides):
        if len(set(names)) == len(names):
            products.setdefault(frozenset(names), names)
    gone = () if keep_original_cols else tuple(frozenset().union(*products))
    return Crossed(coded_products(train.table, list(products.values())), gone, sep)


def _ratios(pairs: Sequence[tuple[str, str]], table: Table) -> Made:
    for pair in pairs:
        name, (top, bottom) = "_o_".join(pair), map(table.numbers, pair)
        yield name, warn_unless_finite(name, top / bottom, top, bottom)


@step()
def step_ratio(
    train: Training, *terms: Term, denom: Term, keep_original_cols: bool = True
) -> Derived:
    """Divide each column by each other one in `denom`, as `<column>_o_<denom>`.

    Dividing by 0 gets a warning.

    >>> data = pl.DataFrame({"a": [6], "b": [3]})
    >>> (recipe("~ .") >> step_ratio("a", denom="b") >> prep(data) >> bake(None)).row(0, named=True)
    {'a': 6, 'b': 3, 'a_o_b': 2.0}
    """
    crossed = itertools.product(train.numeric(terms), train.numeric(denom))
    pairs = [(top, bottom) for top, bottom in crossed if top != bottom]
    about = {"terms": [top for top, _ in pairs], "denom": [bottom for _, bottom in pairs]}
    used = tuple(dict.fromkeys(itertools.chain(*pairs)))
    return Derived(used, functools.partial(_ratios, pairs), keep_original_cols, about)


def _hinges(
    names: Sequence[str], shift: float, reverse: bool, smooth: bool, prefix: str, table: Table
) -> Made:
    for name in names:
        x = shift - table.numbers(name) if reverse else table.numbers(name) - shift
        yield prefix + name, np.logaddexp(0, x) if smooth else np.maximum(x, 0, out=x)


@step()
def step_relu(
    train: Training,
    *terms: Term,
    shift: float = 0,
    reverse: bool = False,
    smooth: bool = False,
    prefix: str | None = None,
) -> Derived:
    """Add the hinge `max(0, x - shift)`, or with `reverse` `max(0, shift - x)`.

    `smooth` rounds the corner (softplus). The prefix is "right_relu_", or "left_relu_" in reverse.

    >>> data = pl.DataFrame({"x": [1, 5]})
    >>> (recipe("~ x") >> step_relu("x", shift=2) >> prep(data) >> bake(None)).rows()
    [(1, 0.0), (5, 3.0)]
    """
    names = train.numeric(terms)
    prefix = f"{'left' if reverse else 'right'}_relu_" if prefix is None else prefix
    make = functools.partial(_hinges, names, shift, reverse, smooth, prefix)
    return Derived(names, make, True, {"shift": shift, "reverse": reverse})


def _signs(names: Sequence[str], na_rm: bool, table: Table) -> Made:
    x = table.matrix(names)
    lengths = np.sqrt(np.einsum("ij,ij->i", x, x))
    if na_rm and len(gappy := np.flatnonzero(np.isnan(lengths))):
        lengths[gappy] = np.sqrt(np.nansum(x[gappy] ** 2, axis=1))
    if np.isinf(lengths).any():
        raise DataError(
            "It cannot scale a row that holds an infinite value. Use step_clip() first."
        )
    x /= np.where(lengths == 0, 1, lengths)[:, None]
    return zip(names, x.T, strict=True)


@step()
def step_spatialsign(train: Training, *terms: Term, na_rm: bool = True) -> Derived:
    """Scale each row of these columns to length 1. Normalise them first. Zeros stay zeros.

    >>> data = pl.DataFrame({"a": [3], "b": [4]})
    >>> (recipe("~ .") >> step_spatialsign("a", "b") >> prep(data) >> bake(None)).rows()
    [(0.6, 0.8)]
    """
    names = train.numeric(terms)
    return Derived(names, functools.partial(_signs, names, na_rm))


def _flags(names: Sequence[str], prefix: str, table: Table) -> Made:
    return ((f"{prefix}_{name}", table.missing(name).view(np.int8)) for name in names)


@step()
def step_indicate_na(
    train: Training, *terms: Term, prefix: str = "na_ind", keep_original_cols: bool = True
) -> Derived:
    """Add a 0/1 column `na_ind_<column>` that says where each column is missing.

    >>> data = pl.DataFrame({"x": [7, None]})
    >>> (recipe("~ x") >> step_indicate_na(has_missing()) >> prep(data) >> bake(None)).rows()
    [(7, 0.0), (None, 1.0)]
    """
    names = train.select(terms)
    return Derived(names, functools.partial(_flags, names, prefix), keep_original_cols)


def _haversine(lat: Floats, lon: Floats, ref_lat: float, ref_lon: float) -> Floats:
    if np.any(np.abs(lat) > 90) or np.any(np.abs(lon) > 180) or abs(ref_lat) > 90:
        raise DataError(
            "It needs latitudes within 90 degrees and longitudes within 180. Swap `lat` and `lon`, "
            "or give is_lat_lon=False for points on a plane."
        )
    north, east = np.radians(lat - ref_lat) / 2, np.radians(lon - ref_lon) / 2
    shrink = np.cos(np.radians(lat)) * math.cos(math.radians(ref_lat))
    chord = np.sqrt(np.minimum(np.sin(north) ** 2 + shrink * np.sin(east) ** 2, 1))
    return np.asarray(2 * _EARTH_RADIUS * np.arcsin(chord))


def _distance(
    names: Sequence[str], to: tuple[float, float], sphere: bool, log: bool, name: str, table: Table
) -> Made:
    lat, lon = map(table.numbers, names)
    away = _haversine(lat, lon, *to) if sphere else np.hypot(lat - to[0], lon - to[1])
    yield name, warn_unless_finite(name, np.log(away), away) if log else away


@step()
def step_geodist(
    train: Training,
    *,
    lat: Term,
    lon: Term,
    ref_lat: float,
    ref_lon: float,
    is_lat_lon: bool = True,
    log: bool = False,
    name: str = "geo_dist",
    keep_original_cols: bool = True,
) -> Derived:
    """Add the distance to a place: in metres over the globe, or on a plane if not `is_lat_lon`.

    >>> rec = recipe("~ .") >> step_geodist(lat="lat", lon="lon", ref_lat=0, ref_lon=0)
    >>> round((rec >> prep(pl.DataFrame({"lat": [1], "lon": [0]})) >> bake(None))["geo_dist"][0])
    111195
    """
    names = train.one(lat, "lat", "numeric"), train.one(lon, "lon", "numeric")
    make = functools.partial(_distance, names, (ref_lat, ref_lon), is_lat_lon, log, name)
    about = {
        "terms": [name],
        "latitude": names[0],
        "longitude": names[1],
        "ref_latitude": ref_lat,
        "ref_longitude": ref_lon,
        "is_lat_lon": is_lat_lon,
        "name": name,
    }
    return Derived(names, make, keep_original_cols, about)
