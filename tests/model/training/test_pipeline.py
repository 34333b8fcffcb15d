"""Training, with a small pretrained encoder."""

from dataclasses import replace

import pytest
import torch

from eventsift import Document, Entity, Extractor, Relation
from eventsift.data.language import DEFAULT_ENCODERS, get_default_encoder
from eventsift.errors import CorpusError, EncoderError, TrainingError
from eventsift.evaluation.metrics import collect_scored_items, compute_scores
from eventsift.inference.thresholds import ThresholdCalibration
from eventsift.modeling.hardware import Hardware
from eventsift.modeling.losses import compute_extraction_losses
from eventsift.modeling.mblp import MBLP
from eventsift.training import trainer
from eventsift.training.pipeline import TrainingOptions, train_extractor
from samples import ENCODER, NEWS, find_offsets, make_event

FP32 = Hardware(torch.device("cpu"))


def build_options(steps, **overrides):
    return TrainingOptions(ENCODER, steps=steps, **overrides)


def test_model_overfits_a_small_corpus_before_and_after_reloading(tmp_path):
    first_text, second_text = (
        "High doses of aspirin inhibit IL-2-induced growth.",
        "😀 The firm shut down\r\nits mill in Leeds.",
    )
    corpus = [
        Document(
            first_text,
            events=(
                make_event(
                    first_text, "Block", "inhibit", "Cause=High doses of aspirin", "Drug=aspirin", "Theme=growth"
                ),
                make_event(first_text, "Start", "induced", "Cause=IL-2", "Drug=IL-2", "Theme=growth"),
                make_event(first_text, "Grow", "growth"),
            ),
        ),
        Document(
            second_text,
            events=(
                make_event(second_text, "Close", "shut down", "Theme=mill"),
                make_event(second_text, "Block", "shut down", "Cause=firm"),
            ),
            entities=(
                Entity("Site", *find_offsets(second_text, "mill")),
                Entity("City", *find_offsets(second_text, "Leeds")),
            ),
            relations=(Relation("in", find_offsets(second_text, "mill"), find_offsets(second_text, "Leeds")),),
        ),
        Document("Nothing happened."),
    ]
    trained = train_extractor(corpus, options=build_options(200))
    trained.save(tmp_path / "model")
    texts = [document.text for document in corpus]
    for extractor in (trained, Extractor.load(tmp_path / "model")):
        assert list(map(collect_scored_items, extractor.predict(texts))) == list(map(collect_scored_items, corpus))


def test_event_after_token_512_is_learned_and_predicted_once():
    text = "It was a calm and quiet day in the town. " * 60 + "Rebels attacked Mosul."
    document = Document(text, events=(make_event(text, "Attack", "attacked", "Target=Mosul"),))
    assert train_extractor([document], options=build_options(120)).predict([text])[0].events == document.events


def test_training_mblp_does_not_change_the_event_network():
    with_mblp, without_mblp = (
        train_extractor(NEWS[:20], options=build_options(6, mblp=enabled, hardware=FP32)) for enabled in (True, False)
    )
    for name, weight in with_mblp.engine.network.state_dict().items():
        assert torch.equal(weight, without_mblp.engine.network.state_dict()[name]), name
    assert not torch.equal(with_mblp.mblp.predictors[0].output.weight, without_mblp.mblp.predictors[0].output.weight)
    assert not torch.equal(with_mblp.mblp.memories[0].gate.weight, without_mblp.mblp.memories[0].gate.weight)


def test_memory_of_one_batch_predicts_the_losses_of_the_next(monkeypatch):
    encoded, stored, update_memory = [], [], MBLP.update_memory

    def record_encoded(output, *arguments):
        encoded.append(output.words)
        return compute_extraction_losses(output, *arguments)

    def record_stored(mblp, state, words, word_mask):
        stored.append((len(encoded), words))
        return update_memory(mblp, state, words, word_mask)

    monkeypatch.setattr(trainer, "compute_extraction_losses", record_encoded)
    monkeypatch.setattr(MBLP, "update_memory", record_stored)
    train_extractor(NEWS[:60], options=build_options(4))
    assert [step for step, _ in stored] == [2, 3, 4]
    assert all(torch.equal(words, encoded[step - 2]) for step, words in stored)


def test_unannotated_labels_are_not_negative_examples():
    text = "The bank sued the mill and bought a farm."
    bought, sued = make_event(text, "Buy", "bought"), make_event(text, "Sue", "sued")
    partial = [Document(text, events=(bought,), unannotated_labels=frozenset({("event", "Sue")}))] * 8
    extractor = train_extractor([*partial, Document(text, events=(bought, sued))], options=build_options(80))
    assert set(extractor.predict([text])[0].events) == {bought, sued}


def test_training_continues_from_previous_unless_many_documents_were_removed(extractor):
    encoder = extractor.engine.network.encoder
    continued = train_extractor(NEWS[:210], extractor.schema, build_options(2), extractor)
    assert continued.engine.network.encoder is encoder
    assert (
        train_extractor(NEWS[:100], extractor.schema, build_options(2), continued).engine.network.encoder is not encoder
    )


def test_default_encoder_matches_the_language():
    samples = {
        "english": [document.text for document in NEWS[200:]],
        "chinese": ["兴发集团发布公告,控股股东减持股份"],
        "other": ["Die Firma kaufte eine Mühle."],
    }
    for language, texts in samples.items():
        assert (get_default_encoder(texts, False), get_default_encoder(texts, True)) == DEFAULT_ENCODERS[language]


def test_english_encoder_is_rejected_for_chinese_text():
    text = "兴发集团发布公告,控股股东减持股份"
    with pytest.raises(EncoderError, match="bert-base-chinese"):
        train_extractor([Document(text, events=(make_event(text, "减持", "减持"),))], options=build_options(1))


def test_training_raises_for_no_data_invalid_encoder_and_nan_loss(extractor, tmp_path):
    with pytest.raises(CorpusError, match="no training data"):
        train_extractor([Document("a", labelled=False)])
    with pytest.raises(EncoderError, match="could not be loaded"):
        train_extractor(NEWS[:5], options=TrainingOptions(str(tmp_path)))
    extractor.engine.network.trigger_classifier.width_bias.data[0] = float("nan")
    with pytest.raises(TrainingError, match="not a number"):
        train_extractor(NEWS[:200], extractor.schema, build_options(2), extractor)


def test_trigger_only_schema_trains():
    trigger_only = [Document(d.text, events=tuple(replace(e, arguments=()) for e in d.events)) for d in NEWS[:10]]
    predictions = train_extractor(trigger_only, options=build_options(60)).predict(
        [document.text for document in trigger_only]
    )
    assert compute_scores(zip(trigger_only, predictions, strict=True))["trigger"].f1 > 80


@pytest.mark.parametrize(("task_count", "expected"), [(20, [(15, 5), (4, 16)]), (7, [(2, 5)])])
def test_round_that_doubles_the_data_is_also_calibrated_on_its_own_model(monkeypatch, task_count, expected):
    documents, calls = [d for d in NEWS if len(d.events) == 1][:task_count], []
    with_outcomes = ThresholdCalibration.with_outcomes

    def record_outcomes(calibration, pairs):
        pairs = list(pairs)
        calls.append((len(pairs), calibration.phrases.trigger_count))
        return with_outcomes(calibration, pairs)

    monkeypatch.setattr(ThresholdCalibration, "with_outcomes", record_outcomes)
    first = train_extractor(documents[:5], options=build_options(2))
    second = train_extractor(documents, options=build_options(2), previous=first)
    assert calls == [(1, 4), *expected]
    assert second.calibration.phrases.trigger_count == task_count
