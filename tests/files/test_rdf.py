import gzip

import pyoxigraph
import pytest

from snapstream.errors import InputError
from snapstream.files.rdf import SAME_AS, write_same_as, write_triples
from snapstream.files.records import read_records

EX = "http://example.org/"
TURTLE = """\ufeff@prefix : <http://example.org/> .
@prefix foaf: <http://xmlns.com/foaf/0.1/> .
:ann a :Person ; foaf:name "Zoë"@fr, "Zoe"@en, "Zoe"@de ; :born 1999 ; foaf:knows :bo, :bo ;
    :address [ :street "High St" ; :city :leeds ] ; :likes ( "tea" :bo ) .
:bo :id "B-7" ; foaf:knows :ann .
:leeds :label "Leeds" ; :twin () .
"""


def read(tmp_path, text, name="graph.ttl"):
    (tmp_path / name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    return read_records(tmp_path / name)


@pytest.mark.parametrize("name", ["graph.ttl", "graph.nt", "GRAPH.NT.gz"])
def test_literals_are_fields_and_iris_are_edges(tmp_path, name):
    text = TURTLE
    if "ttl" not in name:
        statements = pyoxigraph.parse(TURTLE[1:], pyoxigraph.RdfFormat.TURTLE)
        text = pyoxigraph.serialize(statements, format=pyoxigraph.RdfFormat.N_TRIPLES).decode()
    records = read(tmp_path, text, name)
    assert dict(zip(records.ids, records.fields, strict=True)) == {
        EX + "ann": {
            "name": ["Zoe", "Zoë"],
            "born": "1999",
            "address": {"street": "High St"},
            "likes": "tea",
        },
        EX + "bo": {"id": "B-7"},
        EX + "leeds": {"label": "Leeds"},
    }
    assert (EX + "ann", "http://www.w3.org/1999/02/22-rdf-syntax-ns#type", EX + "Person") in records.edges
    assert len(records.edges) == 5
    assert {name: matrix.toarray().tolist() for name, matrix in records.relations().items()} == {
        "http://xmlns.com/foaf/0.1/knows": [[0, 1, 0], [1, 0, 0], [0, 0, 0]],
        EX + "city": [[0, 0, 1], [0, 0, 0], [0, 0, 0]],
        EX + "likes": [[0, 1, 0], [0, 0, 0], [0, 0, 0]],
    }


def test_blank_records_keep_their_ids_and_never_share_another_file_s(tmp_path):
    text = '[] <p:name> "Ann" . _:a <p:knows> _:b . _:b <p:knows> _:a ; <p:name> "Bo" .'
    first, again, other = (read(tmp_path, text + end) for end in ("", "", " # Another file."))
    assert first.fields == [{"name": "Ann"}, {"knows": {"name": "Bo"}}]
    assert first.ids == again.ids
    assert not set(first.ids) & set(other.ids)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<a:a> <p:p> "x" .\n<a:b> <p:p> "y .', "not valid Turtle.*line 2"),
        ("<a:a> " + "<p:p> [ " * 9 + "<p:p> 1 " + "]" * 9 + ".", "nest over 8 deep"),
        (f'<a:{"a" * 1024}> <p:p> "x" .', "over 1024 bytes"),
        ("# Nothing.", "no records"),
    ],
    ids=["syntax", "depth", "length", "empty"],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize("name", ["out.nt", "out.ttl", "out.nt.gz"])
def test_any_name_is_written_as_an_iri(tmp_path, name):
    triples = [(f"wiki/{EX}ann", EX + "knows", EX + "bo"), ("buy/5", "bought with", 'a> <b> "c')]
    assert write_triples(tmp_path / name, triples) == 2
    assert read_records(tmp_path / name).edges == [
        (EX + "ann", EX + "knows", EX + "bo"),
        (
            "urn:snapstream:id:buy/5",
            "urn:snapstream:relation:bought%20with",
            "urn:snapstream:id:a%3E%20%3Cb%3E%20%22c",
        ),
    ]


def test_each_record_is_the_same_as_its_entity_s_first(tmp_path):
    members = [(EX + name, entity) for name, entity in zip("abcd", [7, 8, 7, 7], strict=True)]
    assert write_same_as(tmp_path / "same.nt", members) == 2
    assert read_records(tmp_path / "same.nt").edges == [(EX + each, SAME_AS, EX + "a") for each in "cd"]
