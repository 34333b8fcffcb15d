from eventsift.formats.base import ConversionWarning
from eventsift_backend.cli.output import print_warnings


def test_warnings_are_grouped_by_message_with_the_most_frequent_first(capsys):
    repeated = [ConversionWarning("frequent", document_id) for document_id in ("7", "3", "7")]
    print_warnings([ConversionWarning("rare (task 1)"), *repeated])
    assert capsys.readouterr().err.splitlines() == ["3 x frequent (tasks 7, 3)", "1 x rare (task 1)"]
