import json
from dataclasses import replace

from eventsift import Document, Entity, Relation
from eventsift.data.phrases import PhraseStatistics
from eventsift.inference.thresholds import ThresholdCalibration, filter_by_confidence
from samples import find_offsets, make_event

TEXT = "Rebels attacked Mosul and then bombed Erbil"
ATTACK = make_event(TEXT, "Attack", "attacked", "Agent=Rebels", "Target=Mosul")
GOLD = Document(TEXT, events=(ATTACK,))
PHRASES = PhraseStatistics(trigger_count=100)


def make_prediction(trigger, confidence, *arguments):
    event = make_event(TEXT, "Attack", trigger, *arguments)
    scored_arguments = tuple(replace(argument, confidence=confidence) for argument in event.arguments)
    return Document(TEXT, events=(replace(event, arguments=scored_arguments, confidence=confidence),))


def is_suggested(calibration, prediction):
    return bool(calibration.filter_document(prediction).events)


def test_outcomes_move_the_threshold_in_both_directions():
    prior, uncertain, confident = ThresholdCalibration(PHRASES), *(make_prediction("attacked", c) for c in (0.4, 0.999))
    assert is_suggested(prior.with_outcomes([(GOLD, uncertain)] * 50), uncertain)
    assert not is_suggested(prior.with_outcomes([(Document(TEXT), confident)] * 50), confident)
    fitted = prior.with_outcomes([(GOLD, confident), (Document(TEXT), uncertain)] * 50)
    assert is_suggested(fitted, confident) and not is_suggested(fitted, uncertain)


def test_errors_of_a_weak_model_do_not_blank_its_successor():
    prediction = make_prediction("attacked", 0.99)
    weak = ThresholdCalibration(PhraseStatistics.from_documents([GOLD] * 2))
    weak = weak.with_outcomes([(GOLD, prediction), *[(Document(TEXT), prediction)] * 4] * 5)
    assert not is_suggested(weak, prediction)
    assert is_suggested(weak.with_training_data(PhraseStatistics.from_documents([GOLD] * 8), 0.25), prediction)


def test_outcomes_count_less_the_more_of_the_training_data_is_new():
    prior = ThresholdCalibration(PHRASES)
    fitted = prior.with_outcomes([(Document(TEXT), make_prediction("attacked", 0.9))] * 50)
    biases = [fitted.with_training_data(PHRASES, fraction).weights["trigger"].means["bias"] for fraction in (1, 0.5, 0)]
    assert biases[0] < biases[1] < biases[2] == prior.weights["trigger"].means["bias"]


def test_phrase_that_is_usually_unannotated_is_withheld():
    prediction = make_prediction("attacked", 0.8)
    always, rarely = [GOLD] * 30, [GOLD, *[Document(TEXT)] * 29]
    assert is_suggested(ThresholdCalibration(PhraseStatistics.from_documents(always)), prediction)
    assert not is_suggested(ThresholdCalibration(PhraseStatistics.from_documents(rarely)), prediction)


def test_correct_arguments_pay_for_a_doubtful_trigger():
    with_arguments = make_prediction("attacked", 0.7, "Agent=Rebels", "Target=Mosul")
    other_trigger = Document(TEXT, events=(make_event(TEXT, "Attack", "bombed", "Agent=Rebels", "Target=Mosul"),))
    calibration = ThresholdCalibration(PHRASES).with_outcomes(
        [(GOLD, with_arguments), *[(other_trigger, with_arguments)] * 2] * 50
    )
    assert calibration.filter_document(with_arguments).events == (ATTACK,)
    assert not is_suggested(calibration, make_prediction("attacked", 0.7))


def test_unlinked_entities_and_relations_follow_their_own_outcomes():
    mosul, erbil = (Entity("City", *find_offsets(TEXT, name), 0.8) for name in ("Mosul", "Erbil"))
    relation = Relation("near", (mosul.start, mosul.end), (erbil.start, erbil.end), 0.8)
    prediction = Document(TEXT, entities=(mosul, erbil), relations=(relation,))
    for gold in (prediction, replace(prediction, relations=()), Document(TEXT)):
        calibration = ThresholdCalibration(PHRASES).with_outcomes([(gold, prediction)] * 100)
        assert calibration.filter_document(prediction) == gold


def test_calibration_survives_serialization():
    calibration = ThresholdCalibration(PhraseStatistics.from_documents([GOLD]))
    calibration = calibration.with_outcomes([(GOLD, make_prediction("attacked", 0.7, "Agent=Rebels"))])
    assert ThresholdCalibration.from_json(json.loads(json.dumps(calibration.to_json()))) == calibration


def test_link_to_a_filtered_event_is_removed():
    outer = replace(make_event(TEXT, "Cause", "attacked", "Theme=bombed"), confidence=0.9)
    inner = replace(make_event(TEXT, "Attack", "bombed"), confidence=0.3)
    thresholds = dict.fromkeys(("trigger", "argument", "entity", "relation"), 0.5)
    filtered = filter_by_confidence(Document(TEXT, events=(outer, inner)), thresholds)
    assert filtered.events == (replace(outer, arguments=()),)
