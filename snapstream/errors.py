"""The errors that snapstream raises on purpose. Each message names the cause and the fix."""


class SnapstreamError(Exception):
    """The root of all our errors; a command prints one as a sentence, without a traceback."""

    retriable = False


class InputError(SnapstreamError, ValueError):
    """A file, an array or an argument cannot be used as given."""


class ModelError(SnapstreamError, ValueError):
    """A model is damaged, missing, or in a format that this release does not read."""


class SettingsError(SnapstreamError):
    """A setting, ours or a topic's, is wrong or would lose data."""


class BrokerError(SnapstreamError):
    """Kafka could not be reached, or refused a request."""

    retriable = True


class DeliveryError(BrokerError):
    """Kafka did not acknowledge a record."""
