"""Which functions a formula uses, and which it may. Sums, products and whole powers are always allowed."""

from collections.abc import Iterable
from dataclasses import dataclass

from .expression import Expr, columns_used, nodes
from .operators import ADD, CALLABLE, CONSTANT, DIV, IDENTITY, MUL, NEG, PARAMETER, POW, SQUARE, SUB

_EXPONENTIAL = "a variable in an exponent"
_FREE = {ADD, SUB, MUL, NEG, IDENTITY, SQUARE}
# What a ban takes with it: a cosine is a sine with another phase, and 2**x is an exponential.
_FAMILIES = {name: {op.name} for name, op in CALLABLE.items() if op not in _FREE}
_FAMILIES |= dict.fromkeys(("sin", "cos"), {"sin", "cos"})
_FAMILIES |= {"exp": {"exp", "expm1", _EXPONENTIAL}, "log": {"log", "log10", "log2", "log1p"}}
_FAMILIES |= dict.fromkeys(("pow", "**", "^"), {"pow", _EXPONENTIAL}) | dict.fromkeys(("div", "/"), {"div"})


def functions_in(expr: Expr) -> set[str]:
    found = set()
    for node in nodes(expr):
        if node.op is DIV:
            found |= {"div"} if columns_used(node.args[1]) else set()
        elif node.op is POW and node.args[1].op is CONSTANT:
            exponent = node.args[1].value
            found |= {"div"} if exponent < 0 else set()
            found |= set() if exponent.is_integer() else {"sqrt" if (2 * exponent).is_integer() else "pow"}
        elif node.op is POW:
            found.add(_EXPONENTIAL if columns_used(node.args[1]) else "pow")
            if node.args[1].op is PARAMETER:  # which may have been fitted to what a ban means
                exponent = node.args[1].value
                found |= {
                    name for name, used in (("div", exponent < 0), ("sqrt", abs(exponent % 1 - 0.5) < 1e-4)) if used
                }
        elif node.args and node.op not in _FREE:
            found.add(node.op.name)
    return found


@dataclass(frozen=True)
class Vocabulary:
    banned: frozenset[str] = frozenset()
    only: frozenset[str] | None = None

    @classmethod
    def of(cls, banned: Iterable[str], definitions: Iterable[Expr] | None = None) -> Vocabulary:
        """With `definitions`, only the functions in those are allowed."""
        if unknown := [name for name in banned if name not in _FAMILIES]:
            raise ValueError(f"forbid names {unknown[0]!r}, but the functions are {', '.join(sorted(_FAMILIES))}")
        only = None if definitions is None else set().union(*map(functions_in, definitions))
        if only and only & {"pow", _EXPONENTIAL}:
            only |= {"pow", "sqrt", "div"}  # which a fitted exponent may be rounded to
        families = [_FAMILIES[name] for name in banned]
        return cls(frozenset().union(*families), None if only is None else frozenset(only))

    @property
    def is_limited(self) -> bool:
        return bool(self.banned) or self.only is not None

    def excess(self, expr: Expr) -> set[str]:
        used = functions_in(expr) if self.is_limited else set()
        return used & self.banned | (set() if self.only is None else used - self.only)

    def may_allow(self, expr: Expr) -> bool:
        """Before fitting, while an `abs` may only be protection that the fit will not need."""
        return self.excess(expr) <= {"abs"}

    def may_use(self, definition: Expr) -> bool:
        """A primitive's argument may be a number, so `a**b` need not be an exponential."""
        return self.excess(definition) <= ({"abs"} if "pow" in self.banned else {"abs", _EXPONENTIAL})
