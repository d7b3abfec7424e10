"""Real Apache Kafka on loopback, from Maven's jars: for `make kafka`, tests and benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from snapstream.errors import BrokerError, SnapstreamError

VERSION = "4.1.2"
_CLUSTER_ID = "c25hcHN0cmVhbS1sb2NhbA"
_START_SECONDS = 120
_POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>snapstream</groupId><artifactId>kafka</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version>
    </dependency>
  </dependencies>
</project>"""


def can_run() -> bool:
    return bool(shutil.which("java") and shutil.which("mvn"))


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def _jars() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "snapstream"
    jars = cache / f"kafka-{VERSION}"
    if not jars.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            Path(scratch, "pom.xml").write_text(_POM)
            _run(
                "Maven could not fetch Kafka",
                "mvn",
                "-q",
                "-B",
                "-f",
                scratch,
                "dependency:copy-dependencies",
            )
            Path(scratch, "target", "dependency").rename(jars)
    return jars


def _run(failure: str, *command: str) -> None:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        raise BrokerError(f"{failure}:\n{result.stdout[-2000:]}")


class ApacheKafka:
    """A KRaft broker that keeps its data in `folder`, so it can be stopped and started again."""

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        settings: Mapping[str, str] | None = None,
        frugal: bool = False,
    ) -> None:
        """A `frugal` broker starts on far less CPU time, and is slower at its peak."""
        if not can_run():
            raise BrokerError("Apache Kafka needs Java 17 or later and Maven: install `java` and `mvn`.")
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.log = folder / "kafka.log"
        self._properties = folder / "server.properties"
        self._java = [
            "java",
            "-Xmx1g",
            *(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"] if frugal else []),
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-cp",
            f"{_jars()}/*",
        ]
        self._configure(folder, dict(settings or {}))

    def _configure(self, folder: Path, settings: dict[str, str]) -> None:
        voters = settings.setdefault("controller.quorum.voters", f"1@127.0.0.1:{free_port()}")
        controller = dict(voter.split("@") for voter in voters.split(","))[
            settings.setdefault("node.id", "1")
        ]
        listeners = [f"PLAINTEXT://{self.address}", *filter(None, [settings.pop("listeners", None)])]
        properties = {
            "process.roles": "broker,controller",
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join([*listeners, f"CONTROLLER://{controller}"]),
            "advertised.listeners": ",".join(listeners),
            "log.dirs": str(folder / "data"),
            "auto.create.topics.enable": "false",
            "group.initial.rebalance.delay.ms": "0",
            "offsets.topic.num.partitions": "1",
            "offsets.topic.replication.factor": "1",
            "transaction.state.log.num.partitions": "1",
            "transaction.state.log.replication.factor": "1",
            "transaction.state.log.min.isr": "1",
            **settings,
        }
        folder.mkdir(parents=True, exist_ok=True)
        self._properties.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
        arguments = ["format", "--ignore-formatted", "-t", _CLUSTER_ID, "-c", str(self._properties)]
        _run("Kafka could not format its folder", *self._java, "kafka.tools.StorageTool", *arguments)

    def _listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self) -> None:
        self.launch()
        self.wait_until_up()

    def launch(self) -> None:
        if self._listening():
            raise BrokerError(f"Port {self.port} is in use: set KAFKA_PORT to another.")
        with self.log.open("ab") as log:
            command = [*self._java, "kafka.Kafka", str(self._properties)]
            self.process = subprocess.Popen(command, stdout=log, stderr=log)

    def wait_until_up(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        try:
            while not self._listening():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise BrokerError(f"Kafka did not start:\n{self.log.read_text()[-2000:]}")
                time.sleep(0.1)
        except BaseException:
            self.process.kill()
            raise

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(20)
        self.kill()

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


@contextmanager
def kafka_cluster(folder: Path, count: int, settings: Mapping[str, str]) -> Iterator[list[ApacheKafka]]:
    """Brokers with the node ids 1 to `count`, each also a controller."""
    nodes = range(1, count + 1)
    shared = {
        "controller.quorum.voters": ",".join(f"{node}@127.0.0.1:{free_port()}" for node in nodes),
        "offsets.topic.replication.factor": str(count),
        **settings,
    }
    brokers = [ApacheKafka(folder / str(node), None, shared | {"node.id": str(node)}, True) for node in nodes]
    with ExitStack() as running:
        for broker in brokers:  # None listens before most of them run.
            broker.launch()
            running.callback(broker.kill)
        for broker in brokers:
            broker.wait_until_up()
        yield brokers


def _serve() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    port = int(os.environ.get("KAFKA_PORT") or 9092)
    folder = Path(os.environ.get("KAFKA_DATA") or f".kafka/{port}").resolve()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with ApacheKafka(folder, port) as kafka:
        print(f"Apache Kafka {VERSION} is on {kafka.address}, with its data in {folder}.", flush=True)
        kafka.process.wait()
        raise BrokerError(f"Kafka stopped:\n{kafka.log.read_text()[-2000:]}")


if __name__ == "__main__":
    try:
        _serve()
    except KeyboardInterrupt:
        pass
    except SnapstreamError as error:
        sys.exit(f"Error: {error}")
