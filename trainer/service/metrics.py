"""The trainer's own metrics."""

from prometheus_client import Counter, Gauge

REFRESHES = Counter("snapstream_refreshes", "Refreshes that have ended.", ["kind", "trigger", "outcome"])
REJECTIONS = Counter("snapstream_rejections", "Candidate models that the gate turned down.", ["reason"])
TRAINING = Gauge("snapstream_training", "1 while a refresh runs.")
ROLLING_OUT = Gauge("snapstream_rolling_out", "1 while entities are being moved for a new model.")
DRIFT = Gauge("snapstream_drift", "How unlike its training data the live model finds recent arrivals.")
