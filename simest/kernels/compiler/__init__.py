"""From the Python functions marked `compiled` to machine code.

They use a small part of the language, and their annotations give every type. So each is translated to LLVM in one pass
over its syntax tree, which a first fit can wait for: numba's type inference would take ten times as long as LLVM does.
"""
