"""From kernels to machine code. Nothing outside this package imports llvmlite."""
