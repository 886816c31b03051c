"""From a model to machine code: derivatives, solvers, lanes and the cache.

A model's own arithmetic is generated from its expression graph. The algorithms around it are ordinary Python that is
compiled once for all models, and `machine` declares what the two share. Both work on one subject per SIMD lane, and
both are kept as object files, so that a warm start compiles nothing.
"""
