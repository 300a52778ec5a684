#!/bin/sh
# Builds the benchmarks and writes their tables. `run.sh --help` lists the parts and the options.
set -eu
PYTHONPATH="$(dirname "$0")${PYTHONPATH:+:$PYTHONPATH}" exec python3 -m tables "$@"
