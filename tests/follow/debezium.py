"""A real PostgreSQL, and Debezium on Kafka Connect from Maven's jars, both on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from snapstream.brokers.apache import VERSION, free_port
from tests.support.needs import need

DEBEZIUM_VERSION = "3.3.1.Final"
ARTIFACTS = [
    ("org.apache.kafka", "connect-runtime", VERSION),
    ("io.debezium", "debezium-connector-postgres", DEBEZIUM_VERSION),
    ("org.slf4j", "slf4j-simple", "1.7.36"),
]


@contextmanager
def postgres():
    """Gives the server's port, and a function that runs SQL."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
    need(programs, "needs Debian's postgresql")
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.

    def run(program, *arguments):
        subprocess.run([programs / program, *arguments], check=True, user=user, cwd=folder)

    def sql(statements):
        run(
            "psql",
            "-Xq",
            "-v",
            "ON_ERROR_STOP=1",
            f"postgresql://postgres@127.0.0.1:{port}",
            "-c",
            statements,
        )

    with tempfile.TemporaryDirectory(prefix="snapstream-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        run(
            "initdb",
            "-D",
            "data",
            "-U",
            "postgres",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-sync",
            "--no-instructions",
        )
        settings = f"-p {port} -h 127.0.0.1 -k '' -c wal_level=logical -c fsync=off"
        run("pg_ctl", "-D", "data", "-l", "log", "-o", settings, "-w", "start")
        try:
            yield port, sql
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "-w", "stop")


def start_connect(system, port, schemas):
    """A connector for each topic prefix in `schemas`, which says whether its events carry their schema."""
    folder = system.folder
    dependencies = "".join(
        f"<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>"
        "</dependency>"
        for group, name, version in ARTIFACTS
    )
    (folder / "pom.xml").write_text(
        "<project><modelVersion>4.0.0</modelVersion><groupId>snapstream</groupId><artifactId>connect"
        f"</artifactId><version>1</version><dependencies>{dependencies}</dependencies></project>"
    )
    subprocess.run(["mvn", "-q", "-B", "-f", folder, "dependency:copy-dependencies"], check=True)
    converter = "org.apache.kafka.connect.json.JsonConverter"
    files = {
        "worker": {
            "bootstrap.servers": system.connection.broker,
            "listeners": f"http://127.0.0.1:{free_port()}",
            "offset.storage.file.filename": folder / "offsets",
            "plugin.discovery": "service_load",
            "key.converter": converter,
            "value.converter": converter,
        }
    }
    for number, (prefix, with_schema) in enumerate(schemas.items()):
        files[prefix] = {
            "name": prefix,
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.hostname": "127.0.0.1",
            "database.port": port,
            "database.user": "postgres",
            "database.dbname": "postgres",
            "plugin.name": "pgoutput",
            "slot.name": f"slot{number}",
            "publication.name": f"publication{number}",
            "topic.prefix": prefix,
            "topic.creation.default.partitions": 2,
            "topic.creation.default.replication.factor": 1,
            **{f"{side}.converter": converter for side in ("key", "value")},
            **{f"{side}.converter.schemas.enable": with_schema for side in ("key", "value")},
        }
    for name, settings in files.items():
        (folder / f"{name}.properties").write_text(
            "".join(f"{key}={value}\n" for key, value in settings.items())
        )
    return system.spawn(
        *("java", "-Xmx512m", "-XX:TieredStopAtLevel=1", "-cp", f"{folder}/target/dependency/*"),
        "org.apache.kafka.connect.cli.ConnectStandalone",
        *(folder / f"{name}.properties" for name in files),
    ).says("Processing messages", times=len(schemas), timeout=180)
