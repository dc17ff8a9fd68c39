"""Starting values drawn from the data, by what each parameter does in its formula.

The host reads each parameter's role from the program. The kernel then draws it from the values that it is
combined with: a shift from their range, a rate from their spread, a frequency from the spectrum of y.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .._core.arrays import Array
from .._core.operators import ABS, ADD, COS, DIV, FUNCTIONS, IDENTITY, LOG, MUL, NEG, POW, SIN, SQRT, SUB, TAN, Operator
from .._core.programs import BANK, RESULTS, Programs

# What the operators above a value ask of it.
_ANY, _POSITIVE, _NONZERO, _PERIODIC, _BASE = range(5)
# Roles. A negative one means the inverse: minus a position, or one over a rate.
_FREE, _POSITION, _OUTSIDE, _BELOW, _ABOVE, _PHASE, _RATE, _FREQUENCY, _NUMERATOR, _EXPONENT, _GROWTH = range(11)
N_PEAKS = 4


class Hints(NamedTuple):
    cycles: Array  # the strongest periods in y, as cycles over the range of the first variable
    log_scales: Array  # of the first variable and of y, for parameters with no partner to judge by


def _demand(op: Operator, side: int, above: int) -> int:
    if op in (SIN, COS, TAN):
        return _PERIODIC
    if op in (LOG, SQRT, FUNCTIONS["log10"], FUNCTIONS["log2"]):
        return _POSITIVE
    if op is ABS:
        return _NONZERO if above == _POSITIVE else _ANY
    if (op, side) in ((POW, 0), (DIV, 1)):
        return _BASE if op is POW else _NONZERO
    return above if op in (ADD, SUB, NEG) and above == _PERIODIC else _ANY


def _role(op: Operator, side: int, demand: int) -> int:
    if op in (ADD, SUB):
        inside = _ABOVE if (op, side) == (SUB, 0) else _BELOW
        role = {_ANY: _POSITION, _NONZERO: _OUTSIDE, _PERIODIC: _PHASE}.get(demand, inside)
        return -role if op is ADD else role
    if op is MUL or (op, side) == (DIV, 1):
        return (_FREQUENCY if demand == _PERIODIC else _RATE) * (1 if op is MUL else -1)
    return {(DIV, 0): _NUMERATOR, (POW, 0): _GROWTH, (POW, 1): _EXPONENT}.get((op, side), _FREE)


@cache
def _tables(operators: tuple[Operator, ...], width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    def table(rule: Callable[[Operator, int, int], int]) -> np.ndarray:
        return np.array([[[rule(op, side, above) for above in range(5)] for side in range(width)] for op in operators])

    linear_in = {ADD: (0, 1), SUB: (0, 1), MUL: (0, 1), DIV: (0,), NEG: (0,), IDENTITY: (0,)}
    passes = np.array([[side in linear_in.get(op, ()) for side in range(width)] for op in operators])
    return table(_demand).astype(np.int8), table(_role).astype(np.int8), passes


def analyse(programs: Programs) -> tuple[np.ndarray, np.ndarray]:
    """For each (program, parameter): its role, and whether it is in a set in which the program is jointly linear."""
    n, size, width = programs.size, programs.values.shape[1], programs.code.shape[2] - 1
    length, spare = int(programs.length.max()), size + programs.code.shape[1]
    demands, roles, passes = _tables(programs.operators, width)
    code = np.ascontiguousarray(programs.code.T)
    opcodes, operands = code[0].astype(np.intp), code[1:]
    live = np.arange(len(opcodes))[:, None] < programs.length
    # Flat positions in arrays of (parameters, then results, then one for all else) by programs.
    slots = np.where(operands < BANK, operands, np.where(operands >= RESULTS, operands - RESULTS + size, spare))
    slots = np.where(live, slots, spare).astype(np.intp) * n + np.arange(n)
    product = np.array([op is MUL for op in programs.operators])[opcodes]
    through = passes.T.take(opcodes, axis=1)

    # A product is linear in one factor only: the one that holds more linear parameters.
    held = np.zeros((spare + 1, n), np.int16)
    held[:size] = 1
    for i in range(length):
        counts = held.ravel()[slots[:, i]]
        left = 2 * counts[0] + (operands[0, i] < BANK) >= 2 * counts[1] + (operands[1, i] < BANK)
        through[0, i] &= left | ~product[i]
        through[1, i] &= ~left | ~product[i]
        held[size + i] = (counts * through[:, i]).sum(axis=0)

    demand, role = np.zeros((2, spare + 1, n), np.int8)
    nonlinear = np.zeros((spare + 1, n), bool)
    for i in reversed(range(length)):
        for side in reversed(range(width)):
            slot, key = slots[side, i], (opcodes[i] * width + side) * demands.shape[2] + demand[size + i]
            demand.ravel()[slot], role.ravel()[slot] = demands.take(key), roles.take(key)
            nonlinear.ravel()[slot] |= nonlinear[size + i] | ~through[side, i]
    return role[:size].T, ~nonlinear[:size].T & (np.arange(size) < programs.n_params[:, None])


def strongest_cycles(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The highest peaks of y's periodogram, as cycles over the range of x."""
    if len(x) < 4 or not 0 < np.ptp(x) < np.inf:
        return np.ones(N_PEAKS)
    x, y = (x[:1024] - x.min()) / np.ptp(x), y[:1024] / (np.abs(y).max() or 1)
    y = y - np.polyval(np.polyfit(x, y, 1), x) if np.ptp(x) > 0 else y
    cycles = np.arange(0.25, min(len(np.unique(x)) / 2, 80) + 0.5, 0.125)
    phases = (2 * np.pi * np.outer(cycles, x)).astype(np.float32)
    power = np.pad((np.cos(phases) @ y) ** 2 + (np.sin(phases) @ y) ** 2, 1)
    peaks = np.where((power[1:-1] >= power[:-2]) & (power[1:-1] >= power[2:]), power[1:-1], 0)
    return np.resize(cycles[np.argsort(-peaks)[: max(1, min(N_PEAKS, np.count_nonzero(peaks)))]], N_PEAKS)


def hints_for(x: np.ndarray, y: np.ndarray, amplitude: float) -> Hints:
    return Hints(strongest_cycles(x, y), np.log([np.abs(x).max() or 1, amplitude or 1]))


def _uniforms(seed: jax.Array, position: jax.Array, dtype: jnp.dtype) -> list[jax.Array]:
    """Four numbers in [0, 1) from an integer hash, so that a start does not depend on its place in a batch."""
    state, found = seed ^ (position.astype(jnp.uint32) * np.uint32(0x9E3779B9)), []
    for _ in range(4):
        state = (state ^ (state >> 16)) * np.uint32(0x7FEB352D) + np.uint32(0x632BE5AB)
        state = (state ^ (state >> 15)) * np.uint32(0x846CA68B)
        found.append((state >> 8).astype(dtype) / 2**24)
    return found


def draw(role: jax.Array, seed: jax.Array, hints: Hints, position: jax.Array, partner: jax.Array) -> jax.Array:
    u, coin, choice, wild = _uniforms(seed, position, partner.dtype)
    low, high, kind = partner.min(), partner.max(), jnp.abs(role)
    span, size = high - low, jnp.maximum(jnp.abs(low), jnp.abs(high))
    sign = jnp.where(coin < 0.5, -1, 1).astype(u.dtype)
    spread = jnp.where(span > 0, span, size)

    def decades(first: float, last: float) -> jax.Array:
        return jnp.exp(np.log(10).item() * (first + u * (last - first)))

    margin = span * decades(-2.3, 1)
    above = (kind == _ABOVE) | ((kind != _BELOW) & (coin < 0.4))
    within = choice < jnp.where(kind == _POSITION, 0.7, jnp.where(kind == _OUTSIDE, 0.1, 0))
    location = jnp.where(within, low + u * span, jnp.where(above, high + margin, low - margin))
    peak = jnp.sum(jnp.where(jnp.arange(N_PEAKS) == (coin**2 * N_PEAKS).astype(int), hints.cycles, 0))
    cycles = jnp.where(choice < 0.5, peak + 0.4 * (u - 0.5), decades(-0.7, 1.2))
    rate = jnp.where(kind == _FREQUENCY, 2 * np.pi * cycles, sign * decades(-0.5, 1.4)) / spread
    value = jnp.where(kind <= _ABOVE, jnp.where(role < 0, -location, location), jnp.where(role < 0, 1 / rate, rate))
    value = jnp.where(kind == _PHASE, 2 * np.pi * u, value)
    value = jnp.where(kind == _NUMERATOR, sign * decades(-1, 1) * (low + choice * span), value)
    value = jnp.where(kind == _EXPONENT, sign * decades(-0.7, 0.6), value)
    value = jnp.where(kind == _GROWTH, jnp.exp(rate), value)

    log_scale = jnp.where(choice < 0.3, 0, jnp.where(choice < 0.6, hints.log_scales[0], hints.log_scales[1]))
    free = jnp.where(coin < 0.3, -1, 1) * decades(-1.3, 0.7) * jnp.exp(log_scale)
    # A factor or shift may be an amplitude, which its partner says nothing about.
    amplitude = ((kind == _POSITION) | (kind == _RATE) | (kind == _NUMERATOR)) & (wild < 0.15)
    uninformed = (kind == _FREE) | ~jnp.isfinite(value) | (value == 0) | ((kind <= _ABOVE) & ~(span > 0))
    return jnp.where(amplitude | uninformed, free, value)
