"""One prefix on a broker, with real snapstream processes, read back through an independent client."""

import os
import re
import secrets
import signal
import subprocess
import threading
import time
import urllib.error
import urllib.request
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import confluent_kafka
import msgpack
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource
from prometheus_client.parser import text_string_to_metric_families

from snapstream import Connection, Producer
from snapstream.kafka.cluster import Cluster
from snapstream.registry.registry import Registry
from tests.support.needs import SNAPSTREAM
from tests.support.samples import rows


def wait_for(condition, what, timeout=60, longest_pause=0.25):
    deadline, pause = time.monotonic() + timeout, 0.03
    while not (found := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what}")
        time.sleep(
            pause := min(1.2 * pause, longest_pause)
        )  # Asking often takes the CPU from what is awaited.
    return found


class Message(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: dict
    partition: int
    offset: int
    timestamp: int

    @property
    def fields(self):
        return msgpack.unpackb(self.value)


class Process:
    def __init__(self, command, env, log):
        self._log = log
        with log.open("wb") as output:
            self.popen = subprocess.Popen(command, env=env, stdout=output, stderr=output)
        self.pid = self.popen.pid

    @property
    def log(self):
        return self._log.read_text()

    @property
    def alive(self):
        return self.popen.poll() is None

    def says(self, text, times=1, timeout=60):
        wait_for(lambda: self.log.count(text) >= times or not self.alive, f"{text!r} in {self._log}", timeout)
        assert self.log.count(text) >= times, self.log
        return self

    def signal(self, number):
        self.popen.send_signal(number)

    def exit_status(self, timeout=30):
        return self.popen.wait(timeout)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.exit_status(10)

    def kill(self):
        self.popen.kill()
        self.popen.wait()

    @property
    def port(self):
        return int(re.search(r":(\d+)/metrics", self.says("/metrics").log)[1])

    def get(self, path):
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics")[1])
        samples = [each for family in families for each in family.samples if each.name == name]
        return sum(each.value for each in samples if labels.items() <= each.labels.items())


class System(ExitStack):
    """Everything that it starts is ended when it closes."""

    def __init__(self, broker, folder, partitions=4, prefix=None):
        super().__init__()
        self.folder = folder
        self.connection = Connection(broker, prefix or f"t{secrets.token_hex(4)}")
        self.topic = self.connection.topic
        self.env = os.environ | self.connection.as_variables()
        self.cluster = self.enter_context(Cluster(self.connection))
        self._client = {"bootstrap.servers": broker, "log_level": 0}
        self.admin = AdminClient(self._client)
        if partitions:
            self.cluster.create_topics(partitions)

    def run(self, *arguments, check=True, env=None):
        command = [SNAPSTREAM, *map(str, arguments)]
        result = subprocess.run(
            command, env=self.env | (env or {}), capture_output=True, text=True, timeout=180
        )
        assert "Traceback" not in result.stderr, result.stderr
        assert not check or result.returncode == 0, result.stderr
        return result

    def spawn(self, *command, env=None):
        process = Process(
            list(map(str, command)), self.env | (env or {}), self.folder / f"{secrets.token_hex(4)}.log"
        )
        self.callback(process.kill)
        return process

    def start(self, *arguments, env=None):
        return self.spawn(SNAPSTREAM, *arguments, env=env)

    def publish(self, model):
        with Registry(self.cluster) as registry:
            registry.upload(model)
            registry.order("publish", model.version)

    def catalogue(self):
        with Registry(self.cluster) as registry:
            return registry.catalogue

    def live_model(self):
        with Registry(self.cluster) as registry:
            return registry.load(registry.catalogue.live.version)

    def send(self, ids, features, attrs=None):
        with Producer(self.connection) as producer:
            producer.send_many(ids, features, attrs)

    @contextmanager
    def load(self, rows_at=lambda sent: rows(200, sent), pause=0.05):
        """Sends in the background, with ids that count up; the list holds those sent."""
        sent, done = [], threading.Event()

        def send():
            with Producer(self.connection) as producer:
                while not done.wait(pause):
                    features = rows_at(len(sent))
                    ids = [f"s{len(sent) + row}" for row in range(features.shape[0])]
                    producer.send_many(ids, features)
                    sent.extend(ids)

        with ThreadPoolExecutor(1) as pool:
            sending = pool.submit(send)
            try:
                yield sent
            finally:
                done.set()
            sending.result()

    def raw_producer(self, **settings):
        return confluent_kafka.Producer(
            self._client | {"message.max.bytes": 2_000_000, "queue.buffering.max.messages": 0} | settings
        )

    def send_raw(self, name, records, **settings):
        producer, errors = self.raw_producer(**settings), []
        for key, value in records:
            producer.produce(self.topic(name), value, key, on_delivery=lambda error, _: errors.append(error))
        assert producer.flush(30) == 0
        assert not any(errors), errors

    def set_config(self, name, **settings):
        entries = [
            ConfigEntry(key.replace("_", "."), str(value), incremental_operation=AlterConfigOpType.SET)
            for key, value in settings.items()
        ]
        resource = ConfigResource("topic", self.topic(name), incremental_configs=entries)
        self.admin.incremental_alter_configs([resource])[resource].result()
        described = ConfigResource("topic", self.topic(name))

        def applied():
            found = self.admin.describe_configs([described])[described].result()
            return all(found[entry.name].value == entry.value for entry in entries)

        wait_for(applied, "the new settings")

    def count(self, name):
        return sum(self.cluster.offsets(name).values())

    def lag(self, name="entities", group=None):
        ends = self.cluster.offsets(name)
        done = self.cluster.committed(group or self.connection.worker_group, name)
        return sum(end - (done[key].offset if key in done else 0) for key, end in ends.items())

    def drained(self, name="entities", group=None, timeout=90):
        wait_for(lambda: self.lag(name, group) == 0, f"{name} to be consumed", timeout)

    def workers(self, count):
        def formed():
            members = self.cluster.members(self.connection.worker_group)
            busy = sum(bool(member.partitions) for member in members)
            return (len(members), busy) == (count, min(count, len(self.cluster.partitions("entities"))))

        wait_for(formed, f"a group of {count} workers")

    def stream(self, name):
        settings = {"group.id": "reader", "enable.partition.eof": True, "enable.auto.commit": False}
        consumer = confluent_kafka.Consumer(
            self._client | settings | {"fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        )
        unread = {key.partition for key in self.cluster.partitions(name)}
        start = confluent_kafka.OFFSET_BEGINNING
        consumer.assign(
            [confluent_kafka.TopicPartition(self.topic(name), number, start) for number in unread]
        )
        try:
            while unread:
                for each in consumer.consume(10_000, 0.02):
                    if not each.error():
                        headers = dict(each.headers() or ())
                        yield Message(
                            each.key(),
                            each.value(),
                            headers,
                            each.partition(),
                            each.offset(),
                            each.timestamp()[1],
                        )
                    elif each.error().code() == confluent_kafka.KafkaError._PARTITION_EOF:
                        unread.discard(each.partition())
        finally:
            consumer.close()

    def read(self, name):
        return list(self.stream(name))

    def er(self, role):
        return [
            fields for each in self.stream("er") if each.value and (fields := each.fields)["role"] == role
        ]

    def compacted_members(self):
        """Each id's places and records, as compaction would leave them: the last value under each key."""
        last = {(each.partition, each.key): each for each in self.stream("er")}
        members = defaultdict(dict)
        for each in last.values():
            if each.value and (fields := each.fields)["role"] in ("home", "member"):
                members[fields["id"]][each.partition, fields["community"]] = fields
        return members
