"""Python's garbage collector, as our own processes set it. A program that uses the API keeps its own settings."""

import atexit
import gc


def collect_garbage_rarely() -> None:
    gc.set_threshold(200_000, 20)  # imports and the compiler make many objects, and little garbage
    atexit.register(gc.freeze)  # or the exit spends a fifth of a second looking for it
