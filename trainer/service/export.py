"""The topics as a graph folder. They are read into a store of their own, as a trainer would read them."""

import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy import sparse

from snapstream.errors import InputError, ModelError
from snapstream.kafka.cluster import Cluster
from snapstream.kafka.reader import Reader
from snapstream.model import Model
from snapstream.model.rows import Rows, stacked
from snapstream.registry.registry import Registry
from snapstream.wire.graph import decode_block
from trainer.graph.entity_lines import ENTITY_LINES, EntityLine
from trainer.service.graphs import relations_among
from trainer.service.ingest import Ingest
from trainer.service.store import Store
from trainer.service.stored import Form, fields_of, vectors_of

_EDGE_COLUMNS = pa.schema([(name, pa.string()) for name in ("source", "relation", "target")])
_EDGES_AT_ONCE = 1 << 18
_as_lines = msgspec.json.Encoder(enc_hook=str).encode_lines


def live_model(cluster: Cluster) -> Model:
    with Registry(cluster) as registry:
        if registry.catalogue.live is None:
            raise ModelError("No model is live yet; send some entities while `snapstream trainer` runs.")
        return registry.load(registry.catalogue.live.version)


def export_graph(cluster: Cluster, folder: Path) -> tuple[int, int]:
    """The folder appears whole or not at all. Returns how many entities and edges it holds."""
    cluster.require("er", "edges", "graph")
    model = live_model(cluster)
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; name a new folder.")
        with TemporaryDirectory(prefix=".export-", dir=folder.resolve().parent) as scratch:
            (partial := Path(scratch, "graph")).mkdir()
            with closing(Store(Path(scratch, "store"))) as store:
                store.form = Form.of(model)
                _read_topics(cluster, store)
                counts = _write_folder(store, model, partial)
            partial.replace(folder.resolve())
    except (OSError, sqlite3.OperationalError) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{folder} cannot be written ({cause}); choose another place.") from None
    return counts


def _read_topics(cluster: Cluster, store: Store) -> None:
    ends = cluster.offsets("graph")
    with Reader(cluster.connection, dict.fromkeys(ends)) as reader:
        blocks = {each.key: each.value for fetched in reader.past(ends) for each in fetched.records}
    for block in filter(None, map(decode_block, filter(None, blocks.values()))):
        sources, targets = store.entity_rows(block.ids)[block.pairs].T
        relations = store.relation_rows([block.relation]).repeat(len(sources))
        store.add_edges(np.column_stack([sources, relations, targets]), from_graph=True)
    with closing(Ingest(cluster, store, None)) as ingest:
        ends = ingest.survey()
        while not ingest.reached(ends):
            ingest.step(0.1, None)
            store.commit()


def _write_folder(store: Store, model: Model, folder: Path) -> tuple[int, int]:
    rows: list[int] = []
    ids: list[str] = []
    vectors: list[Rows] = []
    with (folder / ENTITY_LINES).open("wb") as lines:
        for batch in store.live():
            entities = list(batch.values())
            rows += batch
            ids += [each.id for each in entities]
            described = zip(entities, fields_of(entities), strict=True)
            lines.write(
                _as_lines(
                    [
                        EntityLine(each.id, attrs, each.source, bool(each.distinct))
                        for each, attrs in described
                    ]
                )
            )
            if not model.takes_records:
                vectors.append(vectors_of(entities, model.width))
    if not rows:
        raise InputError("There are no entities to export; a worker must have routed some first.")
    if vectors:
        _write_features(stacked(vectors), ids, model.columns, folder)
    return len(rows), _write_edges(relations_among(store, rows), pa.array(ids), folder / "edges.parquet")


def _write_features(features: Rows, ids: list[str], columns: tuple[str, ...] | None, folder: Path) -> None:
    if not isinstance(features, np.ndarray):
        sparse.save_npz(folder / "features.npz", features)
    elif columns:
        pq.write_table(pa.table([ids, *features.T], ["id", *columns]), folder / "features.parquet")
    else:
        np.save(folder / "features.npy", features)


def _write_edges(relations: dict[str, sparse.coo_array], ids: pa.Array, path: Path) -> int:
    if not relations:
        return 0
    with pq.ParquetWriter(path, _EDGE_COLUMNS) as writer:
        for name, edges in relations.items():
            edges.sum_duplicates()
            for start in range(0, edges.nnz, _EDGES_AT_ONCE):
                sources, targets = (ids.take(end[start : start + _EDGES_AT_ONCE]) for end in edges.coords)
                writer.write_table(
                    pa.table([sources, pa.repeat(name, len(sources)), targets], schema=_EDGE_COLUMNS)
                )
    return sum(edges.nnz for edges in relations.values())
