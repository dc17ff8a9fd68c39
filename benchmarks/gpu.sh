#!/usr/bin/env bash
# Every check that needs a GPU. Needs JAXREGR_DATA, and jaxregr installed with its test extra beside a CUDA JAX.
set -eux
cd "$(dirname "$0")"
python -c "import jax; assert jax.default_backend() == 'gpu'"
XLA_PYTHON_CLIENT_PREALLOCATE=false pytest ../tests
python kernel.py
python regression_speed.py

export JAXREGR_CACHE=$(mktemp -d)
trap 'rm -rf "$JAXREGR_CACHE"' EXIT
# With empty caches, with warm ones, and then on the same machine's cores alone.
compare() { "$@" && "$@" && JAX_PLATFORMS=cpu "$@"; }
compare python sweep.py nikuradse 12
compare python sweep.py nikuradse 8 --primitives parametric
python sweep.py nikuradse 13
compare python recovery.py several --noise 0.01 --time-limit 0 --whole-machine --fresh
