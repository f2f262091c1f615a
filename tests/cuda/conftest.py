import pytest

from isomod.cuda_rewrites.verify import compiler, kernels


@pytest.fixture(autouse=True)
def same_machine_everywhere(request, monkeypatch):
    """No HIP compiler and no GPU, unless the test asks for the machine's own."""
    if "real_hip" not in request.fixturenames:
        monkeypatch.setattr(compiler, "find_hip", lambda _: None)
    if "real_gpu" not in request.fixturenames:
        monkeypatch.setattr(kernels, "find_card", lambda _: None)


@pytest.fixture
def real_hip():
    pass


@pytest.fixture
def real_gpu():
    pass
