"""Runs one register program over the data, a block of rows at a time: forward for values, backward for derivatives."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from .._core.arrays import Array, PyTree
from .._core.custom import CustomOperator
from .._core.operators import POW, Operator
from .losses import SQUARED, Loss
from .normal_equations import add_products, entry
from .shortening import ABS_POW
from .slots import Slots, blank, get, loop, put, release, update


class Banks(NamedTuple):
    """How many registers of each kind there are, in their order."""

    params: int
    constants: int
    variables: int
    results: int


class Program(NamedTuple):
    """On a GPU all programs are padded alike, and a count that is a Python integer unrolls its loops."""

    code: Array  # (results, 1 + operands)
    constants: Array
    roles: Array  # (params,)
    length: Array
    n_params: Array
    n_constants: Array
    n_linear: Array


class Rows(NamedTuple):
    table: jax.Array  # for each block in turn: its variables, y (weighted, under the squared loss), its weights
    n_variables: Array
    n_blocks: Array


class Scratch(NamedTuple):
    registers: Slots
    slopes: tuple[Slots, ...]  # of each result, to each operand
    adjoints: Slots


def _power(base: jax.Array, exponent: jax.Array) -> jax.Array:
    """NumPy's power through exp and log, which XLA vectorises."""
    half = lax.stop_gradient(exponent) / 2
    odd = half - jnp.floor(half)
    sign = jnp.where((base >= 0) | (odd == 0), 1, jnp.where(odd == 0.5, -1, jnp.nan))
    return sign * jnp.exp(exponent * jnp.log(jnp.abs(jnp.where((base == 0) & (exponent == 0), 1, base))))


def _value(op: Operator, *operands: jax.Array) -> jax.Array:
    if op is ABS_POW:
        return _power(jnp.abs(operands[0]), operands[1])
    return (_power if op is POW else op.on_device)(*operands[: op.arity]).astype(operands[0].dtype)


def _value_and_slopes(op: Operator, *operands: jax.Array) -> tuple[jax.Array, ...]:
    if isinstance(op, CustomOperator):
        slopes = [slope.astype(operands[0].dtype) for slope in op.slopes_on_device(*operands[: op.arity])]
        return _value(op, *operands), *slopes, *map(jnp.zeros_like, operands[op.arity :])
    value, pullback = jax.vjp(partial(_value, op), *operands)
    return value, *pullback(jnp.ones_like(value))


def new_scratch(banks: Banks, width: int, rows: Rows, unrolled: bool) -> Scratch:
    def slots(size: int) -> Slots:
        return blank(size, rows.table[0], unrolled)

    return Scratch(slots(sum(banks)), tuple(slots(banks.results) for _ in range(width)), slots(sum(banks)))


class Interpreter(NamedTuple):
    operators: tuple[Operator, ...]
    banks: Banks
    loss: Loss
    program: Program
    rows: Rows

    def gram(self, params: jax.Array, scratch: Scratch) -> tuple[jax.Array, jax.Array, Scratch]:
        """The loss, and the packed Gram matrix of the weighted Jacobian and residual."""
        k, unrolled = self.program.n_params, isinstance(scratch.registers, tuple)
        loaded = scratch._replace(registers=self._load_numbers(scratch.registers, params))

        def add_block(block: Array, state: PyTree) -> PyTree:
            total, gram, work = state
            loss, work = self._block(block, loaded if unrolled else work)
            return total + loss, add_products(gram, work.adjoints, k), scratch if unrolled else work

        gram = jnp.zeros(entry(self.banks.params + 1, 0), params.dtype)
        state = jnp.zeros((), params.dtype), gram, scratch if unrolled else loaded
        total, gram, scratch = loop(0, self.rows.n_blocks, add_block, state)
        return get(gram, entry(k, k)) if self.loss == SQUARED else total, gram, scratch

    def complete(self, start: jax.Array, scratch: Scratch, draw: Callable[..., jax.Array]) -> tuple[jax.Array, Scratch]:
        """Replace each NaN in `start` by `draw(position, the values that the parameter is combined with)`."""
        program, first_result = self.program, sum(self.banks[:3])
        branches = [partial(_value, op) for op in self.operators]

        def instruction(i: Array, state: tuple[Slots, jax.Array]) -> tuple[Slots, jax.Array]:
            registers, start = state
            opcode, *operands = get(program.code, i)
            for j, operand in enumerate(operands):
                position = jnp.minimum(operand, self.banks.params - 1)
                missing = (operand == position) & jnp.isnan(get(start, position))
                partner = get(registers, operands[1 if j == 0 else 0])
                drawn = lax.cond(missing, draw, lambda _, partner: partner[0], position, partner)
                filled = partial(jnp.where, missing, drawn)
                start, registers = update(start, position, filled), update(registers, operand, filled)
            value = lax.switch(opcode, branches, *(get(registers, operand) for operand in operands))
            return put(registers, first_result + i, value), start

        registers = self._load_variables(self._load_numbers(scratch.registers, start), 0)
        registers, start = loop(0, program.length, instruction, (registers, start))
        return start, scratch._replace(registers=registers)

    def _load_numbers(self, registers: Slots, params: jax.Array) -> Slots:
        def load(registers: Slots, first: int, count: Array, values: jax.Array) -> Slots:
            shape = self.rows.table.shape[1:]
            return loop(0, count, lambda j, slots: put(slots, first + j, jnp.full(shape, get(values, j))), registers)

        registers = load(registers, 0, self.program.n_params, params)
        return load(registers, self.banks.params, self.program.n_constants, self.program.constants)

    def _column(self, block: Array, position: Array) -> jax.Array:
        return get(self.rows.table, block * (self.rows.n_variables + 2) + position)

    def _load_variables(self, registers: Slots, block: Array) -> Slots:
        first = sum(self.banks[:2])
        return loop(0, self.rows.n_variables, lambda j, slots: put(slots, first + j, self._column(block, j)), registers)

    def _block(self, block: Array, scratch: Scratch) -> tuple[Array, Scratch]:
        """Leaves the Jacobian's columns, and then the residual, in the first adjoints."""
        program, first_result, k = self.program, sum(self.banks[:3]), self.program.n_params
        branches = [partial(_value_and_slopes, op) for op in self.operators]
        zeros = jnp.zeros_like(self.rows.table[0])

        def forward(i: Array, work: Scratch) -> Scratch:
            opcode, *operands = get(program.code, i)
            value, *slopes = lax.switch(opcode, branches, *(get(work.registers, operand) for operand in operands))
            stored = tuple(put(slots, i, slope) for slots, slope in zip(work.slopes, slopes, strict=True))
            return Scratch(
                put(work.registers, first_result + i, value), stored, put(work.adjoints, first_result + i, zeros)
            )

        work = scratch._replace(registers=self._load_variables(scratch.registers, block))
        work = loop(0, program.length, forward, work)
        output = first_result + program.length - 1
        y, weight = (self._column(block, self.rows.n_variables + j) for j in range(2))
        prediction = get(work.registers, output)
        loss: Array = 0.0
        if self.loss == SQUARED:
            residual = prediction * weight - y
        else:
            # Padding repeats real rows with no weight, and must not reach the loss as zeros.
            losses, weight, residual = (
                jnp.where(weight > 0, part, 0) for part in self.loss.reweighted(y, prediction, weight)
            )
            loss = jnp.sum(losses)

        def backward(t: Array, adjoints: Slots) -> Slots:
            i = program.length - 1 - t
            _, *operands = get(program.code, i)
            adjoint = _materialised(get(adjoints, first_result + i), adjoints)
            adjoints = release(adjoints, first_result + i)
            for operand, slopes in zip(operands, work.slopes, strict=True):
                adjoints = update(adjoints, operand, partial(jnp.add, adjoint * get(slopes, i)))
            return adjoints

        def clean(j: Array, adjoints: Slots) -> Slots:
            # A finite value can have an undefined slope, as sqrt(w*x) has at x = 0.
            column = get(adjoints, j)
            return put(adjoints, j, jnp.where(jnp.isfinite(column), column, 0))

        adjoints = loop(0, k, lambda j, slots: put(slots, j, zeros), put(work.adjoints, output, weight))
        adjoints = loop(0, k, clean, loop(0, program.length, backward, adjoints))
        return loss, work._replace(adjoints=put(adjoints, k, residual))


def _materialised(value: jax.Array, source: Slots) -> jax.Array:
    """A copy of one slot. Fused into a write to the same array, its read would make XLA copy the whole array."""
    if isinstance(source, tuple):
        return value
    return lax.cond(value[0] == value[0], lambda v: v, lambda v: v + 0 * v[0], value)
