"""From array graphs to SIMD machine code: graph, kernels, autodiff, LLVM."""
