"""Serializes trees of values and arrays to a zip file of JSON and .npy members, without pickle."""

import json
import os
import zipfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from bmakit._errors import InputError
from bmakit._storage.atomic import open_atomic

_CONTENTS_MEMBER = "contents.json"
_CONTAINER_BUILDERS: dict[str, Callable[[Any], Any]] = {
    "time": pd.Timestamp,
    "tuple": tuple,
    "dict": dict,
    "index": lambda body: pd.Index(body[0], name=body[1], tupleize_cols=False),
    "series": lambda body: pd.Series(body[0], body[1], name=body[2]),
}


@dataclass(frozen=True)
class Record:
    """The saved form of one dataclass.

    `field_names` are separated by spaces. Write `saved_name=attribute` where the two differ, so
    that renaming an attribute does not change the format.
    """

    tag: str
    cls: type
    field_names: str = ""

    @property
    def attributes(self) -> dict[str, str]:
        """Attribute names by saved name."""
        pairs = (name.split("=") for name in self.field_names.split())
        return {pair[0]: pair[-1] for pair in pairs}

    def build(self, saved_values: dict[str, Any]) -> Any:
        values = {attribute: saved_values[name] for name, attribute in self.attributes.items()}
        non_init = {
            field.name: values.pop(field.name) for field in fields(self.cls) if not field.init
        }
        instance = self.cls(**values)
        for attribute, value in non_init.items():
            object.__setattr__(instance, attribute, value)
        return instance


def serialize(value: object, records: Sequence[Record] = ()) -> tuple[Any, list[Any]]:
    """Return a JSON tree with tagged containers, and the arrays that it refers to by index."""
    records_by_class = {record.cls: record for record in records}
    arrays: list[Any] = []

    def encode(value: Any) -> Any:
        match value:
            case np.generic():
                return encode(value.item())
            case None | str() | int() | float():
                return value
            case bytes():
                arrays.append(np.frombuffer(value, np.uint8))
                return {"bytes": len(arrays) - 1}
            case np.ndarray():
                arrays.append(value)
                return {"array": len(arrays) - 1}
            case pd.Timestamp():
                return {"time": value.isoformat()}
            case pd.Series():
                return {"series": encode([value.to_numpy(), value.index, value.name])}
            case pd.Index():
                return {"index": encode([value.tolist(), value.name])}
            case dict():
                return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
            case list() | tuple():
                items = [item if type(item) is str else encode(item) for item in value]
                return items if isinstance(value, list) else {"tuple": items}
        if (record := records_by_class.get(type(value))) is None:
            raise InputError(
                f"Cannot save {value!r} of type {type(value).__name__}. Column and group names "
                "must be strings or numbers."
            )
        members = {name: encode(getattr(value, key)) for name, key in record.attributes.items()}
        return {"object": [record.tag, members]}

    return encode(value), arrays


def write_archive(
    path: str | os.PathLike[str],
    kind: str,
    version: object,
    value: object,
    records: Sequence[Record] = (),
) -> None:
    tree, arrays = serialize(value, records)
    contents = json.dumps({"kind": kind, "version": version, "value": tree})
    with open_atomic(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_CONTENTS_MEMBER), contents, zipfile.ZIP_DEFLATED)
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


class ArchiveReader:
    """Exposes `version` and the JSON `tree` first, so that a caller can migrate before building."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        contents = json.loads(archive.read(_CONTENTS_MEMBER))
        self.kind, self.version, self.tree = (contents[key] for key in ("kind", "version", "value"))

    def deserialize(self, tree: Any, records: Sequence[Record] = ()) -> Any:
        """Build the value of `tree`. Only the classes in `records` can be instantiated."""
        return self._decode(tree, {record.tag: record for record in records})

    def _decode(self, tree: Any, records: dict[str, Record]) -> Any:
        if isinstance(tree, list):
            return [item if type(item) is str else self._decode(item, records) for item in tree]
        if not isinstance(tree, dict):
            return tree
        [(tag, body)] = tree.items()
        if tag == "object":
            return records[body[0]].build(
                {name: self._decode(member, records) for name, member in body[1].items()}
            )
        if tag not in ("array", "bytes"):
            return _CONTAINER_BUILDERS[tag](self._decode(body, records))
        with self._archive.open(f"{body}.npy") as member:
            array = np.lib.format.read_array(member, allow_pickle=False)
            if member.read():  # zipfile verifies the checksum at the end of the member
                raise ValueError(f"{body}.npy has trailing bytes")
        return array if tag == "array" else array.tobytes()


@contextmanager
def open_archive(path: str | os.PathLike[str], kind: str) -> Iterator[ArchiveReader]:
    """Any exception inside the block is reported as a corrupt file."""
    try:
        file = open(path, "rb")  # noqa: SIM115
    except (OSError, TypeError) as error:
        raise InputError(
            f"Cannot read {str(path)!r}: {getattr(error, 'strerror', error)}."
        ) from error
    try:
        with file, zipfile.ZipFile(file) as archive:
            reader = ArchiveReader(archive)
            if reader.kind != kind:
                raise InputError(f"{str(path)!r} contains a {reader.kind}; expected a {kind}.")
            yield reader
    except InputError:
        raise
    except Exception as error:  # corruption can surface as almost any exception
        raise InputError(
            f"{str(path)!r} is damaged, or is not a {kind} ({type(error).__name__}: {error})."
        ) from error
