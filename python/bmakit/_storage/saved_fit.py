"""Writes and reads saved fits."""

import os
from typing import Any

from bmakit._errors import InputError
from bmakit._storage.archive import Record, open_archive, write_archive
from bmakit._storage.encoding_schema import V1_ENCODING_MIGRATIONS, restore_v1_transforms
from bmakit._storage.migration import V1_MIGRATIONS, migrate_tree
from bmakit._storage.schema import FORMAT_VERSION, POSTERIOR_FIELDS, POSTERIOR_TAG, RECORDS
from bmakit._storage.validation import validate_saved_fit

_KIND = "bmakit fit"


def _get_records(posterior_class: type) -> list[Record]:
    return [*RECORDS, Record(POSTERIOR_TAG, posterior_class, POSTERIOR_FIELDS)]


def write_fit(path: str | os.PathLike[str], post: object) -> None:
    write_archive(path, _KIND, FORMAT_VERSION, post, _get_records(type(post)))


def read_fit[Fit](path: str | os.PathLike[str], posterior_class: type[Fit]) -> Fit:
    with open_archive(path, _KIND) as reader:
        if reader.version > FORMAT_VERSION:
            raise InputError(
                f"{str(path)!r} has format version {reader.version}, from a newer bmakit; this "
                f"release reads up to {FORMAT_VERSION}. Upgrade bmakit."
            )
        tree = reader.tree
        if reader.version == 1:
            tree = migrate_tree(tree, V1_MIGRATIONS | V1_ENCODING_MIGRATIONS)
        post: Any = reader.deserialize(tree, _get_records(posterior_class))
        validate_saved_fit(post.state, [post.pip, post.pip_se], [post.mean, post.sd])
        if reader.version == 1:
            restore_v1_transforms(post.state.schema)
    return post
