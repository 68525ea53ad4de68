"""Saved form of the classes that encode new rows, and its migration."""

from bmakit._data.encoding import ColumnEncoding, FormulaEncoding
from bmakit._data.expressions import LEGACY_EXP10_KEY
from bmakit._data.formula import Formula
from bmakit._data.schema import Schema
from bmakit._data.term_basis import Dependency, TermBasis
from bmakit._storage.archive import Record
from bmakit._storage.migration import RecordMigration

ENCODING_RECORDS = [
    Record(
        "data.Schema",
        Schema,
        "encoding terms response weights response_levels response_state mean_weight "
        "row_variables encoded_columns dependencies response_label weights_label",
    ),
    Record("data.Dependency", Dependency, "term columns coefficients constant"),
    Record("data.TermBasis", TermBasis, "rows columns values"),
    Record("data.ColumnEncoding", ColumnEncoding, "input_columns selected_columns levels"),
    Record("data.FormulaEncoding", FormulaEncoding, "formula levels transform_state"),
    Record("data.Formula", Formula, "response terms"),
]

V1_ENCODING_MIGRATIONS = {
    "Schema": RecordMigration(
        "data.Schema",
        added={
            "response_levels": None,
            "response_state": {"dict": []},
            "mean_weight": 1,
            "row_variables": {"dict": []},
            "encoded_columns": None,
            "response_label": None,
            "weights_label": None,
            "dependencies": {"tuple": []},
        },
    ),
    "ColumnEncoding": RecordMigration(
        "data.ColumnEncoding", {"given": "input_columns", "used": "selected_columns"}
    ),
    "FormulaEncoding": RecordMigration("data.FormulaEncoding", {"state": "transform_state"}),
    "Formula": RecordMigration("data.Formula"),
}


def restore_v1_transforms(schema: Schema) -> None:
    schema.response_state[LEGACY_EXP10_KEY] = {}
    if isinstance(schema.encoding, FormulaEncoding):
        schema.encoding.transform_state[LEGACY_EXP10_KEY] = {}
