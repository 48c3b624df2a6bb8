"""Programs of arrays, and the numba kernels that run them one row at a time.

These files need only numpy and numba and import each other relatively, so the folder can be
copied into a Kaggle kernel as it is.
"""
