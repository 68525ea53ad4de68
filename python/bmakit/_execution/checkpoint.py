"""Keeps the state of a running search, in memory and in a checkpoint file."""

import hashlib
import json
import os
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from bmakit import _core
from bmakit._errors import InputError
from bmakit._storage.archive import open_archive, serialize, write_archive
from bmakit._version import __version__

_KIND = "bmakit checkpoint"
_SECONDS_BETWEEN_WRITES = 10.0


def _get_build_name() -> str:
    """Chain states are raw memory, which only the same build can restore."""
    return f"{__version__} ({_core.__name__.removeprefix('bmakit._core_')})"


def _compute_fingerprint(value: object) -> str:
    tree, arrays = serialize(value)
    digest = hashlib.sha256(json.dumps(tree).encode())
    for array in arrays:
        # Rounding errors depend on the memory layout of the data, and must not affect the hash.
        dtype = np.float32 if array.dtype.kind == "f" else None
        digest.update(np.ascontiguousarray(array, dtype).data)
    return digest.hexdigest()


class CheckpointStore:
    """Each stage of a search keeps one entry, or registers a function that returns its state."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"checkpoint must be a path, not {path!r}.")
        self.path = path
        self.write_error: str | None = None
        """The message of the last write, if it failed."""
        self._entries: dict[str, Any] = {}
        self._state_providers: dict[str, Callable[[], Any]] = {}
        self._next_write_time = time.monotonic() + _SECONDS_BETWEEN_WRITES
        if path is not None and os.path.exists(path):
            with open_archive(path, _KIND) as reader:
                if reader.version != _get_build_name():
                    raise InputError(
                        f"checkpoint={str(path)!r} is from bmakit {reader.version}, and this is "
                        f"{_get_build_name()}. Finish the run with that build, or use another path."
                    )
                self._entries = reader.deserialize(reader.tree)

    def validate_fingerprint(self, describe_job: Callable[[], object]) -> None:
        """Also test that the file is writable, while no work can yet be lost."""
        if self.path is None:
            return
        fingerprint = _compute_fingerprint(describe_job())
        if self._entries.setdefault("fingerprint", fingerprint) != fingerprint:
            raise InputError(
                f"checkpoint={str(self.path)!r} belongs to another job: the data, priors, search "
                "or seed differ. Use another path, or delete it."
            )
        is_new = len(self._entries) == 1
        self.write()
        if self.write_error and is_new:
            raise InputError(self.write_error)

    def get(self, key: str) -> Any:
        return self._entries.get(key)

    def get_or_compute(self, key: str, compute: Callable[[], Any]) -> Any:
        if key not in self._entries:
            self._entries[key] = compute()
        return self._entries[key]

    def register_state_provider(self, key: str, get_state: Callable[[], Any] | None) -> None:
        """Pass None while the state is inconsistent; the last collected state then remains."""
        if get_state is None:
            self._state_providers.pop(key, None)
        else:
            self._state_providers[key] = get_state

    def create_scope(self, name: str) -> CheckpointStore:
        """Return a store with its own keys and the same file, for one of several searches."""
        return _ScopedStore(self, name)

    def _collect_states(self) -> None:
        self._entries |= {key: get_state() for key, get_state in self._state_providers.items()}

    def write(self) -> None:
        """A failure sets `write_error` instead of raising, so that the search continues."""
        if self.path is None:
            return
        start = time.monotonic()
        self._collect_states()
        try:
            write_archive(self.path, _KIND, _get_build_name(), self._entries)
            self.write_error = None
        except InputError as error:
            self.write_error = str(error)
        end = time.monotonic()
        self._next_write_time = end + max(_SECONDS_BETWEEN_WRITES, 20 * (end - start))

    def write_if_due(self) -> None:
        if time.monotonic() > self._next_write_time:
            self.write()

    def suspend(self) -> None:
        self._collect_states()
        self._state_providers.clear()
        self.write()


class _ScopedStore(CheckpointStore):
    def __init__(self, parent: CheckpointStore, name: str) -> None:
        super().__init__()
        self.path, self._parent, self._prefix = parent.path, parent, f"{name}/"

    def get(self, key: str) -> Any:
        return self._parent.get(self._prefix + key)

    def get_or_compute(self, key: str, compute: Callable[[], Any]) -> Any:
        return self._parent.get_or_compute(self._prefix + key, compute)

    def register_state_provider(self, key: str, get_state: Callable[[], Any] | None) -> None:
        self._parent.register_state_provider(self._prefix + key, get_state)

    def write(self) -> None:
        self._parent.write()

    def write_if_due(self) -> None:
        self._parent.write_if_due()
