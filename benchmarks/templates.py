"""Long laws, searched for with no options, and again with a template that gives about half of each. No noise."""

import argparse
import time
import zlib

import numpy as np
from harness import run_cases
from recovery import is_recovered, sample, value_of

# name -> (law, template, ranges)
LAWS = {
    "redlich_kwong": (
        "0.0831*T/(V - 0.0297) - 64.6/(sqrt(T)*V*(V + 0.0297))",
        "R*T/(V - b) - f(T, V)",
        {"T": (320, 600), "V": (0.1, 1)},
    ),
    "gnielinski": (
        "0.0037*(Re - 1000)*Pr/(1 + 0.77*(Pr**0.667 - 1))*(1 + (D/L)**0.667)",
        "f(Re, Pr)*(1 + (D/L)**n)",
        {"Re": (3e3, 3e4), "Pr": (0.7, 12), "D": (0.01, 0.1), "L": (0.2, 2)},
    ),
    "churchill_bernstein": (
        "0.3 + 0.62*sqrt(Re)*Pr**0.333/(1 + 0.543/Pr**0.667)**0.25*(1 + 0.004*Re**0.625)**0.8",
        "c + sqrt(Re)*Pr**n/(1 + a/Pr**m)**0.25*f(Re)",
        {"Re": (10, 5e4), "Pr": (0.1, 20)},
    ),
    "johnson_cook": (
        "(350 + 275*e**0.36)*(1 + 0.022*log(r))*(1 - T**1.3)",
        "(A + B*e**n)*f(r, T)",
        {"e": (0.01, 0.8), "r": (1, 3000), "T": (0.05, 0.85)},
    ),
    "haldane_with_temperature": (
        "2.7*s/(0.6 + s + 0.21*s**2)*exp(-0.013*(T - 31)**2)/(1 + 0.4*i)",
        "V*s/(K + s + c*s**2)*f(T, i)",
        {"s": (0.05, 12), "T": (15, 45), "i": (0, 6)},
    ),
    "two_lines_on_a_ramp": (
        "2.3/(1 + 14*(x - 2.1)**2) + 1.4*w*exp(-3.1*(x - 4.2)**2) + 0.12*x*w",
        "a/(1 + b*(x - c)**2) + f(x, w)",
        {"x": (0, 7), "w": (0.5, 3)},
    ),
    "decay_and_interaction": (
        "4.2*exp(-0.7*t)*cos(3.1*t) + 1.6*x*z/(1 + 0.5*x + 0.9*z)",
        "a*exp(-k*t)*cos(w*t) + f(x, z)",
        {"t": (0, 5), "x": (0.2, 5), "z": (0.2, 5)},
    ),
    "carreau_with_temperature": (
        "(0.04 + 3.7*(1 + 5.3*g**2)**-0.31)*exp(1800/T - 6)*(1 + 2.5*p)",
        "f(g)*exp(E/T)*(1 + c*p)",
        {"g": (0.02, 8), "T": (280, 380), "p": (0, 0.3)},
    ),
    "butler_volmer_limited": (
        "0.7*c*(exp(9*e) - exp(-14*e))/(1 + 0.18*exp(9*e)/sqrt(w))",
        "c*(exp(a*e) - exp(-b*e))/f(e, w)",
        {"c": (0.5, 3), "e": (-0.1, 0.3), "w": (1, 9)},
    ),
    "plume_with_reflection": (
        "q/(u*x)*exp(-2.2*y**2/x)*(exp(-1.7*(z - 1.2)**2) + exp(-1.7*(z + 1.2)**2))",
        "f(q, u, x, y)*(exp(-k*(z - h)**2) + exp(-k*(z + h)**2))",
        {"q": (1, 4), "u": (1, 3), "x": (1, 5), "y": (-1.5, 1.5), "z": (0, 2.5)},
    ),
    "semi_empirical_mass": (
        "15.8*A - 18.3*A**0.667 - 0.714*Z*(Z - 1)/A**0.333 - 23.2*(A - 2*Z)**2/A",
        "a*A - b*A**n - c*Z*(Z - 1)/A**m + f(A, Z)",
        {"A": (60, 140), "Z": (25, 60)},
    ),
    "bateman_with_weight": (
        "d*2.9*(exp(-0.21*t) - exp(-1.7*t))/w**0.75*(1 + 0.6/(1 + exp(0.2*(g - 40))))",
        "(exp(-k*t) - exp(-r*t))*d/w**n*f(g)",
        {"d": (1, 5), "t": (0, 12), "w": (0.5, 3), "g": (10, 80)},
    ),
    "hill_and_loewe": (
        "0.3 + 4.1*a**2.2/(a**2.2 + 3.3) + 2.4*b/(b + 0.8)*exp(-0.35*c)",
        "e*a**n/(a**n + K) + f(b, c)",
        {"a": (0.1, 6), "b": (0.1, 6), "c": (0, 5)},
    ),
    "forced_oscillator_with_drift": (
        "F/sqrt((k - w**2)**2 + 0.3*w**2) + 0.4*sqrt(T)*log(1 + 2.6*h)",
        "f(F, k, w) + a*sqrt(T)*log(1 + b*h)",
        {"F": (1, 3), "k": (2, 6), "w": (0.3, 3), "T": (1, 9), "h": (0, 4)},
    ),
    "sersic_and_disc": (
        "6.1*exp(-2.4*r**0.41) + 1.3*exp(-0.37*r)/cosh(1.6*z)**2",
        "a*exp(-b*r**n) + f(r, z)",
        {"r": (0.05, 8), "z": (-1.5, 1.5)},
    ),
    "penman": (
        "(0.41*d*R + 1.9*u*v/(T + 2.73))/(d + 0.66*(1 + 0.34*u))",
        "f(d, R, u, v, T)/(d + g*(1 + c*u))",
        {"d": (0.5, 3), "R": (2, 15), "u": (0.5, 6), "v": (0.3, 3), "T": (0, 3.5)},
    ),
    "sellmeier_with_temperature": (
        "sqrt(1 + 1.04*w**2/(w**2 - 0.06) + 1.01*w**2/(w**2 - 13)) + 0.02*T*exp(-1.4*w)",
        "sqrt(1 + a*w**2/(w**2 - b) + c*w**2/(w**2 - d)) + f(T, w)",
        {"w": (0.35, 2.4), "T": (0, 5)},
    ),
    "two_step_growth": (
        "3.2/(1 + exp(-1.4*(t - 3)))*(1 - exp(-0.8*n))*(1 + 0.3*sin(1.9*p + 0.4))",
        "f(t)*(1 - exp(-k*n))*g(p)",
        {"t": (0, 8), "n": (0.1, 5), "p": (0, 6)},
    ),
    "mosfet": (
        "1.8*(g - 0.62)**2/(1 + 0.27*(g - 0.62))*tanh(1.3*d)*(1 + 0.06*d)/T**1.5",
        "f(g)*tanh(a*d)*(1 + b*d)/T**n",
        {"g": (0.8, 4), "d": (0.1, 5), "T": (0.8, 1.5)},
    ),
    "hertz_with_adhesion": (
        "1.33*E*sqrt(R)*d**1.5 - 2.1*sqrt(g*E)*(R*d)**0.75 + 0.6*v*d/(1 + 1.7*v)",
        "a*E*sqrt(R)*d**1.5 - b*sqrt(g*E)*(R*d)**0.75 + f(v, d)",
        {"E": (1, 4), "R": (1, 3), "d": (0.1, 2), "g": (0.1, 1), "v": (0.1, 4)},
    ),
    "photosynthesis": (
        "24*(c - 0.42)/(c + 2.7*(1 + 0.6*o))*light/sqrt(light**2 + 7.3) - 0.5*exp(0.07*T)",
        "f(c, o)*light/sqrt(light**2 + K) - r*exp(k*T)",
        {"c": (0.6, 8), "o": (0.5, 4), "light": (0.2, 12), "T": (5, 35)},
    ),
    "rocket_with_drag": (
        "2.9*log(m/(m - 0.8*t)) - 0.98*t*sin(a) - 0.11*t**3*exp(-0.4*h)/m",
        "u*log(m/(m - q*t)) - g*t*sin(a) + f(t, h, m)",
        {"m": (4, 9), "t": (0.2, 4), "a": (0.3, 1.5), "h": (0, 5)},
    ),
    "davies_and_pitzer": (
        "-0.39*z**2*(sqrt(s)/(1 + 1.2*sqrt(s)) + 1.67*log(1 + 1.2*sqrt(s))) + 0.3*m*exp(-2*sqrt(s)) + 0.08*m**2",
        "z**2*(a*sqrt(s)/(1 + b*sqrt(s)) + c*log(1 + b*sqrt(s))) + f(m, s)",
        {"z": (1, 2), "s": (0.02, 4), "m": (0.1, 4)},
    ),
    "fano_on_an_edge": (
        "1.2*(1.9 + 2.5*(x - 4))**2/(1 + 6.25*(x - 4)**2) + 2.2*c/(1 + exp(-3.3*(x - 1.6)))",
        "f(x) + a*c/(1 + exp(-k*(x - e)))",
        {"x": (0, 8), "c": (0.5, 3)},
    ),
    "ideal_cycle_with_losses": (
        "(1 - r**-0.4)*(1 - 0.23*exp(-0.6*s)) - 0.015*n**1.7/p - 0.04*log(1 + r)/sqrt(n)",
        "(1 - r**g)*(1 - a*exp(-k*s)) + f(n, p, r)",
        {"r": (4, 16), "s": (0.2, 5), "n": (1, 6), "p": (1, 4)},
    ),
    "two_populations": (
        "1.4*n*(1 - n/7.3)*(n/1.1 - 1) - 2.2*n**2*p/(3.1 + n**2)*exp(-0.15*T)",
        "r*n*(1 - n/K)*(n/A - 1) - f(n, p, T)",
        {"n": (0.2, 8), "p": (0.5, 5), "T": (0, 8)},
    ),
    "antenna": (
        "cos(1.57*cos(a))**2/sin(a)**2*exp(-0.23*r)/r**2 + 0.05*sqrt(1 + 3.4*b**2)",
        "cos(k*cos(a))**2/sin(a)**2*f(r) + g(b)",
        {"a": (0.3, 2.8), "r": (0.8, 4), "b": (0, 3)},
    ),
    "sorption_with_kinetics": (
        "3.4*w/((1 - 0.83*w)*(1 + 9.1*w))*(1 - exp(-0.6*t**0.7*exp(0.04*T)))",
        "a*w/((1 - k*w)*(1 + c*w))*(1 - exp(-f(t, T)))",
        {"w": (0.05, 0.9), "t": (0.1, 4), "T": (-10, 20)},
    ),
}


def run(case):
    import jaxregr as jr

    name, told = case.split()
    law, template, box = LAWS[name]
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    X, began = sample(box, rng), time.perf_counter()
    best = jr.search(X, value_of(law, X), template=template if told == "template" else None, progress=False).best
    seconds = time.perf_counter() - began
    return {"recovered": is_recovered(best.formula, law, box, rng), "seconds": seconds, "best": repr(best)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("laws", nargs="*")
    parser.add_argument("--fresh", action="store_true", help="repeat the searches with a template")
    options = parser.parse_args()
    blind = run_cases("templates", run, [f"{name} blind" for name in options.laws or LAWS])
    missed = [case.split()[0] for case, result in blind.items() if not result["recovered"]]
    told = run_cases("templates", run, [f"{name} template" for name in missed], options.fresh)
    for case, result in told.items():
        if not result["recovered"]:
            print(f"missed {case}: {LAWS[case.split()[0]][0]}\n    {result['best']}")
    print(f"The blind search missed {len(missed)} of {len(blind)}. With a template", end=" ")
    median = np.median([result["seconds"] for result in told.values()])
    print(
        f"{sum(result['recovered'] for result in told.values())} of those were recovered, in a median {median:.1f} s."
    )


if __name__ == "__main__":
    main()
