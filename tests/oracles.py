"""Independent ways to get the answers: Python's own evaluator and parser."""

import ast

import numpy as np


def by_numpy(formula, **names):
    with np.errstate(all="ignore"):
        return eval(formula, vars(np) | {"__builtins__": {}}, names) + 0 * next(iter(names.values()))


def printed_nodes(formula):
    nodes = list(ast.walk(ast.parse(formula, mode="eval")))
    signs = sum(isinstance(node, ast.UnaryOp) and not isinstance(node.operand, ast.Constant) for node in nodes)
    return signs + sum(isinstance(node, ast.Constant | ast.BinOp | ast.Name) for node in nodes)


def random_formula(rng, depth, leaves):
    if depth == 0 or rng.random() < 0.1:
        return str(rng.choice(leaves))
    left, right = (random_formula(rng, depth - 1, leaves) for _ in range(2))
    forms = [
        "({0}) + ({1})",
        "({0}) - ({1})",
        "({0})*({1})",
        "({0})/({1})",
        "{0} - {1}",
        "{0}*{1}",
        "{0}/{1}",
        "-({0})",
    ]
    forms += [
        "({0})**2",
        "({0})**-3",
        "abs({0})**({1})",
        "sqrt({0})",
        "exp({0})",
        "log({0})",
        "sin({0})",
        "cos({0})",
        "abs({0})",
    ]
    return str(rng.choice(forms)).format(left, right)
