#!/usr/bin/env bash
# Every check that needs a GPU. Needs JAXREGR_DATA, and jaxregr installed with its test extra beside a CUDA JAX.
set -eux
cd "$(dirname "$0")"
python -c "import jax; assert jax.default_backend() == 'gpu'"
XLA_PYTHON_CLIENT_PREALLOCATE=false pytest ../tests
python kernel.py
python term_pairs.py
python regression_speed.py
python sweep.py chronometers 10 --again
nvidia-smi --query-gpu=utilization.gpu --format=csv,noheader,nounits -lms 200 >busy.txt &
python sweep.py nikuradse 12
kill $!
awk '{total += $1} END {print "device busy:", total / NR "%"}' busy.txt && rm busy.txt
python sweep.py nikuradse 13
python routes.py
for noise in 0 0.01; do
  for suite in feynman several; do python recovery.py $suite --noise $noise --time-limit 15 --whole-machine; done
done
