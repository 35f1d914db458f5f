"""How the features of a schema that grows follow the rows that are learned, merged or unlearned.

A feature that is added was 0 in every earlier row, and one that leaves is 0 in every remaining row.
So a model that adds or drops that input is exactly the one that has always had those features.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np

from kforward._base.errors import InputError, Remedy
from kforward._table.columns import Calendar, Category, Input, Number, feature_count
from kforward._table.layout import Layout
from kforward._table.notes import shown
from kforward._table.schema import MAX_CATEGORIES, MAX_FEATURES, Schema
from kforward._table.values import first_rows


def with_origins(
    layout: Layout, before: Sequence[Any], columns: Sequence[Input], values: Sequence[Any]
) -> list[Input]:
    """Gaps that came before a column's first value got 0, which may be far from all its values, and
    would bend its slope. So such a column is measured from that first value."""
    inputs = [*columns]
    for n, (column, own) in enumerate(zip(columns, values, strict=True)):
        is_first = isinstance(column, Number) and column.count and not before[n].count
        if is_first and (n in layout.flags or own.gaps[0]):
            inputs[n] = replace(cast(Number, column), origin=float(own.known[0]))
    return inputs


def new_features(
    layout: Layout, before: Sequence[Input], columns: Sequence[Input], values: Sequence[Any]
) -> tuple[list[Input], list[int]]:
    """The columns with all the categories of these values, and the owners of the features that the
    layout lacks. Those are in the order of the first row that needs each, so that no way of cutting
    the rows into calls changes it."""
    inputs, new = [*columns], list[tuple[int, int]]()
    for n, (column, own) in enumerate(zip(columns, values, strict=True)):
        if isinstance(column, Category) and column.slots:
            if texts := column.new_values(own.texts, MAX_CATEGORIES + 1):
                require_categories(column := column.with_values(texts))
                rows = first_rows(own.codes, len(own.texts)).tolist()
                firsts = dict(zip(own.texts[::-1], rows[::-1], strict=True))
                inputs[n], new = column, new + [(firsts[text], n) for text in texts]
        elif isinstance(column, Calendar) and len(layout.places[n]) == 1:
            first = int(np.append(own.gaps, False).argmin())
            new += [(first, n)] * (feature_count(column) - 1)
        # A column that began with gaps was a number in those rows.
        gaps = own.gaps if column.kind == "number" else own.gaps[:1]
        if before[n].kind == "number" and n not in layout.flags and gaps.any():
            new.append((int(own.gaps.argmax()), len(columns) + n))
    return inputs, [owner for _, owner in sorted(new)]


def wider(schema: Schema, layout: Layout, new: list[int], by_column: bool = False) -> Schema:
    """With features for these owners. ``by_column`` is for a schema that has counted no row."""
    owners, count = layout.owners + new, len(schema.inputs)
    if len(owners) > MAX_FEATURES:
        name = schema.inputs[Counter(owners).most_common(1)[0][0] % count].name
        raise InputError(
            f"The columns need {len(owners):,} features, and the limit is {MAX_FEATURES:,}. "
            f"{shown(name)} has the most. ",
            Remedy.LEAVE_OUT,
            ", or group its rare values.",
            column=name,
        )
    if by_column:
        owners.sort(key=lambda owner: (owner % count, owner))
    return replace(schema, owners=owners, counts=schema.counts + [0] * len(new))


def places_in(schema: Schema, other: Schema) -> list[int]:
    places = {identity: place for place, identity in enumerate(_identities(other))}
    return [places.get(identity, -1) for identity in _identities(schema)]


def _identities(schema: Schema) -> list[Hashable]:
    """What each feature stands for. A spare one is like no other."""
    layout = Layout(schema)
    found: list[Hashable] = [object() for _ in layout.owners]
    for n, (column, places) in enumerate(zip(schema.inputs, layout.places, strict=True)):
        keys: Sequence[int] = range(len(places))
        if isinstance(column, Category):
            keys = [column.key(text) if text else -1 - k for k, text in enumerate(column.values)]
        for place, key in zip(places, keys, strict=False):
            found[place] = n, key
    for n, place in layout.flags.items():
        found[place] = n, "gap"
    return found


def merged(ours: Schema, theirs: Schema) -> Schema:
    if [c.name for c in ours.inputs] != [c.name for c in theirs.inputs]:
        raise InputError("Cannot merge: the models have different columns, or in another order.")
    layout, inputs = Layout(ours), [*map(_merged_column, ours.inputs, theirs.inputs)]
    new = [n for n, c in enumerate(inputs) for _ in c.features()[len(layout.places[n]) :]]
    new += [len(inputs) + n for n in Layout(theirs).flags if n not in layout.flags]
    both = wider(ours.with_inputs(inputs), layout, new)
    counts = np.append(theirs.counts, 0)[places_in(both, theirs)] + both.counts
    return replace(both, counts=counts.tolist())


def _merged_column(ours: Any, theirs: Any) -> Input:
    for one, other in ((theirs, ours), (ours, theirs)):
        if isinstance(one, Number) and one.is_undecided:
            return cast(Input, other)
    if isinstance(ours, Category) and isinstance(theirs, Category):
        if bool(ours.slots) == bool(theirs.slots):
            require_categories(
                ours := ours.with_values(ours.new_values(theirs.values, MAX_FEATURES))
            )
            return cast(Category, ours)
    elif isinstance(ours, Calendar) and isinstance(theirs, Calendar):
        if replace(ours, months=theirs.months) == theirs:
            return replace(ours, months=ours.months | theirs.months)
    elif ours.kind == theirs.kind and (ours.unit, ours.origin) == (theirs.unit, theirs.origin):
        return cast(
            Input, replace(ours, count=ours.count + theirs.count, total=ours.total + theirs.total)
        )
    cause = f"the models made different features of {shown(ours.name)}"
    raise InputError(f"Cannot merge: {cause}.", column=ours.name)


def without(schema: Schema, values: Sequence[Any], counts: Any, narrows: bool) -> Schema:
    """Less the rows that have these values, and these counts of features that are not 0."""
    layout, inputs = Layout(schema), schema.inputs
    left, gone = (schema.counts - counts).tolist(), set[int]()
    for n, (column, own, places) in enumerate(zip(inputs, values, layout.places, strict=True)):
        if isinstance(column, Number) and places:
            if own.gaps.any():
                raise _refusal(column, "has a gap, and the mean that filled it is not kept")
            if column.origin and column.origin in own.values:
                raise _refusal(column, "began with gaps, and is measured from this row's value")
            total = column.total - float(own.values.sum())
            count = max(0, column.count - len(own.values))
            inputs[n] = replace(column, count=count, total=total * bool(count), guessed=False)
        elif isinstance(column, Calendar) and column.indicators:
            months = sum(1 << month for month, place in enumerate(places[-12:]) if left[place] > 0)
            inputs[n] = replace(column, months=months & column.months)
        elif isinstance(column, Category) and places:
            slots = [*zip(column.values, places, strict=False)]
            for text in column.new_values(own.texts, 1) + [t for t, p in slots if left[p] < 0]:
                raise _refusal(column, f"has {shown(text)} in more rows than were learned")
            kept = [text if left[p] else "" for text, p in slots if left[p] or not narrows]
            # It keeps one slot, since a column with none holds identifiers.
            empty = [p for _, p in slots if narrows and not left[p]][: column.slots - 1]
            inputs[n] = replace(column, values=kept, slots=column.slots - len(empty))
            gone.update(empty)
    stay = [place for place in range(len(left)) if place not in gone]
    owners, left = [layout.owners[p] for p in stay], [max(0, left[p]) for p in stay]
    return replace(schema.with_inputs(inputs), owners=owners, counts=left)


def require_categories(column: Category) -> None:
    if len(column.values) > MAX_CATEGORIES:
        raise InputError(
            f"Column {shown(column.name)} passes the limit of {MAX_CATEGORIES:,} categories with "
            f"{shown(column.values[MAX_CATEGORIES])}. ",
            Remedy.LEAVE_OUT,
            ", or group its rare values.",
            column=column.name,
        )


def _refusal(column: Input, fault: str) -> InputError:
    return InputError(
        f"Cannot take back these rows: column {shown(column.name)} {fault}.", column=column.name
    )
