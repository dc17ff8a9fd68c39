"""What each part of the score is worth: the finalists of one default search are ranked again without it.

On laws with noise, a choice is right if it is the law, and on plain noise or a noisy line if it is no more than that.
On real monotone relations, it is right if it is sound, and stable if the choice on the same data in other units is the
same curve. The search itself is still led by the whole score, so this understates what a part does.
"""

import argparse
import zlib

import false_laws
import monotone
import numpy as np
import recovery
from harness import run_cases

PARTS = ("nothing", "form", "parameters", "units", "shape")
ROWS, NOISE, SEED = 40, 0.05, 11


def choices(result):
    models = [*result.ranked, *result.front]
    return {part: min(models, key=lambda model: model.score - model.score_parts.get(part, 0)) for part in PARTS}


def on_a_law(name):
    import jaxregr as jr

    law, box = recovery.suite("laws")[name]
    rng = np.random.default_rng([SEED, zlib.crc32(name.encode())])
    X = {variable: values[:ROWS] for variable, values in recovery.sample(box, rng).items()}
    y = recovery.value_of(law, X)
    result = jr.search(X, y + NOISE * y.std() * rng.normal(size=ROWS), progress=False)
    return {part: recovery.is_recovered(model.formula, law, box, rng) for part, model in choices(result).items()}


def on_no_law(case):
    import jaxregr as jr

    x, y = false_laws.sample(case)
    chosen = choices(jr.search(x, y, progress=False))
    return {part: false_laws.is_right(model, case, x) for part, model in chosen.items()}


def on_a_relation(name):
    import jaxregr as jr

    x, y = monotone.relation(name)
    own, rescaled = (choices(jr.search(*data, progress=False)) for data in monotone.in_two_units(x, y))
    return {
        part: [not monotone.faults(own[part], x, y), monotone.moved(own[part], rescaled[part], x, y) <= monotone.SAME]
        for part in PARTS
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fresh", action="store_true")
    fresh = parser.parse_args().fresh
    laws = run_cases("ablation_laws", on_a_law, list(recovery.suite("laws")), fresh).values()
    relations = run_cases("ablation_relations", on_a_relation, list(monotone.UNSEEN), fresh).values()
    cases = [f"{kind} {seed}" for kind in ("noise", "line") for seed in range(100, 120)]
    plain = run_cases("ablation_plain", on_no_law, cases, fresh).values()
    titles = f"of {len(laws)} laws", f"of {len(plain)} plain", f"of {len(relations)}: sound"
    print("without     {:>12}{:>13}{:>16}  stable".format(*titles))
    for part in PARTS:
        sound, stable = np.sum([relation[part] for relation in relations], axis=0)
        recovered, right = (sum(case[part] for case in suite) for suite in (laws, plain))
        print(f"{part:12}{recovered:12}{right:13}{sound:16}{stable:8}")


if __name__ == "__main__":
    main()
