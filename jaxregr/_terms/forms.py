"""The kinds of law that a linear regression can reveal, each as a stream of formulas with their starts.

A product of powers and factors is linear in log|y|. A sum is linear in y, or in its square or reciprocal.
A ratio of sums is linear once its denominator is multiplied out.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from .._core.expression import Expr, call, constant, evaluate, parameter, product_of_powers, sum_of
from .._core.operators import CONSTANT, DIV, EXP, MUL, NEG
from .._core.parser import parse
from .._core.vocabulary import Vocabulary
from .compositions import BY_NODES, compositions
from .dictionary import (
    Monomials,
    Step,
    Terms,
    companions,
    join,
    monomials,
    products,
    wrapped,
)
from .shapes import DECAY, HYPERBOLA, LOCAL, POWER, WAVE, allowed, on_grids
from .subsets import Regression, Subset
from .transforms import IDENTITY, Transform

_SHORTLIST = 8
_GAPS = np.geomspace(1e-9, 3, 20)  # between y's range and a number beyond it, as shares of that range

# Factors as functions of u = c × a product of powers: the cost, the share of the products to try, and the values of
# c. These are simple constants, and then multiples of one over the product's typical size, which the fitter frees.
_WAVE = (1, 0.5, 2, math.pi, math.tau)
_FACTORS = (
    ("1 + u", 2, 1, (1, -1), ()),
    ("1 + u", 4, 0.15, (0.5, -0.5, 2, -2), (0.1, 0.4, 1, 3, 10, -0.05, -0.15, -0.4)),
    ("exp(u) - 1", 4, 0.15, (1, -1), (0.3, 1, 3, -0.5, -2)),
    ("exp(u) + 1", 4, 0.08, (1, -1), (1, 4)),
    ("tanh(u)", 3, 0.15, (1,), (0.5, 1.5)),
    ("cosh(u)", 4, 0.15, (1,), (1.5,)),
    ("sin(u)", 3, 0.08, _WAVE, (0.5, 1, 2)),
    ("cos(u)", 3, 0.08, _WAVE, (0.5, 1, 2)),
    ("log(u)", 3, 0.08, (1,), (4, 30, 0.1)),
    ("log(1 + u)", 5, 0.05, (1,), (1, 10)),
    ("arcsin(u)", 5, 0.08, (1,), ()),
    ("arctan(u)", 5, 0.05, (1,), (1,)),
)


class Forms:
    """The dictionaries of one size over some variables, and the searches through them."""

    def __init__(
        self,
        leaves: Sequence[Expr],
        columns: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray,
        size: int,
        vocabulary: Vocabulary = Vocabulary(),  # noqa: B008
    ) -> None:
        self.vocabulary = vocabulary
        self.leaves, self.columns, self.y, self.weights, self.size = leaves, columns, y, weights, size

    @cached_property
    def _monomials(self) -> Monomials:
        return monomials(self.leaves, self.columns, min(self.size, 3 * 7 ** len(self.leaves))).within(self.vocabulary)

    @cached_property
    def _compositions(self) -> Terms:
        return compositions(BY_NODES, self.leaves, self.columns, self.size // 2).within(self.vocabulary)

    @cached_property
    def _companions(self) -> Terms:
        return companions(self.leaves, self.columns).within(self.vocabulary)

    @cached_property
    def _mixed(self) -> Monomials:
        return products(self._monomials, self._companions, self.size)

    def summands(self, rich: bool) -> Terms:
        parts = [self._mixed.terms, self._compositions, self._companions] if rich else []
        return join(self._monomials.terms, *parts)

    def _in_true_units(self, regression: Regression, subset: Subset, coefficients: np.ndarray) -> list[Expr]:
        """Each term with its coefficient as a parameter. Features are multiples of the terms' true values."""
        terms = []
        for index, coefficient in zip(subset, coefficients, strict=True):
            term = regression.term(index)
            terms.append(
                call(MUL, parameter(float(coefficient * regression.scale(index, evaluate(term, self.columns)))), term)
            )
        return terms

    def sums(self, transform: Transform, rich: bool, max_terms: int) -> Iterator[Step]:
        if transform.applies(self.y):
            yield from self._sums_of(self.summands(rich), transform, max_terms)

    def sums_of_shapes(self, centred: Sequence[Expr]) -> Iterator[Step]:
        """Decays, peaks, steps or waves on a baseline. Each kind goes alone, lest it mimic another's grid error."""
        plain = self._monomials.first(4 * len(self.leaves))
        baseline = join(plain.terms, on_grids([DECAY], centred, self.columns).within(self.vocabulary))
        shapes = DECAY, HYPERBOLA, POWER, *((*LOCAL, WAVE) if len(centred) <= 2 else ())
        for shape in allowed(shapes, self.vocabulary):
            terms = on_grids([shape], self.leaves if shape == POWER else centred, self.columns)
            if len(centred) > 1 and shape in (DECAY, HYPERBOLA, POWER):
                terms = join(terms, products(plain, terms, 3000).terms)
            yield from self._sums_of(join(baseline if shape in LOCAL else plain.terms, terms), IDENTITY, 4)

    def _sums_of(self, terms: Terms, transform: Transform, max_terms: int) -> Iterator[Step]:
        if (target := transform.target(self.y, self.weights)) is None:
            return
        regression = Regression(terms, np.ones((1, len(self.y))), *target)

        def write(subset: Subset) -> Iterator[Expr]:
            level, *slopes = regression.coefficients(subset)
            parts = self._in_true_units(regression, subset, np.array(slopes))
            for total in (sum_of(parts), sum_of([*parts, parameter(float(level))])):
                yield transform.undone(total)

        yield from self._steps(regression, max_terms, write)

    def ratios(self, max_terms: int, transform: Transform = IDENTITY) -> Iterator[Step]:
        """y = P/(1 + c·Q), as y = P − c·y·Q. Q is one term: with more, 1 + Q can vanish, and so fit anything."""
        if (target := transform.target(self.y, self.weights)) is None:
            return
        y, weights = target
        plain = join(
            self._monomials.first(self.size // 4).terms, self._mixed.first(self.size // 8).terms, self._companions
        )
        scaled = (y / (np.abs(y).max() or 1)).astype(np.float32)
        divisors = plain.cheapest(256)
        both = join(divisors._replace(values=divisors.values * scaled), plain)
        regression = Regression(both, np.ones((1, len(y))), y, weights, n_seeds=divisors.size)

        def write(subset: Subset) -> Iterator[Expr]:
            level, *slopes = regression.coefficients(subset)
            above: list[Expr] = []
            below = [constant(1)]
            for index, slope in zip(subset, slopes, strict=True):
                term, divides = regression.term(index), regression.origin(index) < divisors.size
                size = regression.scale(index, evaluate(term, self.columns) * (-y if divides else 1))
                (below if divides else above).append(call(MUL, parameter(float(slope * size)), term))
            for numerator in ([above] if above else []) + [[*above, parameter(float(level))]]:
                yield transform.undone(call(DIV, sum_of(numerator), sum_of(below)))

        yield from self._steps(regression, max_terms, write)

    def products_beside_a_number(self, transform: Transform) -> Iterator[Step]:
        """c · Π xᵢ^aᵢ + d."""
        values = np.abs([evaluate(leaf, self.columns) for leaf in self.leaves])
        bases, target = np.flatnonzero(values.all(axis=1)).tolist(), transform.target(self.y, self.weights)
        if len(bases) > 1 and target and (found := _beside_a_number(np.log(values[bases]), *target)):
            size, exponents, offset = found
            laws = self._power_laws([(self.leaves[i], a) for i, a in zip(bases, exponents, strict=True)], [], size)
            yield Step([transform.undone(sum_of([law, parameter(offset)])) for law in laws], 2000 * len(_GAPS))

    def _allows(self, factor: tuple) -> bool:
        return self.vocabulary.may_allow(parse(factor[0], ["u"]))

    def _factors(self) -> Terms:
        cores, mixed, trees = self._monomials, self._mixed, self._compositions
        parts = [trees, self._companions]
        for text, nats, share, constants, multiples in filter(self._allows, _FACTORS):
            some = cores.first(int(share * self.size))
            parts += [wrapped(text, nats + 1.5 * (abs(c) != 1), some, c, free=False) for c in constants]
            parts += [wrapped(text, nats + 5, some, multiple / some.sizes, free=True) for multiple in multiples]
        parts += [wrapped("1 + u", 2, mixed, sign, free=False) for sign in (1, -1)]
        few = mixed.first(self.size // 20)
        for text, c in filter(self._allows, (("sin(u)", 0.5), ("sin(u)", 1), ("cos(u)", 1), ("arcsin(u)", 1))):
            parts.append(wrapped(text, 4, few, c, free=False))
        return join(*parts)

    def products(self, relative: bool, max_terms: int) -> Iterator[Step]:
        """c · Π xᵢ^aᵢ · Π Fⱼ^bⱼ · exp(Σ cₖ·Tₖ). Errors in log|y| are weighted as errors in y, unless `relative`."""
        with np.errstate(all="ignore"):
            logs = np.log(np.abs([evaluate(leaf, self.columns) for leaf in self.leaves]))
            target = np.log(np.abs(self.y))
            # Rows where y is zero are left out, and so are variables that are zero on other rows.
            usable = np.isfinite(target)
            bases = np.flatnonzero(np.isfinite(logs[:, usable]).all(axis=1)).tolist()
            if usable.mean() < 0.7:
                return
            factors = self._factors() if max_terms else self._monomials.first(1).terms
            factors.values[...] = np.log(np.abs(factors.values))
        factors.values[:, ~usable] = 0
        exponents = self.summands(rich=bool(max_terms))
        if "exp" in self.vocabulary.excess(call(EXP, self.leaves[0])):
            exponents = exponents.cheapest(0)
        n_factors, terms = factors.size, join(factors, exponents._replace(nats=exponents.nats + 2))
        del factors
        fixed = np.where(usable, np.vstack([np.ones(len(target)), logs[bases]]), 0)
        weights = np.where(usable, 1 if relative else self.weights * np.abs(self.y), 0)
        regression = Regression(terms, fixed, np.where(usable, target, 0), weights)

        def write(subset: Subset) -> Iterator[Expr]:
            coefficients = regression.coefficients(subset)[1:]
            powers = list(zip([self.leaves[i] for i in bases], coefficients, strict=False))
            inside = []
            for index, coefficient in zip(subset, coefficients[len(bases) :], strict=True):
                if regression.origin(index) < n_factors:
                    powers.append((regression.term(index), coefficient))
                else:
                    inside += self._in_true_units(regression, (index,), np.array([coefficient]))
            yield from self._power_laws(powers, [call(EXP, sum_of(inside))] if inside else [])

        yield Step(list(write(())), 0)
        yield from self._steps(regression, max_terms, write)

    def _power_laws(
        self, powers: list[tuple[Expr, float]], others: list[Expr], size: float = math.nan
    ) -> Iterator[Expr]:
        """With all exponents rounded, then with inner constants free too, then with fewer and fewer rounded."""
        signs = [np.sign(evaluate(base, self.columns)) for base, _ in powers]
        bases = [call(NEG, base) if sign.max() <= 0 else base for (base, _), sign in zip(powers, signs, strict=True)]
        made = []
        for reach, freed in ((1, False), (1, True), (0.04, True), (0, True)):
            exponents = []
            for (_, power), sign in zip(powers, signs, strict=True):
                # A base that changes sign can only have a whole power.
                mixed = sign.min() < 0 < sign.max()
                near = round(power) if mixed else round(2 * power) / 2
                exponents.append(
                    constant(near)
                    if mixed or abs(near - power) < reach or abs(power) < 0.01
                    else parameter(float(power))
                )
            product = product_of_powers(
                [*(map(_with_free_factors, bases) if freed else bases), *others],
                exponents + [constant(1)] * len(others),
            )
            if product not in made:
                made.append(product)
                yield call(MUL, parameter(size), product)

    def _steps(
        self, regression: Regression, max_terms: int, write: Callable[[Subset], Iterator[Expr]]
    ) -> Iterator[Step]:
        reported, best, idle = 0.0, math.inf, 0
        for subsets in regression.search(max_terms, n_paired=min(self.size, 8192) // 2):
            yield Step(
                [formula for subset in subsets[:_SHORTLIST] for formula in write(subset)], regression.work - reported
            )
            reported, score = regression.work, regression.score(subsets[0])
            best, idle = min(best, score), (idle + 1) * (score > best)
            if idle == 1:
                return


@np.errstate(all="ignore")
def _beside_a_number(logs: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, list[float], float] | None:
    """The factor, the exponents, and the d beyond y's range that makes ln|y − d| most nearly linear in `logs`."""
    design, least, best = np.vstack([logs, np.ones(len(y))]), math.inf, None
    for offset in np.concatenate([y.min() - np.ptp(y) * _GAPS, y.max() + np.ptp(y) * _GAPS]).tolist():
        sizes = np.abs(y - offset)
        if np.isfinite(rows := np.vstack([design, np.log(sizes)]) * sizes * weights).all():
            found = np.linalg.lstsq(rows[:-1].T, rows[-1])[0]
            if (error := np.linalg.norm((np.exp(found @ design) - sizes) * weights)) < least:
                least, best = error, (float(np.sign(y[0] - offset) * np.exp(found[-1])), found[:-1].tolist(), offset)
    return best


def _with_free_factors(expr: Expr) -> Expr:
    if expr.op is MUL and expr.args[0].op is CONSTANT:
        return call(MUL, parameter(expr.args[0].value), expr.args[1])
    return expr._replace(args=tuple(map(_with_free_factors, expr.args)))
