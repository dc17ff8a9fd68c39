"""What tells one search from another, so that a checkpoint resumes only its own."""

import hashlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import usual_promotion
from .._core.devices import float64_on_cpu
from .._core.expression import Expr, call, evaluate, nodes, parameter, parameters, variable
from .._core.normal_form import skeleton
from .._core.operators import SPECIAL
from .._core.primitives import NAMED, Primitive, function_of_one, resolve_primitive
from .._core.printer import to_text
from .._core.trees import Tree
from .._fitting.first_order import FIRST_ORDER_ITERATIONS, Optimizer
from .._fitting.user_loss import LossFunction
from .._scoring.criteria import Score
from .problem import Problem

_PROBES = 96


class Request(NamedTuple):
    """The options that a `Problem` holds only in another form."""

    loss: str | LossFunction
    complexity: str | Callable[[Tree], float]
    outer: str | Primitive | None = None


def _digest(problem: Problem, primitives: list[Any], functions: list[Any], outer: str | None) -> str:
    data, digest = problem.table, hashlib.sha256()
    extras = [array for array in (data.sigma, data.trials, data.sigma_x) if array is not None]
    for array in (data.columns, data.y, *extras):
        digest.update(np.ascontiguousarray(array).data)
    settings = [data.names, primitives, functions, outer, problem.constraints, problem.max_size, problem.seed]
    known = [*sorted(problem.constraints.vocabulary.banned), *problem.guesses, *_knowledge(problem)]
    digest.update(repr(settings + known).encode())
    return digest.hexdigest()


def _knowledge(problem: Problem) -> Iterator[object]:
    constraints = problem.constraints
    if problem.template.names_columns:
        yield to_text(problem.template.frame, names=True)
    if constraints.units:
        yield np.vstack([constraints.units.columns, constraints.units.y]).round(9).tolist()
    yield from filter(None, [constraints.curve, problem.table.scatter])


def fingerprint(problem: Problem, request: Request) -> str:
    """Of all that steers a search, but for what users' functions do. Its time limit and budget only say where it
    stops, so they may change."""
    primitives = [(p.name, p.arity, p.n_params, p.cost) for p in problem.primitives]
    options = [
        request.loss,
        str(isinstance(problem.guide, Score)),
        request.complexity,
        *problem.optimizers,
        str(problem.data.relative),
    ]
    names = [option if isinstance(option, str) else None for option in options]
    return _digest(problem, primitives, names, "outer" if request.outer else None)


def behaviour(problem: Problem, request: Request) -> np.ndarray:
    """The values of users' functions at fixed points. Unlike their code or traces, these outlast an upgrade."""

    def probes() -> Iterator[np.ndarray]:
        templates = [p.template for p in problem.primitives if p is not NAMED.get(p.name)]
        for template in [*templates, *([function_of_one(request.outer)] if request.outer else [])]:
            order = np.argsort([leaf.name for leaf in parameters(template)]).argsort()
            points = _points(2 + len(order))
            yield evaluate(template, points[:2], points[2:][order])
        objective = problem.noise.objective(problem.data.rows(slice(_PROBES)))
        if not objective.is_least_squares:
            y = objective.data.y
            for prediction in (_points(1)[0, : len(y)], y + _points(1)[0, : len(y)] * np.ptp(y) / 10):
                yield objective.loss.rows(y, prediction, objective.weights)
        yield from (_trajectory(optimizer) for optimizer in problem.optimizers if not isinstance(optimizer, str))

    with np.errstate(all="ignore"):
        return np.concatenate([np.zeros(0), *probes()])


def behaves_alike(now: np.ndarray, saved: np.ndarray) -> bool:
    return now.shape == saved.shape and np.allclose(now, saved, rtol=1e-7, atol=1e-12, equal_nan=True)


def _points(count: int) -> np.ndarray:
    """Mostly near one and positive, where most functions are defined."""
    steps = np.arange(1, count * _PROBES + 1).reshape(count, _PROBES)
    return np.where(steps * 0.7549 % 1 < 0.25, -1, 1) * 10 ** (3 * (2 * (steps * 0.618034 % 1) - 1) ** 3)


@usual_promotion
def _trajectory(optimizer: Optimizer) -> np.ndarray:
    def step(state: tuple[jax.Array, Any], count: jax.Array) -> tuple[tuple[jax.Array, Any], jax.Array]:
        updates, inner = optimizer.update(jnp.array([1e-2, 1e2]) * (1 + jnp.sin(count)), state[1], state[0])
        return (state[0] + updates, inner), state[0]

    with float64_on_cpu():
        start = jnp.array([1.0, -2.0])
        path = jax.lax.scan(step, (start, optimizer.init(start)), jnp.arange(2.0 * FIRST_ORDER_ITERATIONS))[1]
    return np.asarray(path)[1::400].ravel()


# Format 1 told a function by its name, the names in its code, and its numbers.
_LOSSES_OF_FORMAT_1 = {
    "squared": ((), [2]),
    "absolute": (("jnp", "abs"), [2]),
    "huber": (("jnp", "abs", "where"), [1.345, 2]),
    "soft_l1": (("jnp", "sqrt"), [2, 1, 1.287**2]),
    "cauchy": (("jnp", "log1p"), [2.385**2, 2.385, 2]),
    "poisson": (("jnp", "where", "log", "nan"), [0, 1, 2]),
}


def fingerprint_of_format_1(problem: Problem, request: Request) -> str:
    def name(value: Any) -> Any:
        code = getattr(value, "__code__", None)
        numbers = code and [constant for constant in code.co_consts if isinstance(constant, int | float)]
        label = getattr(value, "__qualname__", type(value).__name__)
        return value if isinstance(value, str) else (label, code and code.co_names, numbers)

    def written(primitive: Primitive) -> Expr:
        """Its formulas had no special functions."""
        if not any(node.op in SPECIAL.values() for node in nodes(primitive.template)):
            return primitive.template
        leaves = [variable(i, "ab"[i]) for i in range(primitive.arity)]
        return call(primitive.opaque, *leaves, *(parameter(name=f"w{i}") for i in range(primitive.n_params)))

    loss = "squared" if request.loss == "auto" else request.loss  # each was its release's default
    known = (loss, *_LOSSES_OF_FORMAT_1.get(loss, ())) if isinstance(loss, str) else name(loss)
    primitives = [(primitive.name, skeleton(written(primitive)), primitive.cost) for primitive in problem.primitives]
    outer = None
    if request.outer:
        own = isinstance(request.outer, Primitive)
        outer = skeleton(written(resolve_primitive(request.outer)) if own else function_of_one(request.outer))
    return _digest(problem, primitives, [known, *map(name, [request.complexity, *problem.optimizers])], outer)
