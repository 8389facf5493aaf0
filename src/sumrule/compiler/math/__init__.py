"""Functions of scalars, for graphs, kernels and NumPy alike."""
