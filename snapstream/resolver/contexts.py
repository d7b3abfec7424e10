"""What scoring a further pair needs to know of a record's earlier candidates, as a few bytes."""

from collections.abc import Sequence

import numpy as np

RIVAL = np.dtype([("record", "<u4"), ("source", "<u4"), ("similarity", "<f4"), ("log_odds", "<f4")])
"""One of the record's two best candidates in a source. Its id and its source are hashed."""
NO_CONTEXT = bytes(4)


def packed(crowd: np.ndarray, owners: np.ndarray, rivals: np.ndarray) -> list[bytes]:
    """Each record's context, from its crowd's similarity and the rivals that it owns."""
    crowds = crowd.astype("<f4").tobytes()
    rows = rivals[np.argsort(owners, kind="stable")].tobytes()
    ends = (np.cumsum(np.bincount(owners, minlength=len(crowd))) * RIVAL.itemsize).tolist()
    return [
        crowds[4 * place : 4 * place + 4] + rows[start:end]
        for place, (start, end) in enumerate(zip([0, *ends], ends, strict=False))
    ]


def unpacked(contexts: Sequence[bytes]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Undoes `packed`. An empty context has no crowd and no rivals."""
    crowd = np.frombuffer(b"".join(context[:4] or NO_CONTEXT for context in contexts), "<f4")
    owners = np.arange(len(contexts)).repeat([len(context) // RIVAL.itemsize for context in contexts])
    return crowd, owners, np.frombuffer(b"".join(context[4:] for context in contexts), RIVAL)
