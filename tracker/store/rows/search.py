"""Rows of the records that every kind of search writes."""

from collections.abc import Iterator

from sqlalchemy import delete

from tracker.records.search import StoredArray, Zones
from tracker.store.blobs import pack_array
from tracker.store.rows.base import Change, Context, InOrder, row, to_rows
from tracker.store.schema.searches import arrays, zones


@to_rows.register
def _zones(record: Zones, context: Context) -> Iterator[Change]:
    for position, label in enumerate(record.labels):
        x, y = (None, None) if record.coordinates is None else record.coordinates[position]
        yield row(zones, search_id=context.search_id, position=position, zone=label, x=x, y=y)


@to_rows.register
def _array(record: StoredArray, context: Context) -> Iterator[Change]:
    """An array replaces one of the same name, so a resumed search may write it again."""
    key = {"run_id": record.run_id, "name": record.name}
    new = row(arrays, **key, search_id=context.search_id, data=pack_array(record.values))
    yield InOrder([delete(arrays).filter_by(**key), new])
