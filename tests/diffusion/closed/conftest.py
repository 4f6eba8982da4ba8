import pytest

from benchmarks.random_transformers import save_random_transformer
from tests.diffusion.closed.mock_comfy import MockComfy


@pytest.fixture
def comfy():
    server = MockComfy()
    yield server
    server.close()


@pytest.fixture(scope="session")
def folders(tmp_path_factory):
    """A tiny random version of each family, by its name."""
    root = tmp_path_factory.mktemp("transformers")
    return {family: save_random_transformer(root / f"tiny-{family}", family) for family in ("z-image", "flux2-klein")}
