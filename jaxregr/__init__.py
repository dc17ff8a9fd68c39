"""Find the formula behind data: regression and symbolic regression on JAX."""

from typing import TYPE_CHECKING, Any

from ._core.primitives import Primitive
from ._core.trees import Tree
from ._dynamics.find import find_dynamics
from ._dynamics.system import System
from ._fitting.linear import solve_linear
from ._fitting.pure_nonlinear import solve_nonlinear
from ._fitting.solution import Solution, Status
from ._generation.superpositions import superpositions
from ._loading import load
from ._models.model import Model
from ._models.reports import compare
from ._regression.basis import find_basis
from ._regression.linear import fit_basis, fit_linear, fit_polynomial
from ._regression.many import fit_many
from ._regression.named import fit
from ._search.planning import dry_run
from ._search.result import SearchResult
from ._search.search import search

if TYPE_CHECKING:
    from ._estimator import SymbolicRegressor as SymbolicRegressor

__version__ = "0.7.0"
__all__ = [
    "Model",
    "Primitive",
    "SearchResult",
    "Solution",
    "Status",
    "System",
    "Tree",
    "compare",
    "dry_run",
    "find_basis",
    "find_dynamics",
    "fit",
    "fit_basis",
    "fit_linear",
    "fit_many",
    "fit_polynomial",
    "load",
    "search",
    "solve_linear",
    "solve_nonlinear",
    "superpositions",
]


def __getattr__(name: str) -> Any:
    if name == "SymbolicRegressor":  # it needs scikit-learn, which is optional
        from ._estimator import SymbolicRegressor

        return SymbolicRegressor
    raise AttributeError(f"module 'jaxregr' has no attribute {name!r}")
