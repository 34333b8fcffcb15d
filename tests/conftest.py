import pytest
from hypothesis import HealthCheck, settings

from samples import ENCODER, NEWS

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def model_directory(tmp_path_factory):
    """A small real encoder, trained on the first 200 demo sentences."""
    from eventsift.data.schema import Schema
    from eventsift.training.pipeline import TrainingOptions, train_extractor

    directory = tmp_path_factory.mktemp("model") / "news"
    train_extractor(NEWS[:200], Schema.from_documents(NEWS), TrainingOptions(ENCODER, steps=250)).save(directory)
    return directory


@pytest.fixture
def extractor(model_directory):
    from eventsift import Extractor

    return Extractor.load(model_directory)
