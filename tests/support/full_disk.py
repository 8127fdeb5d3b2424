"""A stand-in for a full disk, which needs no privileges."""

import resource
from contextlib import contextmanager


@contextmanager
def files_limited_to(size):
    """Writing past `size` bytes of any file fails, here and in processes that start meanwhile."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
