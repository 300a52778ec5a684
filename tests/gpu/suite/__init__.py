"""The GPU test suite: what is built, how it is run, and what is checked."""
