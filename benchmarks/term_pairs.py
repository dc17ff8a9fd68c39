"""How many pairs of terms a second the term search scores, on 256 rows."""

import numpy as np
from harness import timed

from jaxregr._terms.dictionary import Terms
from jaxregr._terms.subsets import Regression

COUNT, ROWS = 16_384, 256
rng = np.random.default_rng(0)
terms = Terms(rng.normal(size=(COUNT, ROWS)).astype(np.float32), np.ones(COUNT), write=None)
regression = Regression(terms, np.ones((1, ROWS)), rng.normal(size=ROWS), np.ones(ROWS))
seconds = timed(lambda: list(regression.search(2, n_paired=COUNT)), 3)[1]
print(f"{COUNT * (COUNT - 1) / 2 / seconds:.2g} pairs/s")
