"""The hand-written loop on JSON records, with scikit-learn's HashingVectorizer for their trigrams."""

import msgspec
import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from benchmarks.peers.loop import run_loop
from benchmarks.peers.work import MODEL, outputs, with_origins
from snapstream.wire.parsing import pack

vectoriser = HashingVectorizer(
    analyzer="char",
    ngram_range=(3, 3),
    strip_accents="unicode",
    n_features=MODEL.width,
    alternate_sign=False,
    dtype=np.float32,
)


def route_records(values, origins):
    """All of a record's fields are hashed as one text, which is less work than weighing each."""
    entities = list(map(msgspec.json.decode, values))
    matrix = vectoriser.transform(" ".join(map(str, each["attrs"].values())) for each in entities)
    attrs = [msgspec.Raw(pack(each["attrs"])) for each in entities]
    return outputs([each["id"] for each in entities], matrix, attrs, origins, [None] * len(attrs))


if __name__ == "__main__":
    run_loop(with_origins(route_records))
