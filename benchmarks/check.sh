#!/bin/sh
# Checks the benchmarks without a GPU: the table code's tests, and that every program compiles cleanly.
set -eu
cd "$(dirname "$0")"
python3 -m unittest discover --start-directory tests --top-level-directory .
exec ./run.sh build --arch 90 --warnings-fail
