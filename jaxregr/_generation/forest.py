"""Trees as rows of symbols, depth first, and their translation to programs and to `Tree`s."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._core.expression import Expr, map_parameters, nodes, parameter, parameters, substitute, variable, without_names
from .._core.operators import CONSTANT
from .._core.primitives import Primitive
from .._core.programs import BANK, RESULTS, VARIABLES, Programs, encode
from .._core.trees import Tree

ARGUMENT = variable(0, "f")


class Alphabet:
    """The variables, then the primitives. A symbol is a position in that list."""

    def __init__(self, primitives: Sequence[Primitive], n_variables: int) -> None:
        self.primitives, self.n_variables = tuple(primitives), n_variables
        self.arity = np.array([0] * n_variables + [primitive.arity for primitive in primitives], np.int16)
        self.templates = [primitive.template for primitive in primitives]
        self.n_params = np.array([0] * n_variables + [len(parameters(t)) for t in self.templates], np.int16)

    def tree(self, row: np.ndarray, names: Sequence[str]) -> Tree:
        def assemble(symbols: Iterator[int]) -> Tree:
            if (symbol := next(symbols)) < self.n_variables:
                return Tree(names[symbol])
            primitive = self.primitives[symbol - self.n_variables]
            return Tree(primitive.name, tuple([assemble(symbols) for _ in range(primitive.arity)]), primitive)

        return assemble(iter(row.tolist()))

    def programs(self, rows: np.ndarray, wrapper: Expr = ARGUMENT) -> Programs:
        """Each tree as the argument of `wrapper`, whose other variables are the columns after the trees' own.
        Parameters go by vertex, depth first, and the wrapper's are last."""
        pieces = encode([*self.templates, wrapper])
        # A template that is a bare parameter needs no instruction.
        bare = np.array([not template.args and bool(parameters(template)) for template in self.templates] + [False])
        literals = np.array([sum(node.op is CONSTANT for node in nodes(t)) for t in [*self.templates, wrapper]])
        tables = np.where(bare, 0, pieces.length), pieces.n_params, np.minimum(literals, pieces.constants.shape[1])
        piece = np.vstack(
            [rows.T.astype(np.intp, order="C") - self.n_variables, np.full(len(rows), len(self.templates))]
        )
        # By position, then tree. Variables are negative pieces, and read the zeros at a table's end.
        length, n_params, n_constants = (np.pad(table, (0, self.n_variables)).take(piece) for table in tables)
        first_param, first_constant = np.cumsum(n_params, 0) - n_params, np.cumsum(n_constants, 0) - n_constants
        n, size = rows.shape
        code = np.zeros((n, length.sum(axis=0).max(), pieces.code.shape[2]), np.int16)
        constants = np.zeros((n, n_constants.sum(axis=0).max(initial=1)))
        stack, height, emitted = np.zeros((n, size + 2), np.int16), np.zeros(n, np.intp), np.zeros(n, np.intp)
        for position in [*reversed(range(size)), size]:
            for kind in np.flatnonzero(np.bincount(piece[position] + self.n_variables)) - self.n_variables:
                at = np.flatnonzero(piece[position] == kind)
                arity = 1 if position == size else self.arity[kind + self.n_variables]
                result = VARIABLES + kind + self.n_variables if kind < 0 else first_param[position].take(at)
                if kind >= 0 and not bare[kind]:
                    begin, top = emitted[at], height[at] - 1
                    offsets = first_param[position].take(at), first_constant[position].take(at), None, begin
                    for i, (opcode, *operands) in enumerate(pieces.code[kind, : pieces.length[kind]].tolist()):
                        code[at, begin + i, 0] = opcode
                        for j, operand in enumerate(operands, 1):
                            offset = offsets[operand // BANK] if j <= pieces.operators[opcode].arity else 0
                            if offset is None and position == size and operand > VARIABLES:
                                offset = self.n_variables - 1
                            moved = stack[at, top - operand % BANK] if offset is None else operand + offset
                            code[at, begin + i, j] = moved
                    for j in range(tables[2][kind]):
                        constants[at, first_constant[position].take(at) + j] = pieces.constants[kind, j]
                    emitted[at] = end = begin + pieces.length[kind]
                    result = RESULTS + end - 1
                height[at] += 1 - arity
                stack[at, height[at] - 1] = result
        total = n_params.sum(axis=0)
        values = np.where(np.arange(total.max(initial=1)) < total[:, None], np.nan, 0)
        for i, value in enumerate(pieces.values[-1, : pieces.n_params[-1]]):
            values[np.arange(n), first_param[size] + i] = value
        return Programs(pieces.operators, code, emitted, constants, total, values)

    def expression(
        self,
        row: np.ndarray,
        leaves: Sequence[Expr],
        values: Sequence[float],
        wrapper: Expr,
        others: Sequence[Expr] = (),
    ) -> Expr:
        """One tree of `programs`, written out over `leaves` with its fitted values."""
        remaining, symbols = iter(values), iter(enumerate(row.tolist()))

        def filled(template: Expr, position: int) -> Expr:
            own = [parameter(float(next(remaining)), f"{position}_{i}") for i in range(len(parameters(template)))]
            return map_parameters(template, lambda i, leaf: own[i])

        def write() -> Expr:
            position, symbol = next(symbols)
            if symbol < self.n_variables:
                return leaves[symbol]
            template = filled(self.templates[symbol - self.n_variables], position)
            return substitute(template, [write() for _ in range(self.arity[symbol])])

        inner = write()
        return without_names(substitute(filled(wrapper, -1), [inner, *others]))
