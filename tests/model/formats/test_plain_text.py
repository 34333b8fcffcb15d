from eventsift.formats.plain_text import read_plain_text


def test_each_non_blank_line_is_an_unlabelled_document(tmp_path):
    (tmp_path / "a.txt").write_bytes("\ufeffone\r\n\r\ntwo\u2028more".encode())
    assert [(d.id, d.text, d.labelled) for d in read_plain_text(tmp_path / "a.txt")] == [
        ("1", "one", False),
        ("3", "two\u2028more", False),
    ]
