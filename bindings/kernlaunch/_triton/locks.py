"""Locks for the cold steps that Triton cannot take on one object from two threads at once."""

from __future__ import annotations

import threading
from weakref import WeakValueDictionary

# Kept apart from the objects, which programs copy and pickle.
_locks: WeakValueDictionary[int, threading.RLock] = WeakValueDictionary()
_guard = threading.RLock()


def lock_for(owner: object) -> threading.RLock:
    with _guard:
        return _locks.setdefault(id(owner), threading.RLock())
