import numpy as np
import pint
import pytest

import jaxregr as jr

REGISTRY = pint.UnitRegistry()


def with_pint(model, units):
    """The unit of the model's value, as pint works it out from those of its variables and parameters."""
    names = {name: REGISTRY.Quantity(1.5, unit) for name, unit in units.items()}
    pairs = zip(model.param_names, model.params, strict=True)
    names |= {
        name: REGISTRY.Quantity(value, unit) if (unit := model.param_units[name]) else value for name, value in pairs
    }
    return REGISTRY.Quantity(eval(model.template, vars(np) | names)).dimensionality


def test_the_period_of_a_spring_under_heavy_noise(rng):
    X = {"m": rng.uniform(1, 5, 60), "k": rng.uniform(1, 5, 60), "length": rng.uniform(1, 5, 60)}
    y = 2 * np.pi * np.sqrt(X["m"] / X["k"]) * (1 + 0.1 * rng.normal(size=60))
    units = {"m": "kg", "k": "N/m", "length": "m"}
    best = jr.search(X, y, x_units=units, y_units="s").best
    first, second = best.predict({"m": [1, 36], "k": [1, 4], "length": [1, 7]})
    assert second / first == pytest.approx(3) and not any(best.param_units.values())
    assert with_pint(best, units) == REGISTRY.second.dimensionality


def test_a_parameter_takes_the_unit_that_is_missing(rng, tmp_path):
    t = rng.uniform(0.2, 3, 50)
    result = jr.search({"t": t}, 4.9 * t**2 + 0.05 * rng.normal(size=50), x_units={"t": "s"}, y_units="m")
    assert list(result.best.param_units.values()) == ["m/s**2"]
    assert with_pint(result.best, {"t": "s"}) == REGISTRY.meter.dimensionality
    assert "no column has a unit of length" in str(result)
    result.save(tmp_path / "result.json")
    assert str(jr.load(tmp_path / "result.json")) == str(result)


def test_a_sweep_leaves_out_what_no_units_could_mend(rng):
    X = {"a": rng.uniform(1, 2, 30), "b": rng.uniform(1, 2, 30)}
    options = {"primitives": ["add", "mul", "sin"], "max_size": 3, "x_units": ["m", "s"], "y_units": "m"}
    assert jr.search(X, X["a"] + X["b"], **options).best.sse > 1e-3
    assert jr.search(X, X["a"] + X["b"], **options | {"x_units": ["m", "m"]}).best.sse < 1e-20


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"x_units": {"a": "m", "b": "s"}}, "both"),
        ({"x_units": {"a": "m"}, "y_units": "m"}, "lacks the column 'b'"),
        ({"x_units": {"a": "m", "c": "s"}, "y_units": "m"}, "names 'c'"),
        ({"x_units": ["m", "florps"], "y_units": "m"}, "florps"),
        ({"x_units": ["m", "9**9**9"], "y_units": "m"}, "cannot read"),
        ({"x_units": ["m", "s"], "y_units": "m", "template": "a + b + f(a)"}, "inconsistent units"),
    ],
)
def test_a_malformed_request_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        jr.search({"a": [1, 2, 3], "b": [2, 1, 3]}, [1, 2, 3], **options)
