"""Formulas, parsed and never evaluated: names, backticks, `. + - * :` and parentheses."""

import re
from collections.abc import Callable, Sequence
from itertools import chain

from attrs import frozen

from foldwise.core.errors import SpecError
from foldwise.core.frames import check_columns
from foldwise.core.limits import MOST_FORMULA_TERMS

# The variables that are multiplied, in the order written.
Term = tuple[str, ...]
Terms = dict[frozenset[str], Term]

_TOKEN = re.compile(r"\s*(?:`((?:\\.|[^`\\])*)`|([\w.]+)|(\S))")
_STEP_FOR = {
    "log": "step_log", "log2": "step_log", "log10": "step_log", "log1p": "step_log",
    "sqrt": "step_sqrt", "poly": "step_poly", "ns": "step_ns", "bs": "step_bs",
    "scale": "step_normalize", "factor": "step_string2factor", "as.factor": "step_string2factor",
    "C": "step_string2factor", "cut": "step_cut",
}  # fmt: skip
_DEEPEST = 50


@frozen
class _Token:
    text: str
    is_name: bool


@frozen
class Formula:
    """`outcomes` are known at once. The right side needs the columns, because of `.`."""

    text: str
    outcomes: tuple[str, ...]
    _right: tuple[_Token, ...]

    @classmethod
    def parse(cls, text: str) -> Formula:
        tokens = [_token(*match.groups()) for match in _TOKEN.finditer(text)]
        tildes = [i for i, token in enumerate(tokens) if token == _Token("~", False)]
        if len(tildes) != 1:
            raise SpecError(f'The formula {text!r} needs one "~", as in "y ~ x1 + x2" or "y ~ .".')
        left, right = tokens[: tildes[0]], tuple(tokens[tildes[0] + 1 :])
        formula = cls(text, _outcomes(left, text), right)
        _Parser(right, text, ()).whole()
        return formula

    def names(self) -> list[str]:
        """The columns that the right side mentions."""
        return [token.text for token in self._right if token.is_name]

    def has_products(self) -> bool:
        return any(token.text in "*:" and not token.is_name for token in self._right)

    def terms(self, columns: Sequence[str]) -> list[Term]:
        """Its terms: as in R, main effects first, and variables as they first appear."""
        check_columns(columns, [*self.outcomes, *self.names()], f"The formula {self.text!r}")
        dot = [name for name in columns if name not in self.outcomes]
        terms = sorted(_Parser(self._right, self.text, dot).whole().values(), key=len)
        written = (dot if token == _Token(".", False) else [token.text] for token in self._right)
        place = {name: i for i, name in enumerate(dict.fromkeys(chain.from_iterable(written)))}
        terms = [tuple(sorted(term, key=place.__getitem__)) for term in terms]
        if used := [name for term in terms for name in term if name in self.outcomes]:
            raise SpecError(
                f"The formula {self.text!r} has the outcome {used[0]!r} among its predictors. "
                "Take it off the right side."
            )
        return terms


def _token(quoted: str | None, word: str | None, sign: str | None) -> _Token:
    if quoted is not None:
        return _Token(re.sub(r"\\([`\\])", r"\1", quoted), True)
    return _Token(word or sign or "", word is not None and word not in (".", "0", "1"))


def _refuse_call(function: str, text: str) -> SpecError:
    return SpecError(
        f"The formula {text!r} calls {function}(), but formulas are never run as code. "
        f"Name the column alone and add {_STEP_FOR.get(function, 'step_mutate')}() to the recipe. "
        "If that is a column's name, put it in backticks."
    )


def _outcomes(tokens: Sequence[_Token], text: str) -> tuple[str, ...]:
    shape = "".join("n" if token.is_name else token.text for token in tokens)
    if shape == "n(n,n)" and tokens[0].text == "Surv":
        return tokens[2].text, tokens[4].text
    if shape.startswith("n(") and tokens[0].text != "Surv":
        raise _refuse_call(tokens[0].text, text)
    if shape not in ("", "n"):
        raise SpecError(
            f"The left side of {text!r} must be one column, Surv(time, status), or empty. "
            "Put a name with spaces or signs in backticks."
        )
    return tuple(token.text for token in tokens)


class _Parser:
    """Recursive descent. `:` binds tightest, then `*`, then `+` and `-`."""

    def __init__(self, tokens: Sequence[_Token], text: str, dot: Sequence[str]) -> None:
        self.tokens, self.text, self.dot = list(reversed(tokens)), text, dot
        self.depth = 0

    def whole(self) -> Terms:
        terms = self.sum()
        if self.tokens:
            raise self.unexpected(self.tokens[-1])
        terms.pop(frozenset(), None)
        return terms

    def take(self, *signs: str) -> str | None:
        ahead = self.tokens[-1] if self.tokens else None
        return (
            self.tokens.pop().text if ahead and not ahead.is_name and ahead.text in signs else None
        )

    def sum(self) -> Terms:
        terms = self.product()
        while sign := self.take("+", "-"):
            other = self.product()
            if sign == "+":
                terms.update((key, term) for key, term in other.items() if key not in terms)
            elif frozenset() in other:
                raise self.unexpected(_Token("0", False))
            else:
                terms = {key: term for key, term in terms.items() if key not in other}
            self.check_size(len(terms))
        return terms

    def product(self) -> Terms:
        return self.chain("*", lambda: self.chain(":", self.atom))

    def chain(self, sign: str, operand: Callable[[], Terms]) -> Terms:
        terms = operand()
        while self.take(sign):
            other = operand()
            self.check_size(len(terms) * len(other) // (2 if terms == other else 1))
            crossed: Terms = {**terms, **other} if sign == "*" else {}
            for left in terms.values():
                for right in other.values():
                    crossed.setdefault(frozenset(left + right), tuple(dict.fromkeys(left + right)))
            terms = crossed
            self.check_size(len(terms))
        return terms

    def atom(self) -> Terms:
        if self.take("("):
            return self.group()
        if self.take("."):
            return {frozenset([name]): (name,) for name in self.dot}
        if self.take("1"):
            return {frozenset(): ()}
        token = self.tokens.pop() if self.tokens else None
        if token is None or not token.is_name:
            raise self.unexpected(token)
        if self.take("("):
            raise _refuse_call(token.text, self.text)
        return {frozenset([token.text]): (token.text,)}

    def group(self) -> Terms:
        self.depth += 1
        if self.depth > _DEEPEST:
            raise SpecError(f"A formula can nest parentheses {_DEEPEST} deep, and no deeper.")
        terms = self.sum()
        if not self.take(")"):
            raise self.unexpected(self.tokens[-1] if self.tokens else None)
        self.depth -= 1
        return terms

    def check_size(self, size: int) -> None:
        if size > MOST_FORMULA_TERMS:
            raise SpecError(
                f"The formula expands to {size:,} terms or more, and the limit is "
                f"{MOST_FORMULA_TERMS:,}. Name the interactions that you need, with `:`."
            )

    def unexpected(self, token: _Token | None) -> SpecError:
        if token == _Token("0", False):
            return SpecError(
                f"The formula {self.text!r} drops the intercept, but models keep theirs."
            )
        found = "ends too early" if token is None else f"has an unexpected {token.text!r}"
        return SpecError(
            f"The formula {self.text!r} {found}. Formulas take names, `. + - * :` and parentheses; "
            "put a name with spaces or signs in backticks, and use steps for anything else."
        )
