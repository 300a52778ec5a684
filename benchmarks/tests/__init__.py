"""Tests of the table code. They need no GPU."""
