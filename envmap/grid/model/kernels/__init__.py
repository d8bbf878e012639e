"""Networks as numba kernels. They are so small that torch spends its time between operations.

Each function names the torch module that it equals. Weights are [inputs, outputs], and all numbers are float32.
"""
