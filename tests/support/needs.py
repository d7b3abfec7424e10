"""What some tests need from outside the checkout."""

import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"
SNAPSTREAM = str(Path(sys.executable).with_name("snapstream"))


def need(present, reason):
    """Skip without it, except in CI, where a skip would hide a broken set-up."""
    if not present:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)
