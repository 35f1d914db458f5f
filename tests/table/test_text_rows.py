"""Arrow columns become features with no file and no command line."""

import json

import numpy as np
import pyarrow as pa
import pytest
from helpers import assert_close

from kforward._base.errors import InputError
from kforward._table.choices import Spelling
from kforward._table.notes import Notes
from kforward._table.schema import Schema
from kforward._table.text.block import Block, Header, plain
from kforward._table.text.cells import Cells
from kforward._table.text.inference import infer_columns
from kforward._table.text.rows import RowReader
from kforward._table.text.target import infer_target


def table(habits=None, **columns):
    arrays = [plain(pa.array(values)) for values in columns.values()]
    cells = Cells(Header(list(columns)), Spelling(), habits or {}, Notes())
    return cells, Block(arrays, np.arange(len(arrays[0])))


def schema_of(cells, block):
    return Schema(infer_columns(cells, block, None, [], []))


def test_a_saved_schema_encodes_another_table_by_name():
    first = schema_of(*table(size=[1, 2, 6], shop=["north", "south", "North"]))
    schema = Schema.restore(json.loads(json.dumps(first.export())))
    cells, block = table(Shop=["SOUTH", "east"], size=[None, "1,200.5"])
    X = RowReader(cells, schema, "fill").encode(block).X
    assert_close(X, [[3, 0, 1, *[0] * 8], [1200.5, *[0] * 10]])
    assert cells.notes.texts() == [
        "Categories of 'Shop' that the model has no feature for: 1 (at row 1: 'east').",
        "Missing values in 'size', filled in: 1 (at row 0: '').",
    ]


@pytest.mark.parametrize(
    ("values", "parameter", "advice"),
    [
        (["7", "1,234"], "decimal", "decimal='.' or decimal=','"),
        (["01/01/2024", "01/02/2024"], "date_order", "date_order='day-first'"),
        ([1.5, None], "on_missing", "on_missing='fill'"),
    ],
)
def test_an_error_has_its_facts_as_fields_and_speaks_python(values, parameter, advice):
    cells, block = table(a=values)
    with pytest.raises(InputError) as caught:
        RowReader(cells, schema_of(cells, block), "raise").encode(block)
    assert (caught.value.row, caught.value.column, caught.value.parameter) == (1, "a", parameter)
    assert advice in str(caught.value)


def test_a_note_names_the_habit_that_settled_a_doubt():
    cells, block = table({"decimal": ","}, a=["1,234"])
    assert cells.numbers(block, 0)[0].tolist() == [1.234]
    assert cells.notes.texts()[0].endswith("as with decimal=','")


def test_only_classes_guessed_from_whole_numbers_refuse_a_fraction():
    first, later = table(y=[0, 1, 1]), table(y=[1, 0.5])
    asked = infer_target(*first, 0, "classification")
    assert asked.labels.read(*later, 0)[0].tolist() == [1, "0.5"]
    with pytest.raises(InputError, match="fraction") as caught:
        infer_target(*first, 0, None).labels.read(*later, 0)
    assert (caught.value.row, caught.value.column, caught.value.parameter) == (1, "y", "task")
