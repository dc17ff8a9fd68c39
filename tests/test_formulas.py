import jax
import numpy as np
import pytest
from oracles import by_numpy, printed_nodes, random_formula

import jaxregr as jr
from jaxregr._core.expression import evaluate, parameters, trace, with_values, without_names
from jaxregr._core.factoring import refactored
from jaxregr._core.parser import parse
from jaxregr._core.printer import node_count, to_text
from jaxregr._core.programs import encode, run_on_host
from jaxregr._core.simplify import simplify

COLUMNS = np.array([[0.31, 0.9, 1.7, 2.4, -0.6], [1.2, 0.45, 2.9, -1.3, 0.7]])
VALUES = {"a": 1.37, "b": -0.62, "c": 2.9, "d": 0.41}


def random_cases(count, depth=3):
    """Formulas with their parameters set, and Python's values for them where rounding cannot change those."""
    rng, made = np.random.default_rng(1), 0
    while made < count:
        text = random_formula(rng, depth, ["x", "y", "x", "y", *VALUES, "2.0", "0.5", "pi", "1.0"])
        try:
            expr = parse(text, ["x", "y"])
        except ValueError as error:
            assert "not a finite number" in str(error)
            continue
        expected, nudged = (
            by_numpy(
                text,
                x=COLUMNS[0] * scale,
                y=COLUMNS[1] / scale,
                **{name: np.float64(value) * scale for name, value in VALUES.items()},
            )
            for scale in (1, 1 + 1e-13)
        )
        if (
            np.isrealobj(expected)
            and (stable := np.isfinite(expected) & np.isclose(expected, nudged, 1e-10, 1e-12)).any()
        ):
            made += 1
            yield with_values(expr, [VALUES[leaf.name] for leaf in parameters(expr)]), expected, stable


def test_parsing_printing_and_every_evaluator_agree_with_python():
    for expr, expected, stable in random_cases(400):
        values, text = np.array([leaf.value for leaf in parameters(expr)]), to_text(expr)
        lanes = np.tile(np.append(values, 0)[:, None], COLUMNS.shape[1])
        found = [evaluate(expr, COLUMNS), run_on_host(encode([expr]), COLUMNS, lanes)[0]]
        found.append(evaluate(with_values(parse(to_text(expr, names=True), ["x", "y"]), values), COLUMNS))
        for result in found:
            np.testing.assert_allclose(result[stable], expected[stable], rtol=1e-9, atol=1e-11, err_msg=text)
        assert node_count(expr) == printed_nodes(text), text


def test_jax_evaluates_as_python_does():
    with jax.enable_x64(True):
        for expr, expected, stable in random_cases(40):
            found = np.broadcast_to(trace(expr, COLUMNS, [leaf.value for leaf in parameters(expr)]), expected.shape)
            np.testing.assert_allclose(found[stable], expected[stable], rtol=1e-9, atol=1e-11)


def test_simplifying_keeps_the_values_and_adds_no_parameter():
    checked = 0
    for expr, expected, stable in random_cases(1200, depth=4):
        expr = without_names(expr)
        try:
            simple = simplify(expr)
        except ArithmeticError:
            continue
        checked += 1
        for form in (simple, refactored(simple)) if checked % 6 == 0 else (simple,):
            message = f"{to_text(expr)} became {to_text(form)}"
            np.testing.assert_allclose(
                evaluate(form, COLUMNS)[stable], expected[stable], rtol=1e-7, atol=1e-9, err_msg=message
            )
        assert len(parameters(simple)) <= len(parameters(expr)), message
    assert checked > 1000


@pytest.mark.parametrize(
    ("text", "n_params"),
    [
        ("a*(b*x + c) + d", 2),
        ("(a*x + b)/(c*x + d)", 3),
        ("a*exp(b*x + c)", 2),
        ("a*log(b*x) + c", 2),
        ("a*(b*x)**c", 2),
    ],
)
def test_simplifying_removes_redundant_parameters(text, n_params):
    expr = with_values(without_names(parse(text, ["x"])), [1.1, 2.3, 0.7, 1.9])
    assert len(parameters(simplify(expr))) == n_params


@pytest.mark.parametrize(
    ("text", "simple"),
    [
        ("abs(x - 4)**2", "(x - 4)**2"),
        ("abs(x)*x*abs(x)", "x**3"),
        ("3/abs(x)**4", "3/x**4"),
        ("abs(x)**3", "abs(x)**3"),
        ("(abs(x)**2)**1.5", "(x**2)**1.5"),
    ],
)
def test_an_even_power_needs_no_abs(text, simple):
    assert to_text(simplify(parse(text, ["x"]))) == simple


def test_common_factors_are_taken_out():
    assert to_text(refactored(simplify(parse("m*u**2/2 + m*v**2/2", ["m", "u", "v"])))) == "0.5*m*(u**2 + v**2)"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('__import__("os")', "not allowed"),
        ("__import__(os)", "unknown function"),
        ("9**9**9", "not a finite number"),
        ("1" + "0" * 400, "not a finite number"),
        ("x^2", r"\*\*"),
        ("y = a*x", "right-hand side"),
        ("np.exp(x)", "not np.exp"),
        ("x.real", "not arithmetic"),
        ("a if x else b", "not arithmetic"),
        ("x//2", "not arithmetic"),
        ("2j*x", "not arithmetic"),
        ("exp*x", "is a function"),
        ("sin(x, 2)", "1 argument"),
        ("a*(x", "never closed"),
        ("", "invalid syntax"),
        ("-" * 5000 + "x", "nested"),
        ("x" + "**x" * 30_000, "nested"),
        ("x" * 200_000, "limit"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_formulas_are_refused(text, cause):
    with pytest.raises(ValueError, match=cause):
        jr.fit(text, [1, 2, 3], [1, 2, 3])


def test_a_flat_sum_may_be_as_long_as_the_limit_allows():
    assert jr.fit("x" + "+x" * 30_000, [1, 2, 3], [1, 2, 3]).fitted.tolist() == [30_001, 60_002, 90_003]


def test_random_text_parses_or_raises_value_error(rng):
    pieces = [*"x+-*/(),. 1e_é\n\0", "**", "sin", "pi", "if", "not", "lambda", "0x", "²"]
    outcomes = set()
    for _ in range(4000):
        try:
            parse("".join(rng.choice(pieces, rng.integers(1, 8))), ["x"])
            outcomes.add("parsed")
        except ValueError:
            outcomes.add("refused")
    assert outcomes == {"parsed", "refused"}
