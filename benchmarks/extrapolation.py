"""LLM-SR's simulated bacterial growth (Shojaee et al.): the error outside the training range, after 30 s."""

import numpy as np
from harness import data_file

import jaxregr as jr

train, test = (
    np.genfromtxt(data_file(f"llmsr/bactgrow/{name}.csv"), delimiter=",", names=True) for name in ("train", "test_ood")
)
*inputs, target = train.dtype.names
best = jr.search({name: train[name] for name in inputs}, train[target], time_limit=30, progress=False).best
for label, rows in {"training": train, "outside": test}.items():
    errors = best.predict({name: rows[name] for name in inputs}) - rows[target]
    print(f"{label}: normalised mean squared error {np.mean(errors**2) / rows[target].var():.1e}")
print(best)
