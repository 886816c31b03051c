"""Lanes of subjects: vector arithmetic, shared memory, and the words that compiled functions have for them."""
