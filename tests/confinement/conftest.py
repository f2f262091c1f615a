import pytest
from confinement_support import System

MECHANISMS = ("overlay", "landlock")


@pytest.fixture(params=[System(m, u) for m in MECHANISMS for u in ("root", "ordinary")], ids=str)
def system(request):
    return request.param.available()


@pytest.fixture(params=map(System, MECHANISMS), ids=MECHANISMS)
def mechanism(request):
    return request.param.available()


@pytest.fixture
def outside(tmp_path):
    folder = tmp_path.resolve() / "outside"
    (folder / "run1").mkdir(parents=True)
    (folder / "run1" / "weights").write_text("trained")
    (folder / "notes").write_text("kept")
    return folder
