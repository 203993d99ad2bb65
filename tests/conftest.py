import pytest


@pytest.fixture(scope="session", autouse=True)
def _no_models_of_the_user(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IRRADIA_MODELS", str(tmp_path_factory.mktemp("models")))
        yield


@pytest.fixture(scope="session")
def person_models(_no_models_of_the_user):
    from irradia.errors import IrradiaError
    from irradia.models import stock

    try:
        return stock.person_models(True, lambda share, text: None)
    except IrradiaError as error:
        pytest.skip(str(error))
