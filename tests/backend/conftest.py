import pytest

from irradia.files import WEIGHTS


@pytest.fixture(scope="session")
def model():
    from irradia.gi.model import Model

    return Model.load(WEIGHTS)


@pytest.fixture
def renderer(model):
    from irradia.gi.renderer import Renderer

    return Renderer(model)
