"""A clock around simest's compiled code, for the benchmarks."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

from simest.kernels import cache


@contextmanager
def compiled_clock() -> Iterator[list[float]]:
    """Yield a list whose one entry adds up the seconds in compiled code. Enter it before the first fit."""
    spent, entry_point = [0.0], cache.entry_point

    def clocked(*names: str) -> Callable[[int, int], None]:
        native = entry_point(*names)

        def run(address: int, argument: int) -> None:
            began = time.thread_time()
            native(address, argument)
            spent[0] += time.thread_time() - began

        return run

    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):  # those imported later take it from the cache's module
            if name.startswith("simest.") and vars(module).get("entry_point") is entry_point:
                stack.enter_context(mock.patch.object(module, "entry_point", clocked))
        yield spent
