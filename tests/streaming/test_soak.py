from benchmarks.soak import Soak
from tests.support.samples import rows


def test_a_short_soak_loses_nothing(system, stream_models, kafka):
    faults = [Soak.bad_records, Soak.sigterm, Soak.sigkill, Soak.kill_leader]
    outcome = Soak(system, [kafka], stream_models, seed=0, roles=[]).run(
        rows(1000), 20_000, faults, rate=2000
    )
    assert outcome.sent >= 20_000
    assert outcome.lost == 0
