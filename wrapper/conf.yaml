# Build the program, and run it on each input:
#
#     nvcc -O3 -arch=native -lineinfo counters.cu -o counters
#     ./wrap.sh

cmd: ./counters
args: --rounds 100
input_file: inputs
tests: 3
redirect: false
prolog: false
kernels:
  - count
timeout: 60
