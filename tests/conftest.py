import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, database=None, deadline=None, max_examples=50)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of outside reference data, beside the checkout or at SIMEST_SHARED."""
    folder = Path(os.environ.get("SIMEST_SHARED", Path(__file__).resolve().parents[2] / "shared"))
    if not (folder / "nonmem").is_dir():
        if os.environ.get("SIMEST_REQUIRE_SHARED"):
            pytest.fail(f"The reference data are required here, and {folder} does not hold them.")
        pytest.skip("needs the reference data")
    return folder
