"""One set of connection settings, for every command and client library."""

import os
import pkgutil
import re
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from snapstream.errors import SettingsError

PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")
ANSWER_SECONDS = 120
"""How long a read or a write waits for a broker that is away."""


def variable(setting: str) -> str:
    return f"SNAPSTREAM_{setting.upper().replace('-', '_')}"


def _setting(name: str, default: str, description: str, secret: bool = False, flag: bool = True) -> Any:
    return field(
        default_factory=lambda: os.environ.get(variable(name)) or default,
        repr=not secret,
        # Secrets have no flag, since any user of the machine can read a command line.
        metadata={"default": default, "help": description, "flag": flag and not secret},
    )


@dataclass(frozen=True)
class Connection:
    """Where Kafka is and how to sign in. An argument wins over its SNAPSTREAM_* variable."""

    broker: str = _setting("broker", "127.0.0.1:9092", "Kafka's HOST:PORT; separate several by commas.")
    prefix: str = _setting("prefix", "snapstream", "Topics are named PREFIX.entities, PREFIX.er and so on.")
    security_protocol: str = _setting(
        "security_protocol", "", f"One of {', '.join(PROTOCOLS)}. Any TLS or SASL setting implies TLS."
    )
    tls_ca_file: str = _setting("tls_ca_file", "", "Authorities to trust, instead of the system's.")
    tls_cert_file: str = _setting("tls_cert_file", "", "This client's certificate, for mutual TLS.")
    tls_key_file: str = _setting("tls_key_file", "", "Its private key, if in a file of its own.")
    tls_key_password: str = _setting("tls_key_password", "", "That key's password.", secret=True)
    sasl_mechanism: str = _setting("sasl_mechanism", "", f"One of {', '.join(MECHANISMS)}.")
    sasl_username: str = _setting("sasl_username", "", "For PLAIN and SCRAM.")
    sasl_password: str = _setting("sasl_password", "", "For PLAIN and SCRAM.", secret=True)
    sasl_password_file: str = _setting("sasl_password_file", "", "A file that holds the password.")
    sasl_token_provider: str = _setting(
        "sasl_token_provider", "", "For OAUTHBEARER: MODULE:FUNCTION, which returns a fresh token."
    )
    sasl_extensions: str = _setting("sasl_extensions", "", "For OAUTHBEARER: NAME=VALUE, between commas.")
    admin_client: str = _setting(
        "admin_client", "kafka:KafkaAdminClient", "The class that does admin work.", flag=False
    )

    def __post_init__(self) -> None:
        if not all(re.fullmatch(r"[^\s/@]+:\d{1,5}", address) for address in self.addresses):
            raise SettingsError("The broker must be given as HOST:PORT, such as 127.0.0.1:9092.")
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", self.prefix):
            raise SettingsError(
                f"The prefix {self.prefix!r} may hold only letters, digits, '.', '_' and '-'."
            )
        if self.protocol not in PROTOCOLS:
            raise SettingsError(f"The security protocol must be one of {', '.join(PROTOCOLS)}.")
        if self._uses("tls_") and "SSL" not in self.protocol:
            raise SettingsError(
                f"TLS settings are given, but {self.protocol} does not use TLS; drop one of them."
            )
        if self._uses("sasl_") and "SASL" not in self.protocol:
            raise SettingsError(
                f"SASL settings are given, but {self.protocol} does not use SASL; drop one of them."
            )

    @property
    def addresses(self) -> list[str]:
        return [address.strip() for address in self.broker.split(",")]

    @property
    def protocol(self) -> str:
        implied = "SASL_SSL" if self._uses("sasl_") else "SSL" if self._uses("tls_") else "PLAINTEXT"
        return self.security_protocol.upper() or implied

    def topic(self, name: str) -> str:
        return f"{self.prefix}.{name}"

    @property
    def worker_group(self) -> str:
        return f"{self.prefix}.workers"

    @property
    def matcher_group(self) -> str:
        return f"{self.prefix}.matchers"

    @property
    def linker_group(self) -> str:
        return f"{self.prefix}.linkers"

    @property
    def trainer_group(self) -> str:
        return f"{self.prefix}.trainer"

    @property
    def resolver_group(self) -> str:
        return f"{self.prefix}.resolver"

    def as_variables(self) -> dict[str, str]:
        """For a child process."""
        return {variable(setting.name): getattr(self, setting.name) for setting in fields(self)}

    def _uses(self, kind: str) -> bool:
        return any(getattr(self, setting.name) for setting in fields(self) if setting.name.startswith(kind))

    @cached_property
    def tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.tls_ca_file or None)
            if self.tls_cert_file or self.tls_key_file:
                context.load_cert_chain(self.tls_cert_file, self.tls_key_file or None, self.tls_key_password)
        except OSError as error:
            files = ", ".join(filter(None, [self.tls_ca_file, self.tls_cert_file, self.tls_key_file]))
            raise SettingsError(f"Cannot load the TLS files ({files}): {error}; check them.") from None
        return context

    @property
    def mechanism(self) -> str:
        if (mechanism := self.sasl_mechanism.upper()) not in MECHANISMS:
            raise SettingsError(f"Set {variable('sasl_mechanism')} to one of {', '.join(MECHANISMS)}.")
        return mechanism

    @property
    def login(self) -> tuple[str, str]:
        password = self.sasl_password
        if self.sasl_password_file:
            try:
                password = Path(self.sasl_password_file).read_text().rstrip("\r\n")
            except OSError as error:
                raise SettingsError(f"Cannot read {self.sasl_password_file}: {error.strerror}.") from None
        if not (self.sasl_username and password):
            needed = f"{variable('sasl_username')} and {variable('sasl_password')} (or its _FILE)"
            raise SettingsError(f"{self.mechanism} needs {needed}.")
        return self.sasl_username, password

    @property
    def token_extensions(self) -> dict[str, str]:
        pairs = [re.fullmatch(r"([A-Za-z]+)=(.+)", each.strip()) for each in self.sasl_extensions.split(",")]
        if self.sasl_extensions and not all(pairs):
            raise SettingsError(f"Give {variable('sasl_extensions')} as NAME=VALUE, between commas.")
        return {pair[1]: pair[2] for pair in pairs if pair}

    @property
    def token_function(self) -> Callable[[], str]:
        try:
            return pkgutil.resolve_name(self.sasl_token_provider)
        except (ImportError, AttributeError, ValueError) as error:
            name = variable("sasl_token_provider")
            raise SettingsError(f"Set {name} to an importable MODULE:FUNCTION: {error}.") from None
