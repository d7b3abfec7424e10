import pytest
from hypothesis import settings

import trainer
from snapstream.brokers.apache import ApacheKafka, can_run
from tests.support.needs import SHARED_DATA, need
from tests.support.samples import people, small_graph
from tests.support.system import System

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    need(SHARED_DATA.is_dir(), "the public data sets are not in ../shared/data")
    return SHARED_DATA


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """One real broker for the whole run; each test has a prefix of its own on it."""
    need(can_run(), "real Kafka needs java and mvn")
    quick_cleaner = {"log.cleaner.backoff.ms": "500"}
    with ApacheKafka(tmp_path_factory.mktemp("kafka"), settings=quick_cleaner, frugal=True) as broker:
        yield broker


@pytest.fixture
def system(kafka, tmp_path):
    with System(kafka.address, tmp_path) as made:
        yield made


@pytest.fixture(scope="session")
def stream_models():
    """Two models of one feature space that place entities differently."""
    return [trainer.train(small_graph(), communities=count, seed=count).model for count in (40, 23)]


@pytest.fixture(scope="session")
def record_model():
    return trainer.train(trainer.Graph.from_records(people(200)), communities=8).model


@pytest.fixture
def live(system, stream_models):
    """The first of those models, published."""
    system.publish(stream_models[0])
    return stream_models[0]
