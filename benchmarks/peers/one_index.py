"""A confluent-kafka loop that searches one index, and adds to it: `python -m ...one_index FILE`."""

import sys
from pathlib import Path

import faiss
import msgspec
import numpy as np
from scipy import sparse
from sparse_dot_topn import sp_matmul_topn

from benchmarks.peers.loop import run_loop
from benchmarks.peers.work import CONNECTION, MODEL, PARTITIONS
from snapstream.wire.records import Outgoing

TOP = 5


class Entity(msgspec.Struct, gc=False):
    id: str
    features: bytes = b""
    attrs: dict = {}


class FaissIndex:
    def __init__(self, path):
        faiss.omp_set_num_threads(1)
        self._index = faiss.read_index(str(path))

    def search_and_add(self, entities):
        rows = np.frombuffer(bytearray().join(each.features for each in entities), "<f4")
        faiss.normalize_L2(rows := rows.reshape(len(entities), -1))
        scores, found = self._index.search(rows, TOP)
        self._index.add(rows)
        return zip(found.tolist(), scores.tolist(), strict=True)


class ExactIndex:
    """An inverted index of the known records, and a small one of those that came since."""

    def __init__(self, path):
        self._known = sparse.csr_matrix(sparse.load_npz(path).T)
        self._later = sparse.csr_matrix((0, MODEL.width), dtype=np.float32)

    def search_and_add(self, entities):
        rows = sparse.csr_matrix(MODEL.scaling.apply(MODEL.featurise([each.attrs for each in entities])))
        found = sp_matmul_topn(rows, self._known, TOP)
        if self._later.shape[0]:
            found = sparse.hstack([found, sp_matmul_topn(rows, self._later.T.tocsr(), TOP)], "csr")
        self._later = sparse.vstack([self._later, rows], "csr")
        ends = found.indptr[1:-1]
        for columns, scores in zip(np.split(found.indices, ends), np.split(found.data, ends), strict=True):
            best = np.argsort(-scores)[:TOP]
            yield columns[best].tolist(), scores[best].tolist()


def main(path):
    index = ExactIndex(path) if path.suffix == ".npz" else FaissIndex(path)
    decode = msgspec.msgpack.Decoder(Entity).decode

    def route(messages):
        entities = [decode(each.value()) for each in messages]
        answers = (
            {
                "id": entity.id,
                "candidates": [{"id": row, "score": score} for row, score in zip(*found, strict=True)],
            }
            for entity, found in zip(entities, index.search_and_add(entities), strict=True)
        )
        keys, partitions = [each.id for each in entities], np.arange(len(entities)) % PARTITIONS
        return [Outgoing(CONNECTION.topic("matches"), keys, map(msgspec.json.encode, answers), partitions)]

    print("Ready", flush=True)
    run_loop(route)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
