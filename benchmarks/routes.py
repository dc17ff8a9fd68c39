"""Every public route, on a small and a large input: its first call in a new process, a later call, and a peer's."""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from harness import timed

SIZES = {"small": 173, "large": 210_000}
FORMULA, START = "a*exp(-k*x) + c", {"a": 1.0, "k": 1.0, "c": 0.0}


def routes(rows, folder):
    """name -> a function that prepares, and returns (our call, the peer's name, the peer's call)."""
    import jaxregr as jr

    rng = np.random.default_rng(rows)
    x, X, large = rng.uniform(0.1, 5, rows), rng.normal(size=(rows, 8)), rows > 1000
    y, linear = 2.1 * np.exp(-0.9 * x) + 0.4 + 0.05 * rng.normal(size=rows), X.sum(axis=1) + rng.normal(size=rows)
    data, saved = folder / "data.csv", folder / "model.json"
    t = np.linspace(0, 9, rows)
    spiral = np.exp(-0.2 * t[:, None]) * np.sin(2.3 * t[:, None] + [0, np.pi / 2]) + 0.02 * rng.normal(size=(rows, 2))

    def command(name, *options):
        words, cache = [sys.executable, "-m", "jaxregr", name, str(data), *options], {"JAXREGR_CACHE": str(folder)}
        subprocess.run(words, check=True, capture_output=True, env=os.environ | cache)

    def fit_linear():
        import statsmodels.api as sm

        return (
            lambda: jr.fit_linear(X, linear).stderr,
            "statsmodels",
            lambda: sm.OLS(linear, sm.add_constant(X)).fit().bse,
        )

    def fit_polynomial():
        return lambda: jr.fit_polynomial(x, y, 5).stderr, "polyfit", lambda: np.polyfit(x, y, 5, cov=True)

    def fit_basis():
        def theirs():
            return np.linalg.lstsq(np.column_stack([x**0, x, np.sin(3 * x), np.exp(-x)]), y)

        return lambda: jr.fit_basis(["1", "x", "sin(3*x)", "exp(-x)"], x, y), "lstsq", theirs

    def fit():
        from scipy.optimize import curve_fit

        def theirs():
            return curve_fit(lambda x, a, k, c: a * np.exp(-k * x) + c, x, y, list(START.values()))

        return lambda: jr.fit(FORMULA, x, y, START).stderr, "curve_fit", theirs

    def fit_without_start():
        return (lambda: jr.fit(FORMULA, x, y),)

    def fit_many():
        formulas = [tree.formula for tree in jr.superpositions("parametric", 3)]
        return (lambda: jr.fit_many(formulas, x, y),)

    def superpositions():
        return (lambda: sum(1 for _ in itertools.islice(jr.superpositions("arithmetic"), rows // (2 if large else 1))),)

    def search():
        return (lambda: jr.search(x, y, max_size=5),)

    def default_search():
        return (lambda: jr.search(x, y),)

    def predict():
        model = jr.fit(FORMULA, x, y, START)
        return lambda: model.predict(x), "NumPy", lambda: 2.1 * np.exp(-0.9 * x) + 0.4

    def export():
        model = jr.fit_linear(X, linear)
        return (lambda: (model.to_latex(), model.to_python(), model.to_sympy()),)

    def summary():
        import statsmodels.api as sm

        return (
            lambda: jr.fit_linear(X, linear).summary(),
            "statsmodels",
            lambda: sm.OLS(linear, sm.add_constant(X)).fit().summary(),
        )

    def save_and_load():
        model = jr.fit_linear(X, linear)
        return (lambda: (model.save(saved), jr.load(saved)),)

    def estimator():
        model = jr.SymbolicRegressor(max_size=3)
        return (lambda: model.fit(x[:, None], y).predict(x[:, None]),)

    def command_line():
        np.savetxt(data, np.column_stack([x, y]), delimiter=",", header="x,y", comments="")
        return (lambda: command("search", "--target", "y", "--max-size", "3"),)

    def fit_groups():
        labels = np.arange(rows) % (rows // 20)
        return (lambda: jr.fit(FORMULA, x, y * (1 + labels % 3), groups=labels, shared=["k"]).stderr,)

    def search_groups():
        labels = np.arange(rows) % (100 if large else 4)
        return (lambda: jr.search(x, y * (1 + labels % 3), groups=labels),)

    def errors_in_x():
        blurred = x + 0.05 * rng.normal(size=rows)
        return (lambda: jr.fit(FORMULA, blurred, y, START, sigma=0.03, sigma_x=0.05, scatter=True).stderr,)

    def several_targets():
        return (lambda: jr.search(x, np.column_stack([y, x + y])),)

    def dynamics():
        return (lambda: jr.find_dynamics(t, spiral),)

    def simulate():
        from scipy.integrate import solve_ivp

        def theirs():
            return solve_ivp(
                lambda _, s: [s[1] * 2.3 - 0.2 * s[0], -2.3 * s[0] - 0.2 * s[1]],
                t[[0, -1]],
                [0, 1],
                "LSODA",
                t,
                rtol=1e-9,
                atol=1e-12,
            )

        system = jr.find_dynamics(t[:: 1 + rows // 200], spiral[:: 1 + rows // 200])
        return lambda: system.simulate([0, 1], t), "solve_ivp", theirs

    def dynamics_command():
        np.savetxt(data, np.column_stack([t, spiral]), delimiter=",", header="t,u,v", comments="")
        return (lambda: command("dynamics", "--time", "t"),)

    def paper():
        result = jr.search(x, y, sigma=0.05)
        return (lambda: (str(result), result.to_latex_table(), result.best.plot().figure.savefig(folder / "fit.png")),)

    makers = fit_linear, fit_polynomial, fit_basis, fit, fit_without_start, fit_many, superpositions, search, predict
    makers += default_search, export, summary, save_and_load, estimator, command_line, fit_groups, search_groups
    makers += errors_in_x, several_targets, dynamics, simulate, dynamics_command, paper
    return {maker.__name__: maker for maker in makers}


def measure(name, size):
    with tempfile.TemporaryDirectory() as folder:
        ours, *peer = routes(SIZES[size], Path(folder))[name]()
        cold = timed(ours)[1]
        warm = timed(ours, 5 if cold < 2 else 1)[1] if cold < 20 else np.nan
    line = f"{name:18} {size:6} {1e3 * cold:9.1f} {1e3 * warm:9.2f}"
    print(line + (f" {1e3 * timed(peer[1], 5)[1]:9.2f}  {peer[0]}" if peer else ""), flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        measure(*sys.argv[2:])
    else:
        print(f"{'milliseconds':25} {'cold':>9} {'warm':>9} {'peer':>9}", flush=True)
        for name, size in itertools.product(sys.argv[1:] or routes(10, Path()), SIZES):
            subprocess.run([sys.executable, __file__, "--one", name, size], check=True)
