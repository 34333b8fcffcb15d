"""Prediction, copying and schema changes, with a small pretrained encoder."""

from dataclasses import replace
from itertools import count, islice

import pytest
import torch

from eventsift import Extractor
from eventsift.evaluation.metrics import compute_scores
from eventsift.modeling.hardware import Hardware
from eventsift.training.pipeline import TrainingOptions, train_extractor
from samples import NEWS

FP32 = Hardware(torch.device("cpu"))
UNSEEN_TEXTS = [document.text for document in NEWS[200:]]


def test_extractor_generalizes_to_unseen_sentences(extractor):
    scores = compute_scores(zip(NEWS[200:], extractor.predict(UNSEEN_TEXTS), strict=True))
    assert scores["trigger"].f1 > 60 and scores["attached"].f1 > 35


def test_batched_prediction_equals_single_prediction(model_directory):
    extractor = Extractor.load(model_directory, FP32)
    texts = ["", " \n", *UNSEEN_TEXTS[:30], " ".join(UNSEEN_TEXTS[:40])]
    batched, single = extractor.predict(texts), [extractor.predict([text])[0] for text in texts]
    assert batched == single
    confidences = [[e.confidence for document in result for e in document.events] for result in (batched, single)]
    assert confidences[0] == pytest.approx(confidences[1], abs=1e-3)


def test_adding_renaming_and_removing_a_label_preserves_other_predictions(model_directory):
    extractor = Extractor.load(model_directory, FP32)
    first_type, *other_types = extractor.schema.event_types

    def predict_triggers(*event_types):
        predictions = extractor.with_schema(replace(extractor.schema, event_types=event_types)).predict(UNSEEN_TEXTS)
        return {(index, e.start, e.type) for index, document in enumerate(predictions) for e in document.events}

    original = predict_triggers(first_type, *other_types)
    retained = {trigger for trigger in original if trigger[2] != first_type}
    positions = {trigger[:2] for trigger in original - retained}
    assert retained and positions
    assert predict_triggers("Sue", first_type, *other_types) == original
    respelled = first_type.upper()
    assert predict_triggers(respelled, *other_types) == retained | {(*position, respelled) for position in positions}
    assert predict_triggers("Attack", *other_types) == predict_triggers(*other_types)
    after_removal = predict_triggers(*other_types)
    assert after_removal >= retained
    assert all(trigger[:2] in positions and trigger[2] in other_types for trigger in after_removal - retained)


def test_predictions_contain_no_forbidden_role(extractor):
    def predict_roles(model):
        events = [
            event for document in model.predict(UNSEEN_TEXTS) for event in document.events if event.type == "Hire"
        ]
        return {argument.role for event in events for argument in event.arguments}

    schema = replace(extractor.schema, parents={"Hire": "Staffing"}, type_roles={"Staffing": ("Agent",)})
    assert predict_roles(extractor) > predict_roles(extractor.with_schema(schema)) == {"Agent"}


def test_training_a_copy_uses_new_weights_and_leaves_the_original_unchanged(extractor, tmp_path):
    def predict_confidences(model):
        return [event.confidence for document in model.predict(UNSEEN_TEXTS) for event in document.events]

    original, copy = predict_confidences(extractor), extractor.copy()
    predict_confidences(copy)  # caches the optimized network
    trained = train_extractor(NEWS[:230], extractor.schema, TrainingOptions(steps=5), copy)
    trained.save(tmp_path / "model")
    assert predict_confidences(extractor.copy()) == original != predict_confidences(trained)
    assert predict_confidences(trained) == predict_confidences(Extractor.load(tmp_path / "model"))


def test_predict_lazily_consumes_an_infinite_stream_in_order(extractor):
    stream = (f"{' ' * 20_000}Text {index}" for index in count())
    actual = [document.text.strip() for document in islice(extractor.predict_lazily(stream), 25)]
    assert actual == [f"Text {index}" for index in range(25)]
