"""From the bytes of a followed topic to changes. The events have the shapes that Debezium 3.3 writes."""

import base64
import json
import threading
from datetime import date
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from snapstream.brokers.apache import free_port
from snapstream.errors import BrokerError
from snapstream.operations.follow_avro import RegistryAvro
from snapstream.operations.follow_changes import Change, ChangeReader, FieldRoles
from snapstream.operations.follow_formats import UNAVAILABLE, decode_key, decode_value
from snapstream.wire.limits import Refusal

SNAPSHOT = json.loads(Path(__file__).with_name("snapshot-event.json").read_text("utf-8"))
ANN = {"id": 1, "name": "Ann", "code": 9, "boss": None}
KEY_ONLY = {"id": 1, "name": "", "code": 0, "boss": None}


def event(op, before=None, after=None):
    return {"before": before, "after": after, "source": {"connector": "postgresql"}, "op": op, "ts_ms": 1}


def changes(*records, avro=None, **roles):
    reader, found = ChangeReader(FieldRoles(**roles)), []
    for record in records:
        key, value = (
            each if each is None or type(each) is bytes else json.dumps(each).encode() for each in record
        )
        found += reader.read(0, decode_key(key, avro), None if value is None else decode_value(value, avro))
    return found


def test_a_snapshot_with_its_schema_has_its_dates_and_decimals_as_people_write_them():
    fields = {
        "name": "Zoë Müller",
        "code": 9,
        "born": "1999-01-02",
        "seen": "2020-01-02 03:04:05",
        "at": "2020-01-02T03:04:05.000000Z",
        "paid": "-12.50",
        "score": "1.25",
        "extra": {"a": ["b"]},
    }
    found = changes((SNAPSHOT["key"], SNAPSHOT["value"]), source="crm", edges={"boss": "staff"})
    assert found == [Change("crm/1", fields, frozenset({("boss", "staff/2")}))]


def test_an_insert_an_update_and_a_change_of_key():
    assert changes(
        ({"id": 1}, event("c", after=ANN)),
        ({"id": 1}, event("u", after=ANN | {"name": "Anne"})),
        ({"id": 1}, event("d", before=KEY_ONLY)),
        ({"id": 1}, None),
        ({"id": 7}, event("c", after=ANN | {"id": 7})),
        ({"id": 8}, None),
        kept=["name"],
    ) == [
        Change("1", {"name": "Ann"}),
        Change("1", {"name": "Anne"}),
        Change("1", None),
        Change("7", {"name": "Ann"}),
        Change("8", None),
    ]


def test_an_id_that_is_not_the_key_follows_whole_old_rows():
    moved = ANN | {"code": 5, "name": UNAVAILABLE}
    assert changes(
        ({"id": 1}, event("u", ANN, moved)),
        ({"id": 1}, event("d", ANN | {"code": 5})),
        ({"id": 1}, None),
        ids=["code"],
    ) == [Change("9", None), Change("5", {"id": 1, "name": "Ann"}), Change("5", None)]


@pytest.mark.parametrize(
    ("key", "value", "roles", "change"),
    [
        (b"UK", {"ID": 5, "a": "x"}, {}, Change("5", {"a": "x"})),
        (b"007", {"a": "x", "b": None}, {}, Change("007", {"a": "x"})),
        ("quoted", None, {"source": "s"}, Change("s/quoted", None)),
        (b"\0\0\0\0\0\0\0\1", {"id": 1, "a": "x"}, {}, Change("1", {"a": "x"})),
        (None, {"who": {"no": 5, "a": "x"}}, {"ids": ["who.no"]}, Change("5", {"who": {"a": "x"}})),
        (
            {"a": "x:y", "b": 2},
            event("r", after={"a": "x:y", "b": 2}),
            {},
            Change("x%3Ay:2", {"a": "x:y", "b": 2}),
        ),
        ({"id": 1}, ANN | {"__deleted": "false", "__op": "c"}, {}, Change("1", {"name": "Ann", "code": 9})),
        ({"id": 1}, KEY_ONLY | {"__deleted": "true"}, {}, Change("1", None)),
        (
            None,
            {"id": 1, "a": "x", "cites": [2, "b", None]},
            {"edges": {"cites": None}},
            Change("1", {"a": "x"}, frozenset({("cites", "2"), ("cites", "b")})),
        ),
    ],
)
def test_ids_fields_and_edges(key, value, roles, change):
    assert changes((key, value), **roles) == [change]


@pytest.mark.parametrize(
    ("records", "roles", "message"),
    [
        ([(None, b"{")], {}, "neither JSON nor Avro"),
        ([(None, b"[" * 100_000)], {}, "neither JSON nor Avro"),
        ([(None, b"\0\0\0\0\1a")], {}, "--schema-registry"),
        ([(b"1", [1])], {}, "not a map"),
        ([(None, {"a": 1})], {}, "lacks its id"),
        ([(b"1", {"a": 1})], {"ids": ["sku"]}, r"lacks its id \(sku\)"),
        ([(None, {"id": "x" * 2000})], {}, "2000 bytes"),
        ([(b"1", {"a": "x" * 70_000})], {}, "the limit is 65536"),
        ([(b"1", b'{"a":' * 20 + b"1" + b"}" * 20)], {}, "nested over 16"),
        ([(b"1", {"a": {"b": 1}})], {"edges": {"a": None}}, "must hold an id"),
        ([(b"1", {"id": 5}), (b"1", None)], {}, "keys are not its records' ids"),
        ([(None, event("t"))], {}, "truncation"),
        ([({"id": 1}, event("d", KEY_ONLY))], {"ids": ["code"]}, "REPLICA IDENTITY FULL"),
        ([({"id": 1}, event("u", None, ANN | {"name": UNAVAILABLE}))], {}, "long value of 'name'"),
        ([(b"1", {"schema": {"name": "io.debezium.time.Date"}, "payload": "x"})], {}, "does not fit"),
    ],
)
def test_what_cannot_be_followed_is_refused(records, roles, message):
    with pytest.raises(Refusal, match=message):
        changes(*records, **roles)


def record_of(name, /, **types):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": name, "type": of} for name, of in types.items()],
    }


def test_avro_through_the_mock_registry():
    client = SchemaRegistryClient.new_client({"url": "mock://registry"})

    def encode(side, schema, value):
        return AvroSerializer(client, json.dumps(schema))(value, SerializationContext(schema["name"], side))

    row = record_of(
        "Value",
        id="int",
        born=["null", {"type": "int", "connect.name": "io.debezium.time.Date"}],
        joined={"type": "int", "logicalType": "date", "connect.name": "org.apache.kafka.connect.data.Date"},
        paid={"type": "bytes", "logicalType": "decimal", "scale": 2, "precision": 8},
    )
    envelope = record_of("Envelope", before=["null", row], after=["null", "Value"], op="string")
    after = {"id": 1, "born": 10593, "joined": date(2020, 1, 2), "paid": Decimal("1.25")}
    key = encode(MessageField.KEY, record_of("Key", id="int"), {"id": 1})
    value = encode(MessageField.VALUE, envelope, {"before": None, "after": after, "op": "c"})
    avro = RegistryAvro(client)
    assert changes((key, value), (key, None), avro=avro) == [
        Change("1", {"born": "1999-01-02", "joined": "2020-01-02", "paid": "1.25"}),
        Change("1", None),
    ]
    with pytest.raises(Refusal, match="does not fit schema"):
        avro.decode(value[:-3])
    with pytest.raises(Refusal, match="no Avro schema with the id 99"):
        avro.decode(b"\0\0\0\0\x63a")


def test_a_registry_that_is_down_stops_us_and_refuses_nothing():
    client = SchemaRegistryClient({"url": f"http://127.0.0.1:{free_port()}", "max.retries": 0})
    with pytest.raises(BrokerError, match="Cannot get schema 1"):
        changes((b"\0\0\0\0\1a", None), avro=RegistryAvro(client))


def test_a_registry_is_asked_once_with_the_url_s_password():
    asked = []

    class Registry(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(base64.b64decode(self.headers["Authorization"].split()[1]))
            is_known = self.path.startswith("/schemas/ids/1")
            schema = {"schema": json.dumps(record_of("Row", name="string"))}
            self.send_response(200 if is_known else 401)
            self.end_headers()
            self.wfile.write(
                json.dumps(schema if is_known else {"error_code": 401, "message": "No"}).encode()
            )

    with HTTPServer(("127.0.0.1", 0), Registry) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        avro = RegistryAvro.at(f"http://me:secret@127.0.0.1:{server.server_port}")
        assert changes(*[(b"7", b"\0\0\0\0\1\6Ann")] * 2, avro=avro) == [Change("7", {"name": "Ann"})] * 2
        assert asked == [b"me:secret"]
        with pytest.raises(BrokerError, match="401") as denied:
            avro.decode(b"\0\0\0\0\2a")
        assert "secret" not in str(denied.value)
        server.shutdown()
