"""The rows of the benchmark, and other measures of cost."""
