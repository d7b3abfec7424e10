"""Public benchmark graphs, fetched from their pinned origins and written as graph folders."""

import hashlib
import http.client
import io
import json
import tempfile
import urllib.request
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import scipy.io
from scipy import sparse

from snapstream.errors import InputError, SnapstreamError
from trainer.graph.graph import Graph, edge_matrix

TIMEOUT_SECONDS = 30
MAX_BYTES = 8 << 20


class DownloadError(SnapstreamError):
    """A data set could not be fetched, or is not the pinned one."""

    retriable = True


@dataclass(frozen=True)
class PinnedFile:
    repo: str
    commit: str
    path: str
    sha256: str


@dataclass(frozen=True)
class Dataset:
    citation: str
    files: tuple[PinnedFile, ...]
    parse: Callable[..., tuple[Graph, np.ndarray]]
    """From the bytes of each file to the graph and its labels."""


def _parse_acm(content: bytes) -> tuple[Graph, np.ndarray]:
    arrays = scipy.io.loadmat(io.BytesIO(content), variable_names=["feature", "label", "PAP", "PLP"])
    graph = Graph(sparse.csr_array(arrays["feature"]), {name: arrays[name] for name in ("PAP", "PLP")})
    return graph, arrays["label"].argmax(axis=1)


def _parse_webkb(pages: bytes, links: bytes) -> tuple[Graph, np.ndarray]:
    # A line is an id, the comma-separated words and a label, with tabs between the three.
    rows = np.loadtxt(io.BytesIO(pages.replace(b",", b"\t")), dtype=np.int64, skiprows=1)
    rows = rows[rows[:, 0].argsort()]
    sources, targets = np.loadtxt(io.BytesIO(links), dtype=np.int64, skiprows=1).T
    graph = Graph(sparse.csr_array(rows[:, 1:-1]), {"LINK": edge_matrix(sources, targets, len(rows))})
    return graph, rows[:, -1]


def _webkb(university: str, pages_sha256: str, links_sha256: str) -> Dataset:
    origin = "graphdml-uiuc-jlu/geom-gcn", "f1fc0d14b3b019c562737240d06ec83b07d16a8f"
    return Dataset(
        "CMU WebKB (Craven et al. 1998); Pei, Wei, Chang, Lei, Yang. Geom-GCN. ICLR 2020",
        (
            PinnedFile(*origin, f"new_data/{university}/out1_node_feature_label.txt", pages_sha256),
            PinnedFile(*origin, f"new_data/{university}/out1_graph_edges.txt", links_sha256),
        ),
        _parse_webkb,
    )


DATASETS = {
    "acm": Dataset(
        "Wang et al. Heterogeneous Graph Attention Network. WWW 2019; Fan et al. O2MAC. WWW 2020",
        (
            PinnedFile(
                "googlebaba/WWW2020-O2MAC",
                "f663628eddd253c23c5c60f5a098c1ad38e92e6d",
                "data/ACM3025.mat",
                "b10e486a49892307a56a3d9ad48128a948d2bf2da19db9e6e7f79c6622529fdc",
            ),
        ),
        _parse_acm,
    ),
    "texas": _webkb(
        "texas",
        "cf5a3ca346cdd1210b8342e22517fcbbdae658065b7a3145f59350e50e6236a3",
        "0fe85183243a78cbee9b85a684f8240963d04d1020d10e9cd2b8cfb25e33b476",
    ),
    "wisconsin": _webkb(
        "wisconsin",
        "a32b0aa38d42f0d36841e8a8cb646d197f0ff33a182ac75a2b4476aeed3c7e4b",
        "ebd213511c88fce1eda450c2f920600c4b8cbb38f02384856bcc47c6ec1807ae",
    ),
}


def fetch(name: str, folder: Path, origin: str) -> Graph:
    """Writes the folder whole or not at all. `origin` serves each file at REPO/COMMIT/PATH."""
    if name not in DATASETS:
        raise InputError(f"There is no data set {name!r}; choose {', '.join(DATASETS)}.")
    if not origin.startswith(("https://", "http://")):
        raise InputError(f"{origin!r} is no web address; give --mirror one that starts with https://.")
    dataset, target = DATASETS[name], folder.resolve()
    try:
        if target.exists() and (not target.is_dir() or any(target.iterdir())):
            raise InputError(f"{folder} already exists; remove it, or choose another folder with -o.")
        graph, labels = dataset.parse(*(_download(origin, file) for file in dataset.files))
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".") as scratch:
            _write(Path(scratch, name), dataset, graph, labels)
            Path(scratch, name).replace(target)
    except OSError as error:
        raise InputError(f"{folder} cannot be written ({error.strerror}); choose another with -o.") from None
    return graph


def _download(origin: str, file: PinnedFile) -> bytes:
    url = f"{origin.rstrip('/')}/{file.repo}/{file.commit}/{file.path}"
    try:
        with urllib.request.urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            content: bytes = response.read(MAX_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise DownloadError(
            f"{url} could not be fetched ({error}); check the network, or use --mirror."
        ) from None
    if hashlib.sha256(content).hexdigest() != file.sha256:
        raise DownloadError(f"{url} does not have its pinned SHA-256; try again, or use another --mirror.")
    return content


def _write(folder: Path, dataset: Dataset, graph: Graph, labels: np.ndarray) -> None:
    (folder / "relations").mkdir(parents=True)
    sparse.save_npz(folder / "features.npz", graph.features)
    np.save(folder / "labels.npy", labels)
    for name, edges in graph.relations.items():
        sparse.save_npz(folder / "relations" / f"{name}.npz", edges.tocsr())
    source = {
        "citation": dataset.citation,
        "licence": "none stated in the repository",
        "files": [asdict(file) for file in dataset.files],
    }
    (folder / "SOURCE.json").write_text(json.dumps(source, indent=1))
