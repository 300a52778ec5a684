"""One module for each part of the suite. Each has a function `tests`."""
