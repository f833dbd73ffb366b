"""Time and memory against peers in NumPy, SciPy, Numba and JAX. Run by `snakemake benchmarks`, on Linux only."""
