import math
import os

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=[False, True], ids=["numpy", "compiled"])
def either_way(request, monkeypatch):
    """Runs a test as a short job, and again with the compiled kernels of a long one."""
    from simnet.schema.kernels import compiling

    limit = -1 if request.param else math.inf
    monkeypatch.setattr("simnet.study.tasks.WORTH_COMPILING_SECONDS", limit)
    with compiling(request.param):
        yield request.param
