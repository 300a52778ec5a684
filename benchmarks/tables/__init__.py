"""Runs the benchmark programs and makes their tables. docs/benchmarks.md explains each one."""
