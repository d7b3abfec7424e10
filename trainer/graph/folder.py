"""What a graph folder holds besides the graph: labels, arrivals and true matches."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from snapstream.files.entities import FEATURE_SUFFIXES, Entities, read_all_entities
from snapstream.files.ids import Ids, as_text, rows_of_known
from snapstream.files.records import RECORD_SUFFIXES, Records
from snapstream.files.tables import TABLE_SUFFIXES, open_table
from trainer.graph.graph import Graph
from trainer.graph.labels import read_labels
from trainer.graph.reading import Folder, find_file, read_sourced_records

ARRIVAL_ID_PREFIX = "arrival-"


def load_labels(folder: Folder, graph: Graph) -> np.ndarray | None:
    """A class for each entity, -1 where unknown."""
    path = find_file(folder, "labels", (".npy", *TABLE_SUFFIXES))
    return read_labels(path, graph) if path else None


def load_arrivals(
    folder: Folder,
    *,
    id_column: str | None = None,
    features_column: str | None = None,
    columns: Sequence[str] | None = None,
) -> Entities | None:
    """The entities to stream, with a table's features in the order of `columns`.

    Without ids of their own they are arrival-0, arrival-1 and so on, since plain row numbers would be
    taken for updates of the graph's entities.
    """
    path = find_file(folder, "arrivals", FEATURE_SUFFIXES)
    if path is None:
        return None
    return read_all_entities(
        path,
        id_column=id_column,
        features_column=features_column,
        attrs_path=find_file(folder, "arrival-attrs", TABLE_SUFFIXES),
        columns=columns,
        id_prefix=ARRIVAL_ID_PREFIX,
    )


def load_arriving_records(folder: Folder, id_column: str | None = None) -> Records | None:
    """The same for a graph of records."""
    path = find_file(folder, "arrivals", RECORD_SUFFIXES)
    if path is None:
        return None
    read = read_sourced_records(path, id_column).records
    return replace(read, ids=Ids.numbered(0, len(read), ARRIVAL_ID_PREFIX)) if read.numbered else read


def load_matches(folder: Folder, graph: Graph, arrivals: Entities | Records) -> np.ndarray | None:
    """A row for each true duplicate: the arrival's row, then the known entity's."""
    path = find_file(folder, "matches", TABLE_SUFFIXES)
    if path is None:
        return None
    table = open_table(path)
    sides = []
    for side, ids in (("arrival", arrivals.ids), ("known", graph.ids)):
        column = table.find(f"{side}_id", side)
        if column is None:
            column, ids = table.find(f"{side}_row"), Ids.numbered(0, len(ids))
        if column is None:
            raise table.error("name the columns arrival_id,known_id or arrival_row,known_row")
        sides.append(rows_of_known(ids, table, as_text(table, column, table.read([column])[0])))
    if not len(sides[0]):
        raise table.error("there are no matches; list some, or remove the file")
    return np.column_stack(sides).astype(np.int64)
