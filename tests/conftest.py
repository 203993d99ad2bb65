import pytest


@pytest.fixture(scope="session", autouse=True)
def _no_models_of_the_user(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IRRADIA_MODELS", str(tmp_path_factory.mktemp("models")))
        yield
