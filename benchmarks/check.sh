#!/usr/bin/env bash
# Checks the benchmarks without a GPU: the table code's tests, and that every program compiles cleanly.
set -euo pipefail
shopt -s extglob
cd "$(dirname "$0")"
python3 -m unittest discover --start-directory tests --top-level-directory .

# Reading the headers costs nvcc more than a program does, so those that need only the toolkit share one unit.
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
together=({cost,workloads}/!(cublas_*|cutlass_*).cu)
{
  grep -h '^#include <' "${together[@]}"
  printf '#include "%s"\n' ./*.cuh {cost,workloads}/!(cutlass).cuh
  for program in "${together[@]}"; do
    printf 'namespace %s_program {\n#include "%s"\n}\n' "$(basename "$program" .cu)" "$program"
  done
  echo 'int main() {}'
} >"$work/together.cu"
nvcc -std=c++17 --extended-lambda -arch=sm_90 -Werror=all-warnings -Xcompiler=-Wall,-Wextra,-Werror \
  -I. "$work/together.cu" -o "$work/together"

./run.sh build --arch 90 --warnings-fail --only cublas_gemm,cutlass_split_k,cutlass_stream_k
