"""Large sets of terms with their values on a sample of rows. A term's formula is written only when it is wanted."""

import itertools
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .._core.expression import (
    Expr,
    call,
    constant,
    evaluate,
    evaluate_in_own_dtype,
    parameter,
    product_of_powers,
    substitute,
)
from .._core.operators import MUL
from .._core.parser import parse
from .._core.vocabulary import Vocabulary

# What each exponent costs to write, in nats.
_EXPONENTS = {0: 0, 1: 2, -1: 2, 2: 3.4, -2: 3.4, 0.5: 4.4, -0.5: 4.6, 3: 5, -3: 5, 4: 6, -4: 6.5}
_EXPONENTS |= {1.5: 7, -1.5: 7, 5: 7, -5: 8, 6: 8, 7: 9, 8: 10, 9: 11}


class Step(NamedTuple):
    """What a search of terms has to propose, after a short stretch of work."""

    formulas: list[Expr]
    work: float  # in the fitter's units


class Terms(NamedTuple):
    values: np.ndarray  # (terms, rows), float32
    nats: np.ndarray
    write: Callable[[int], Expr]

    @property
    def size(self) -> int:
        return len(self.nats)

    def take(self, chosen: np.ndarray) -> Terms:
        write = self.write  # not `self`, whose values may then be freed
        return Terms(self.values[chosen], self.nats[chosen], lambda i: write(int(chosen[i])))

    def cheapest(self, count: int) -> Terms:
        return self.take(np.argsort(self.nats, kind="stable")[:count])

    def allowed_by(self, vocabulary: Vocabulary) -> np.ndarray:
        return np.flatnonzero([vocabulary.may_allow(self.write(i)) for i in range(self.size)])

    def within(self, vocabulary: Vocabulary) -> Terms:
        return self.take(self.allowed_by(vocabulary)) if vocabulary.is_limited else self

    def finite(self) -> Terms:
        with np.errstate(all="ignore"):
            return self.take(np.flatnonzero(np.isfinite(self.values.sum(axis=1))))


def join(*parts: Terms) -> Terms:
    ends, writers = np.cumsum([0, *(part.size for part in parts)]), [part.write for part in parts]

    def write(i: int) -> Expr:
        which = int(np.searchsorted(ends, i, side="right")) - 1
        return writers[which](i - int(ends[which]))

    return Terms(np.concatenate([part.values for part in parts]), np.concatenate([part.nats for part in parts]), write)


@cache
def _exponent_table(n_variables: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    powers, costs = np.array(list(_EXPONENTS.items())).T
    choices, nats = np.zeros((1, 0), np.int8), np.zeros(1)
    for _ in range(n_variables):
        sums = np.add.outer(nats, costs).ravel()
        kept = np.argsort(sums, kind="stable")[: count + 1]
        choices, nats = np.column_stack([choices[kept // len(powers)], kept % len(powers)]).astype(np.int8), sums[kept]
    return choices[1:], nats[1:]


class Monomials(NamedTuple):
    """Products of powers of the variables. Values are at unit scale: the true ones are `sizes` times larger."""

    terms: Terms
    sizes: np.ndarray

    def first(self, count: int) -> Monomials:
        return Monomials(self.terms.take(np.arange(min(count, self.terms.size))), self.sizes[:count])

    def within(self, vocabulary: Vocabulary) -> Monomials:
        if not vocabulary.is_limited:
            return self
        return Monomials(self.terms.take(kept := self.terms.allowed_by(vocabulary)), self.sizes[kept])


def monomials(leaves: Sequence[Expr], columns: np.ndarray, count: int) -> Monomials:
    """The cheapest that are defined on every row, cheapest first."""
    choices, nats = _exponent_table(len(leaves), count)
    powers = np.array(list(_EXPONENTS))
    values = np.ones((len(nats), columns.shape[1]), np.float32)
    sizes = np.ones(len(nats))
    with np.errstate(all="ignore"):
        for leaf, chosen in zip(leaves, choices.T, strict=True):
            table = evaluate(leaf, columns) ** powers[:, None]
            typical = np.median(np.abs(table), axis=1)
            typical = np.where(typical > 0, typical, np.abs(table).mean(axis=1))
            used = np.flatnonzero(chosen)
            values[used] *= (table / typical[:, None]).astype(np.float32)[chosen[used]]
            sizes *= typical[chosen]
        defined = np.flatnonzero(np.isfinite(values.sum(axis=1)) & (sizes > 1e-150) & (sizes < 1e150))
    terms = Terms(values, nats, lambda i: product_of_powers(leaves, [constant(power) for power in powers[choices[i]]]))
    return Monomials(terms.take(defined), sizes[defined])


def listed(formulas: Sequence[tuple[Expr, float]], columns: np.ndarray) -> Terms:
    values = np.array([evaluate(expr, columns) for expr, _ in formulas]).reshape(-1, columns.shape[1])
    with np.errstate(over="ignore"):
        return Terms(
            values.astype(np.float32), np.array([nats for _, nats in formulas]), lambda i: formulas[i][0]
        ).finite()


def companions(leaves: Sequence[Expr], columns: np.ndarray) -> Terms:
    """The small functions of one or two variables that most often multiply a product of powers."""
    single = [
        ("sin(a)", 3.5),
        ("cos(a)", 3.5),
        ("log(a)", 5),
        ("exp(-a)", 5),
        ("exp(a)", 6),
        ("sin(a)**2", 6),
        ("1/(1 + a)", 7),
    ]
    double = [("a - b", 5), ("a + b", 5), ("cos(a - b)", 6.5), ("cos(a*b)", 7), ("sin(a*b)", 7.5), ("log(a/b)", 7.5)]
    double += [
        ("sin(a - b)", 8),
        ("cos(a + b)", 8),
        ("sin(a + b)", 8),
        ("(a - b)**2", 7),
        ("(a + b)**2", 7),
        ("1/(a + b)", 8),
        ("1/(a - b)", 8.5),
    ]
    groups = [
        (texts, list(itertools.combinations(some, n)))
        for texts, some, n in ((single, leaves, 1), (double, leaves[:12], 2))
    ]
    parsed = [(parse(text, ["a", "b"]), nats, arguments) for texts, arguments in groups for text, nats in texts]
    return listed(
        [(substitute(form, chosen), nats) for form, nats, arguments in parsed for chosen in arguments], columns
    )


def products(left: Monomials, right: Terms, count: int) -> Monomials:
    """The cheapest of each monomial times each other term."""
    limit = min(left.terms.size, count // 2)
    sums = np.add.outer(left.terms.nats[:limit], right.nats).ravel()
    chosen = np.argpartition(sums, count)[:count] if len(sums) > count else np.arange(len(sums))
    i, j = np.divmod(chosen[np.lexsort((chosen, sums[chosen]))], max(right.size, 1))
    write_left, write_right = left.terms.write, right.write
    with np.errstate(all="ignore"):
        values = left.terms.values[i] * right.values[j]
    terms = Terms(
        values, left.terms.nats[i] + right.nats[j], lambda n: call(MUL, write_left(int(i[n])), write_right(int(j[n])))
    )
    return Monomials(terms, left.sizes[i])


def wrapped(text: str, nats: float, cores: Monomials, factors: np.ndarray | float, free: bool) -> Terms:
    """The function `text` of u = factor × core. The factor is a parameter if `free`, and else a constant."""
    template, factors = parse(text, ["u"]), np.broadcast_to(factors, cores.sizes.shape)
    with np.errstate(all="ignore"):
        arguments = cores.terms.values * (factors * cores.sizes).astype(np.float32)[:, None]
    write = cores.terms.write

    def write_wrapped(i: int) -> Expr:
        return substitute(template, [call(MUL, (parameter if free else constant)(float(factors[i])), write(i))])

    return Terms(evaluate_in_own_dtype(template, [arguments]), cores.terms.nats + nats, write_wrapped)
