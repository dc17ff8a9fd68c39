"""Expressions in array form: a batch of register programs, which the kernel runs as data.

An instruction is (opcode, operand, ...), and an operand is a bank's offset plus a position in that bank.
The last instruction of a program gives its value.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .expression import Expr
from .operators import (
    ABS,
    ADD,
    CONSTANT,
    DIV,
    IDENTITY,
    MUL,
    NEG,
    PARAMETER,
    POW,
    SQRT,
    SQUARE,
    SUB,
    VARIABLE,
    Operator,
)

BANK = 4096
CONSTANTS, VARIABLES, RESULTS = BANK, 2 * BANK, 3 * BANK  # parameters start at 0
_ALGEBRAIC = {IDENTITY, ADD, SUB, MUL, DIV, NEG, SQUARE, SQRT, ABS}


class Programs(NamedTuple):
    operators: tuple[Operator, ...]  # by opcode; the first is the identity
    code: np.ndarray  # (programs, instructions, 1 + operands)
    length: np.ndarray  # (programs,)
    constants: np.ndarray  # (programs, constants)
    n_params: np.ndarray  # (programs,)
    values: np.ndarray  # (programs, parameters): NaN where a start must be drawn, 0 past n_params

    @property
    def size(self) -> int:
        return len(self.length)

    @property
    def nodes(self) -> np.ndarray:
        """About how many nodes each formula has."""
        added = np.array([0 if op is IDENTITY else 2 if op is SQUARE else op.arity for op in self.operators])
        return 1 + added[self.code[..., 0]].sum(axis=1)

    @property
    def plain(self) -> np.ndarray:
        """Whether each formula has no transcendental function inside another. A constant power is not one."""
        algebraic = np.array([op in _ALGEBRAIC for op in self.operators])[self.code[..., 0]]
        powers = np.array([op is POW for op in self.operators])[self.code[..., 0]]
        transcendental = ~algebraic & ~(powers & (self.code[..., 2] // BANK == CONSTANTS // BANK))
        depth, rows = np.zeros((self.size, self.code.shape[1] + 1), np.int8), np.arange(self.size)[:, None]
        sources = np.maximum(self.code[..., 1:] - RESULTS, -1)
        for i in range(self.length.max(initial=0)):
            depth[:, i] = depth[rows, sources[:, i]].max(axis=1) + transcendental[:, i]
        return depth.max(axis=1) <= 1

    @property
    def n_constants(self) -> np.ndarray:
        operands = self.code[..., 1:].reshape(self.size, -1)
        return np.where(operands // BANK == CONSTANTS // BANK, operands - CONSTANTS + 1, 0).max(axis=1)

    def trimmed(self) -> Programs:
        """Without the padding that only programs which were left out had needed."""
        return self._replace(
            code=self.code[:, : self.length.max()],
            constants=self.constants[:, : self.n_constants.max(initial=1)],
            values=self.values[:, : self.n_params.max(initial=1)],
        )

    def take(self, chosen: np.ndarray | slice) -> Programs:
        return Programs(self.operators, *(array[chosen] for array in self[1:]))


def encode(expressions: Iterable[Expr], layout: list[dict[str, int]] | None = None) -> Programs:
    """Parameters keep the order of `parameters(expr)`. `layout` receives each formula's positions by name."""
    opcodes = {IDENTITY: 0}
    # Flat lists of numbers, which give the garbage collector nothing to walk.
    code: list[int] = []
    widths: list[int] = []
    constants: list[float] = []
    values: list[float] = []
    named: dict[str, int] = {}
    columns: set[int] = set()

    def emit(node: Expr) -> int:
        op, args, value, name = node
        if op is VARIABLE:
            columns.add(int(value))
            return VARIABLES + int(value)
        if op is PARAMETER:
            if name in named:
                return named[name]
            values.append(value)
            if name:
                named[name] = len(values) - 1 - first_value
            return len(values) - 1 - first_value
        if op is CONSTANT:
            constants.append(value)
            return CONSTANTS + len(constants) - 1 - first_constant
        if op is POW and args[1].op is CONSTANT and args[1].value == 2:
            op, args = SQUARE, args[:1]
        code.extend([opcodes.setdefault(op, len(opcodes)), *map(emit, args)])
        widths.append(1 + len(args))
        return RESULTS + len(widths) - 1 - first_instruction

    ends = [(0, 0, 0)]
    for expr in expressions:
        first_instruction, first_constant, first_value = ends[-1]
        named = {}
        if layout is not None:
            layout.append(named)
        emit(expr if expr.args else Expr(IDENTITY, (expr,)))
        ends.append((len(widths), len(constants), len(values)))
    length, n_constants, n_params = np.diff(ends, axis=0).T
    if np.max([length, n_constants, n_params]) >= BANK or max(columns, default=0) >= BANK:
        raise ValueError(f"a formula fitted in a batch must have under {BANK:,} operators, numbers and columns")
    instructions = np.full((len(widths), max(3, *widths)), CONSTANTS, np.int16)
    instructions[np.arange(instructions.shape[1]) < np.array(widths)[:, None]] = code
    padded = padded_rows(np.array(constants), n_constants), n_params, padded_rows(np.array(values), n_params)
    return Programs(tuple(opcodes), padded_rows(instructions, length), length, *padded)


def padded_rows(flat: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    present = np.arange(lengths.max(initial=1)) < lengths[:, None]
    rows = np.zeros(present.shape + flat.shape[1:], flat.dtype)
    rows[present] = flat
    return rows


def renumber(code: np.ndarray, bank: int, places: np.ndarray) -> None:
    """Move each program's operands in one bank to its row of `places`, in place."""
    in_bank = code // BANK == bank // BANK
    in_bank[..., 0] = False
    at = np.flatnonzero(in_bank)
    code.put(at, bank + places.take(at // code[0].size * places.shape[1] + code.take(at) - bank))


def relocate(operands: np.ndarray, bank_sizes: Sequence[int]) -> np.ndarray:
    """Operands as positions in one array that holds the four banks end to end."""
    offsets = np.cumsum([0, *bank_sizes[:3]], dtype=np.int16)
    return offsets[operands // BANK] + (operands & (BANK - 1))


def run_on_host(programs: Programs, columns: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(programs, lanes) by NumPy, from `columns` (variables, lanes) and `values` (parameters, lanes) that all share."""
    banks = [len(values), programs.constants.shape[1], len(columns), programs.code.shape[1]]
    first = np.cumsum(banks)
    registers = np.empty((first[3], programs.size, columns.shape[1]))
    registers[: first[0]] = values[:, None]
    registers[first[0] : first[1]] = programs.constants.T[..., None]
    registers[first[1] : first[2]] = columns[:, None]
    operands = relocate(programs.code[..., 1:], banks)
    with np.errstate(all="ignore"):
        for i in range(programs.length.max(initial=0)):
            opcodes = np.where(i < programs.length, programs.code[:, i, 0], -1)
            for opcode, op in enumerate(programs.operators):
                if len(rows := np.flatnonzero(opcodes == opcode)):
                    arguments = [registers[operands[rows, i, j], rows] for j in range(op.arity)]
                    registers[first[2] + i, rows] = op.on_host(*arguments)
    return registers[first[2] + programs.length - 1, np.arange(programs.size)]
