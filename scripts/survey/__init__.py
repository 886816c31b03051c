"""A benchmark of every feature through every interface. See `__main__`."""
