"""An exhaustive search cannot change its weights on the way, so a short default search finds them first."""

from collections.abc import Callable
from dataclasses import replace

from .._core.primitives import PARAMETRIC
from .._core.template import Template
from .._fitting.engine import Meter
from .._fitting.first_order import GAUSS_NEWTON
from .._scoring.criteria import SCORE
from .constraints import Constraints
from .driver import Driver
from .pipeline import Hosts
from .problem import Problem
from .reweighting import sigma_in_use
from .settings import budgeted


def with_noise_from_a_pilot(problem: Problem, time_left: Callable[[], float]) -> Problem:
    plain = replace(
        problem,
        primitives=PARAMETRIC,
        template=Template(),
        complexity=None,
        criterion=SCORE,
        constraints=Constraints(),
        guesses=(),
        optimizers=[GAUSS_NEWTON],
        max_size=None,
        settings=budgeted(),
        meter=Meter(),
    )
    pilot = Driver(plain, Hosts())
    if pilot.run(plain.settings.noise.pilot_budget, time_left, [], least=0) == "interrupted":
        raise KeyboardInterrupt
    if pilot.problem.averages is None:
        found, _ = pilot.reweighting.revised(pilot.archive, pilot.work)
    else:  # the noise was settled before the rows were averaged
        found = replace(pilot.problem, averages=None)
    return replace(problem, screening_sigma=sigma_in_use(found), sigma_is_known=found.working.data.noise_is_known)
