"""Makes programs shorter for a GPU, where a kernel's cost climbs steeply with the longest program that it holds."""

import numpy as np

from .._core.operators import ABS, IDENTITY, POW, Operator
from .._core.programs import CONSTANTS, RESULTS, Programs, padded_rows, renumber

ABS_POW = Operator("abs**", 2)


def shortened(programs: Programs) -> Programs:
    """The same functions of the same parameters, with no copies, |a|**b as one instruction, and each number once."""
    fuses = ABS in programs.operators and POW in programs.operators
    operators = programs.operators + (ABS_POW,) * fuses
    code, rows = programs.code.copy(), np.arange(programs.size)
    opcodes, first = code[..., 0], code[..., 1]
    live = np.arange(code.shape[1]) < programs.length[:, None]
    last = rows, programs.length - 1
    live[last] = (opcodes[last] != operators.index(IDENTITY)) | (first[last] != RESULTS + programs.length - 2)
    live[:, 0] = True
    if fuses:
        owner, power = np.nonzero(live & (opcodes == operators.index(POW)) & (first >= RESULTS))
        base = first[owner, power] - RESULTS
        # A primitive that uses its argument twice makes two readers of one result.
        readers = np.count_nonzero(code.reshape(len(code), -1)[owner] == first[owner, power, None], axis=1)
        chosen = (opcodes[owner, base] == operators.index(ABS)) & (readers == 1)
        owner, power, base = owner[chosen], power[chosen], base[chosen]
        opcodes[owner, power], first[owner, power], live[owner, base] = len(operators) - 1, first[owner, base], False
    renumber(code, RESULTS, np.cumsum(live, axis=1) - 1)
    constants = _distinct_constants(code, programs.constants)
    length = live.sum(axis=1)
    compact = padded_rows(code.reshape(-1, code.shape[2]).compress(live.ravel(), axis=0), length)
    if fuses:  # an operator that is no longer used would still be compiled
        used = np.bincount(compact[..., 0].ravel(), minlength=len(operators))
        operators = tuple(IDENTITY if op in (ABS, POW) and not used[i] else op for i, op in enumerate(operators))
    return programs._replace(operators=operators, code=compact, length=length, constants=constants)


def _distinct_constants(code: np.ndarray, constants: np.ndarray) -> np.ndarray:
    bits = constants.view(np.int64)  # which tell −0 from 0
    twin = (bits[:, :, None] == bits[:, None, :]).argmax(axis=2)
    new = twin == np.arange(constants.shape[1])
    places = np.take_along_axis(np.cumsum(new, axis=1) - 1, twin, axis=1)
    renumber(code, CONSTANTS, places)
    distinct = np.zeros_like(constants)
    np.put_along_axis(distinct, places, constants, axis=1)
    return distinct
