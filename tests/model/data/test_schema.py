from eventsift import Schema

SCHEMA = Schema(("Buy", "收购"), ("Agent",), (), ("it's",), {"Buy": "Deal"}, {"Buy": ("Agent",), "收购": ()})


def test_digest_text_matches_the_stored_format():
    assert SCHEMA.to_digest_text() == (
        r"Schema(event_types=('Buy', '\u6536\u8d2d'), roles=('Agent',), entity_types=(), "
        """relation_types=("it's",), parents={'Buy': 'Deal'}, """
        r"type_roles={'Buy': ('Agent',), '\u6536\u8d2d': ()})"
    )


def test_json_round_trip_uses_the_stored_keys():
    assert list(SCHEMA.to_json()) == ["event_types", "roles", "entity_types", "relation_types", "parents", "type_roles"]
    assert Schema.from_json(SCHEMA.to_json()) == SCHEMA


def test_labels_at_the_same_index_are_not_renames():
    previous = Schema(("Acquire", "Fine", "Up+"), ("Agent",))
    assert Schema(("Attack", "Die", "Up-"), ("Victim",)).find_renamed_labels(previous) == {}
    assert Schema(("Acquire", "Die", "Up+"), ("Fine",)).find_renamed_labels(previous) == {}


def test_respelled_label_is_a_rename_at_any_index():
    previous = Schema(("Life:BeBorn", "Fine"))
    renamed = Schema(("Attack", "Fine", "life.be_born")).find_renamed_labels(previous)
    assert renamed == {("event", "life.be_born"): ("event", "Life:BeBorn")}
