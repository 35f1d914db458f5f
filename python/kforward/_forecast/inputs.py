"""A panel's other columns, which are inputs that are known ahead."""

from dataclasses import replace

import numpy as np

from kforward._base.errors import InputError, Remedy
from kforward._table.columns import Category, Number
from kforward._table.encoding import GAP_KEY, Encoder
from kforward._table.inference import infer_schema
from kforward._table.raw import Raw
from kforward._table.values import Floats, Mask

_SPARE_CATEGORIES = 4
_MOST_FEATURES = 256


def first_encoder(raw: Raw, labelled: Mask) -> Encoder:
    """No order of the rows changes its features."""
    schema = replace(infer_schema(raw, True), time=None, reserves=0, reserve_width=0)
    encoder = Encoder(schema, "the forecaster").sized_for(raw, _SPARE_CATEGORIES)
    inputs = encoder.inputs
    flagged = any(isinstance(column, Number) and column.flagged for column in inputs)
    gaps = (encoder.encode(raw).keys[labelled] == GAP_KEY).any(axis=0) if flagged else None
    for n, column in enumerate(inputs):
        if isinstance(column, Category):
            inputs[n] = replace(column, values=sorted(column.values))
        elif isinstance(column, Number):  # Rows that are still to come may be blank all through.
            flagged = gaps is not None and bool(gaps[n])
            inputs[n] = replace(column, flagged=flagged, guessed=False, count=0, total=0.0)
    encoder = encoder.with_schema(encoder.schema.with_inputs(inputs))
    if encoder.width > _MOST_FEATURES:
        widest = encoder.input_names[
            max(range(len(inputs)), key=lambda n: len(encoder.features_of(n)))
        ]
        raise InputError(
            f"The inputs make {encoder.width:,} features, and the limit is {_MOST_FEATURES}. "
            f"Column {widest!r} has the most. ",
            *(Remedy.LEAVE_OUT, ", or pass fewer columns."),
            column=widest,
        )
    return encoder


def with_new_categories(encoder: Encoder, raw: Raw) -> Encoder:
    """Nothing else is learned, so rows that are sent again leave no trace."""
    if not any(isinstance(column, Category) for column in encoder.inputs):
        return encoder
    pairs = zip(encoder.inputs, encoder.after(raw).inputs, strict=True)
    inputs = [new if isinstance(old, Category) else old for old, new in pairs]
    return encoder.with_schema(encoder.schema.with_inputs(inputs))


def encoded(encoder: Encoder, raw: Raw) -> Floats:
    """A number is NaN in a gap, and so are all the features of a column that is absent."""
    rows = encoder.encode(replace(raw, from_dicts=True))
    features = np.ascontiguousarray(rows.X)
    for n, column in enumerate(encoder.inputs):
        places = encoder.features_of(n)
        if column.name not in raw.shown_names:
            features[:, places] = np.nan
        elif isinstance(column, Number):
            features[rows.keys[:, n] == GAP_KEY, places[0]] = np.nan
    return features
