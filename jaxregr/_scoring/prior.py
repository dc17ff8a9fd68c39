"""The price of a formula's form: −ln of its probability among the forms that laws take.

A formula is read as a sum of products of powers, so it does not matter how it is printed. Numerical factors are no
part of its form: a·sin(b·x) has the form of sin(x), in any units. The probability is a mixture of two: the share of
known laws that have this very form, and a grammar whose choices were counted from those laws, each in its context.
Laws are often built of others, so the grammar's outermost brackets and functions are such a mixture in turn.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from functools import cache
from typing import NamedTuple

from .._core.exact import exact_form
from .._core.expression import Expr, columns_used, map_parameters, parameter, parameters, sites
from .._core.normal_form import Call, Number, Sum, Term
from .._core.operators import ADD, COS, EXP, LOG, PARAMETER, POW, SIN, TAN, VARIABLE
from .._core.parser import parse
from .._core.simplify import normal_form
from .known_laws import KNOWN_LAWS, VARIABLES

_CONSTANT_SHARE = 0.3  # of the probability, that y depends on nothing: textbooks leave such cases out
_KNOWN_SHARE = 0.5  # of the rest, which goes to the known forms themselves
# The same for a bracket or a function. It is about the likeliest for the benchmarks' laws that textbooks lack.
_KNOWN_FACTOR_SHARE = 0.1
_SPECIAL_SHARE = 0.3  # of a law's count, for each of its special cases
_TRUST = 6.0  # a context's counts weigh as much as those of all contexts once there are so many
_PURE_NUMBER_NATS = 2.0  # for a constant other than ±1, beside the cost of its integers
_USUAL_EXPONENTS = (1, -1, 2, -2, 0.5, -0.5, 3)
_MOST_COUNTED = 4  # terms or factors; each further one costs a nat
_OUTCOMES = {"terms": 5, "level": 2, "factors": 4, "base": 12, "exponent": 9}


class _Choice(NamedTuple):
    kind: str
    context: tuple[Hashable, ...]  # from the broadest part to the narrowest
    outcome: Hashable


class _Factor(NamedTuple):
    kind: str
    form: str
    choices: slice  # those that follow from its kind


class _Reading:
    """One formula's choices, its form as text, and the nats that no choice covers."""

    def __init__(self, expr: Expr, n_variables: int) -> None:
        self.choices: list[_Choice] = []
        self.factors: list[_Factor] = []  # the outermost, but for variables
        self.nats, self._n_variables, self._several = 0.0, n_variables, n_variables > 1
        self.exponents = 0.0  # the nats of its unusual exponents
        self.orders = 0.0  # ln of the number of orders in which the grammar could have written it
        self.form = self._sum(normal_form(expr), "top", nested=False)

    def _count(self, kind: str, context: tuple[Hashable, ...], count: int) -> None:
        self.choices.append(_Choice(kind, context, min(count, _MOST_COUNTED)))
        self.nats += max(count - _MOST_COUNTED, 0)

    def _sum(self, total: Sum, within: str, nested: bool) -> str:
        place = "top" if within == "top" and not nested else "bracket" if nested else "argument"
        varying, level = [term for term in total.terms if term.factors], any(not term.factors for term in total.terms)
        if within == "exp" and not nested and varying:  # a number added to an exponent is a factor on the whole
            level = any(not term.factors and not term.coefficient.free for term in total.terms)
        self._count("terms", (place, self._several), len(varying))
        if len(varying) > nested:  # a bracket of one term must have one
            self.choices.append(_Choice("level", (place, within), level))
        self.nats += sum(_number_nats(term.coefficient) for term in total.terms)
        return self._unordered([self._term(term, within, place) for term in varying], "+") + "+1" * level

    def _term(self, term: Term, within: str, place: str) -> str:
        self._count("factors", (self._several, place), len(term.factors))
        return self._unordered([self._factor(*factor, within, place) for factor in term.factors], "*")

    def _unordered(self, parts: list[str], sign: str) -> str:
        alike = sum(math.lgamma(count + 1) for count in Counter(parts).values())
        self.orders += math.lgamma(len(parts) + 1) - alike
        # Parts of one form have their variables in any order.
        self.nats -= min(alike, sum(part.count("variable") for part in parts) * math.log(self._n_variables) / 2)
        return sign.join(sorted(parts))

    def _factor(self, base: Expr | Call | Sum, power: Number, within: str, place: str) -> str:
        first = len(self.choices)
        if isinstance(base, Sum):
            kind, text = "bracket", self._sum(base, within, nested=True)
        elif isinstance(base, Call):
            kind, family = _names(base)
            text = ",".join(
                self._sum(arg, family, nested=False) for arg in base.args if any(t.factors for t in arg.terms)
            )
        else:
            kind, text = "variable", ""
            self.nats += math.log(self._n_variables) * (base.op is VARIABLE)
        exponent = "free" if power.free else power.value if power.value in _USUAL_EXPONENTS else "other"
        self.exponents += 2 * exact_form(power.value).nats if exponent == "other" else 0
        self.choices.append(
            _Choice("exponent", (kind if kind in ("variable", "bracket") else "call", self._several), exponent)
        )
        form = f"{kind}({text})^{exponent if power.free else power.value}"
        if place == "top" and kind != "variable":
            self.factors.append(_Factor(kind, form, slice(first, len(self.choices))))
        self.choices.append(_Choice("base", (within != "top", within, place), kind))
        return form


def _names(call: Call) -> tuple[str, str]:
    """What it counts as, and the context that it makes."""
    if call.op in (SIN, COS):
        return "wave", "wave"
    if call.op is EXP or (call.op is POW and not any(term.factors for term in call.args[0].terms)):
        return "exp", "exp"
    return call.op.name, "wave" if call.op is TAN else "log" if call.op is LOG else "other"


def _number_nats(number: Number) -> float:
    if number.free or abs(number.value) == 1:
        return 0.0
    form = exact_form(number.value)
    return _PURE_NUMBER_NATS * (1 + abs(form.pi_power)) + 1.5 * form.nats


def _special_cases(law: Expr) -> Iterator[Expr]:
    """With an offset or a phase of zero."""
    for node, _, rebuild in sites(law):
        if node.op is ADD and node.args[1].op is PARAMETER:
            yield rebuild(node.args[0])


class Prior:
    def __init__(self, laws: Iterator[tuple[Expr, int, int]]) -> None:
        """Each law comes with its number of variables, and the times that it counts."""
        self._counts: dict[Hashable, Counter[Hashable]] = defaultdict(Counter)
        self._forms: dict[bool, dict[str, float]] = {False: defaultdict(float), True: defaultdict(float)}
        self._factors: dict[str, Counter[str]] = defaultdict(Counter)
        for expr, n_variables, times in laws:
            reading = _Reading(expr, n_variables)
            self._forms[n_variables > 1][reading.form] += times
            for case in _special_cases(expr):
                self._forms[n_variables > 1][_Reading(case, n_variables).form] += _SPECIAL_SHARE * times
            # The grammar speaks for new forms, so each known one teaches it once.
            for factor in reading.factors:
                self._factors[factor.kind][factor.form] += 1
            for kind, context, outcome in reading.choices:
                for depth in range(len(context) + 1):
                    self._counts[kind, context[:depth]][outcome] += 1
        self._totals = {several: sum(forms.values()) for several, forms in self._forms.items()}
        self._choice_nats = cache(self._price)

    def _price(self, choice: _Choice) -> float:
        chance = 1 / _OUTCOMES[choice.kind]
        for depth in range(len(choice.context) + 1):
            counts = self._counts.get((choice.kind, choice.context[:depth]), Counter())
            chance = (counts[choice.outcome] + _TRUST * chance) / (counts.total() + _TRUST)
        return -math.log(chance)

    def nats(self, expr: Expr, n_variables: int) -> float:
        reading = _Reading(expr, n_variables)
        if not columns_used(expr):
            pure = _PURE_NUMBER_NATS * (not parameters(expr))  # zero and one come free only beside a variable
            return max(reading.nats, pure) - math.log(_CONSTANT_SHARE)
        prices = list(map(self._choice_nats, reading.choices))
        grammar = sum(prices) + reading.exponents - reading.orders
        for kind, form, choices in reading.factors:
            if known := self._factors.get(kind):
                grammar += _mixed(own := sum(prices[choices]), known[form] / known.total(), _KNOWN_FACTOR_SHARE) - own
        # A law of one variable is also a law among several.
        shares = [forms.get(reading.form, 0) / self._totals[several] for several, forms in self._forms.items()]
        share = sum(shares) / 2 if n_variables > 1 else shares[0]
        return reading.nats + _mixed(grammar, share, _KNOWN_SHARE) - math.log(1 - _CONSTANT_SHARE)


def _mixed(by_grammar: float, share: float, all_known: float) -> float:
    """The price of a form that has this `share` among the known ones, which together have `all_known`."""
    new, known = by_grammar - math.log(1 - all_known), -math.log(all_known * share) if share else math.inf
    return min(new, known) - math.log1p(math.exp(-abs(new - known)))


@cache
def known_curves() -> list[Expr]:
    """The laws of one variable."""
    return [parse(text, VARIABLES) for text in KNOWN_LAWS if "y" not in text]


@cache
def known_prior() -> Prior:
    def laws() -> Iterator[tuple[Expr, int, int]]:
        for text, names in KNOWN_LAWS.items():
            expr = map_parameters(parse(text, VARIABLES), lambda i, _: parameter(1.1 + i / 7))
            yield expr, 1 if "y" not in text else len(VARIABLES), 1 + names.count(",")

    return Prior(laws())
