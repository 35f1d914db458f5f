"""Where a schema's inputs are among the columns of a table."""

from kforward._base.errors import InputError, Remedy
from kforward._table.notes import listed
from kforward._table.raw import Raw
from kforward._table.schema import Schema
from kforward._table.words import name_key, tidy


def places_in(raw: Raw, schema: Schema, owner: str) -> list[int | None]:
    """By name if both have names, and otherwise by position. None is a key that dicts lack."""
    wanted = [column.name for column in schema.inputs]
    if raw.names is None or (schema.by_position and not raw.from_dicts):
        if len(raw.columns) != len(wanted):
            raise InputError(
                f"{raw.title} has {len(raw.columns)} features, but {owner} is expecting "
                f"{len(wanted)} features as input. Pass the columns that it learned, or ",
                Remedy.START_AGAIN,
                ".",
            )
        return [*range(len(wanted))]
    if schema.by_position and len(raw.names) == len(wanted) and not {*wanted} & {*raw.names}:
        return [*range(len(wanted))]
    free = {name: place for place, name in enumerate(raw.names)}
    if len(free) < len(raw.names):
        name = next(name for n, name in enumerate(raw.names) if free[name] != n)
        raise InputError(f"Two columns are called {name!r:.60}. Rename one.", column=name)
    places = [free.pop(name, None) for name in wanted]
    for n, name in enumerate(wanted):
        if places[n] is None and (alike := [other for other in free if _key(other) == _key(name)]):
            places[n] = free.pop(alike[0]) if len(alike) == 1 else None
    absent = [name for name, place in zip(wanted, places, strict=True) if place is None]
    if schema.time_was_index and schema.time in absent:
        raise InputError(
            f"{raw.title} has no times, which {owner} learned from the index. Give them as an "
            f"index, or as the column {schema.time!r}.",
            column=schema.time,
        )
    allowed = {_key(column.name) for column in schema.columns if column.kind == "unused"}
    unknown = [name for name in free if _key(name) not in {*allowed, _key(schema.target or "")}]
    # A model that knows its target came from a file, whose other columns do no harm. But beside a
    # key that is left out, an unknown one may be a slip of the keys.
    if (absent and not raw.from_dicts) or (unknown and (absent or schema.target is None)):
        lacks = [f"lacks the columns {listed(absent, 10)}"] * bool(absent)
        has = [f"has the unknown columns {listed(unknown, 10)}"] * bool(unknown)
        advice = " Give a key that comes later as None in the first row." * raw.from_dicts
        raise InputError(
            f"{raw.title} {' and '.join(lacks + has)}. The feature names should match those that "
            f"{owner} learned; their order is free.{advice}",
            column=(unknown + absent if raw.from_dicts else absent + unknown)[0],
        )
    return places


def _key(name: str) -> str:
    return name_key(tidy(name))
