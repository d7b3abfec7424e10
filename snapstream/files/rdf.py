"""N-Triples and Turtle: a subject is a record, its literals are fields, and its IRIs are edges."""

import gzip
import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO, cast
from urllib.parse import quote

import pyarrow as pa
from pyoxigraph import BlankNode, Literal, NamedNode, RdfFormat, parse, serialize
from pyoxigraph import Triple as Statement

from snapstream.errors import InputError
from snapstream.files.edges import Triple
from snapstream.files.fields import Fields
from snapstream.files.rows import FieldRows
from snapstream.files.tables import CHUNK_ROWS, reading
from snapstream.saving import written_whole
from snapstream.wire.limits import MAX_ATTRS_DEPTH, MAX_ID_BYTES

RDF_SUFFIXES = (".nt", ".ttl", ".nt.gz", ".ttl.gz")
SAME_AS = "http://www.w3.org/2002/07/owl#sameAs"

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_FIRST, _REST, _NIL = _RDF + "first", _RDF + "rest", NamedNode(_RDF + "nil")
_LOCAL_NAME = re.compile(r"([^#/:]+)[#/]*$")


def is_rdf(path: Path) -> bool:
    return path.name.lower().endswith(RDF_SUFFIXES)


def _format(path: Path) -> RdfFormat:
    return RdfFormat.TURTLE if ".ttl" in path.name.lower()[-7:] else RdfFormat.N_TRIPLES


class RdfGraph(FieldRows):
    """A whole file, in memory. A blank node that is used once, such as an address, is part of its owner."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.names = ["id"]
        self.ids: list[str] = []
        self.fields: list[Fields] = []
        self.edges: list[Triple] = []
        """Their targets need not be among the ids."""
        self._statements: dict[Any, dict[tuple[str, Any], None]] = defaultdict(dict)
        self._uses: Counter[BlankNode] = Counter()
        self._blank_ids: dict[BlankNode, str] = {}
        self._load()
        subjects = list(self._statements)
        # Parts come last: any that are left by then only own each other.
        for subject in sorted(subjects, key=lambda each: self._uses[each] == 1):
            if subject in self._statements:
                self.ids.append(self._id(subject))
                self.fields.append(self._describe(subject, self.ids[-1], 1))

    def _load(self) -> None:
        path = self._path
        with reading(path), pa.input_stream(path) as stream:
            data = stream.read().removeprefix(b"\xef\xbb\xbf")
        self._digest = hashlib.sha256(data).hexdigest()[:10]
        try:
            for quad in parse(data, _format(path), base_iri=path.resolve().as_uri()):
                self._statements[quad.subject][quad.predicate.value, quad.object] = None
                if isinstance(quad.object, BlankNode):
                    self._uses[quad.object] += 1
        except SyntaxError as error:
            raise self.error(f"this is not valid {_format(path).name} ({error.msg}); correct it") from None

    def _id(self, node: NamedNode | BlankNode) -> str:
        if isinstance(node, BlankNode):  # Its label means nothing outside this file.
            return self._blank_ids.setdefault(node, f"_:{self._digest}-{len(self._blank_ids)}")
        return self._checked(node.value)

    def _checked(self, iri: str) -> str:
        if len(iri.encode()) > MAX_ID_BYTES:
            raise self.error(f"the IRI {iri[:60]}... is over {MAX_ID_BYTES} bytes; shorten it")
        return iri

    def _is_part(self, node: Any) -> bool:
        return isinstance(node, BlankNode) and self._uses[node] == 1 and node not in self._blank_ids

    def _describe(self, subject: Any, owner: str, depth: int) -> Fields:
        if 2 * depth > MAX_ATTRS_DEPTH:  # Each level may take a list and a dict.
            raise self.error(f"the blank nodes of {owner} nest over {depth - 1} deep; give some an IRI")
        values: dict[str, list[Any]] = defaultdict(list)
        for predicate, target in self._statements.pop(subject, ()):
            for node in self._members(target):
                value: Any = None
                if isinstance(node, Literal):
                    value = node.value.strip()
                elif self._is_part(node):
                    value = self._describe(node, owner, depth + 1)
                elif isinstance(node, NamedNode | BlankNode):
                    self.edges.append((owner, self._checked(predicate), self._id(node)))
                if value:
                    values[_local_name(predicate)].append(value)
        return {name: _one_or_list(found) for name, found in values.items()}

    def _members(self, node: Any) -> Iterator[Any]:
        """Those of a collection, or else the node itself."""
        while self._is_part(node) and {_FIRST, _REST} == set(
            cell := dict(self._statements.get(node, {}).keys())
        ):
            del self._statements[node]
            yield cell[_FIRST]
            node = cell[_REST]
        if node != _NIL:
            yield node

    def chunks(self, without: str | None = None) -> Iterator[list[Fields]]:
        return (self.fields[start : start + CHUNK_ROWS] for start in range(0, len(self.fields), CHUNK_ROWS))

    def keys(self, name: str) -> pa.ChunkedArray:
        return pa.chunked_array([self.ids], pa.string())

    def error(self, message: str, row: int | None = None) -> InputError:
        subject = "" if row is None else f", <{self.ids[row]}>"
        return InputError(f"{self._path}{subject}: {message}.")


def _local_name(predicate: str) -> str:
    """So that foaf:name in one source and schema:name in another are one field."""
    found = _LOCAL_NAME.search(predicate)
    return found[1] if found else predicate


def _one_or_list(values: list[Any]) -> Any:
    """In one order however the file was written, and once for all the languages that spell it alike."""
    distinct = [value for _, value in sorted({str(value): value for value in values}.items())]
    return distinct[0] if len(distinct) == 1 else distinct


def write_triples(path: Path, triples: Iterable[Triple]) -> int:
    """Writes each source, relation and target as IRIs, whole or not at all, and counts them."""
    count = 0

    def statements() -> Iterator[Statement]:
        nonlocal count
        for source, relation, target in triples:
            count += 1
            yield Statement(_iri(source, "id"), _iri(relation, "relation"), _iri(target, "id"))

    packed = path.suffix.lower() == ".gz"
    with written_whole(path) as file, gzip.open(file, "wb") if packed else nullcontext(file) as output:
        serialize(statements(), cast(BinaryIO, output), _format(path))
    return count


def write_same_as(path: Path, members: Iterable[tuple[str, object]]) -> int:
    """From each record's id and entity: an owl:sameAs from every record to its entity's first."""
    first: dict[object, str] = {}
    return write_triples(
        path, ((id, SAME_AS, first[entity]) for id, entity in members if first.setdefault(entity, id) != id)
    )


def _iri(name: str, kind: str) -> NamedNode:
    """The IRI that a name is, with or without its source before it, or else one made from the name."""
    for candidate in (name, name.partition("/")[2]):
        try:
            return NamedNode(candidate)
        except ValueError:
            continue
    return NamedNode(f"urn:snapstream:{kind}:{quote(name)}")
