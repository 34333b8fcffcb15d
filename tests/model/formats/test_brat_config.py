from eventsift.formats.brat_config import read_brat_config, write_brat_config


def test_config_declares_hierarchy_and_roles(tmp_path):
    config_text = "[entities]\n!Thing\n Gene\n-----\n[events]\n<M>=Gene\n!Change\n"
    config_text += "\tGrow\tTheme+:<M>, Site?:Gene|Cell\n\t\tDivide\tTheme{2}:Gene\nStop\n"
    (tmp_path / "annotation.conf").write_text(config_text)
    schema = read_brat_config(tmp_path)
    assert (schema.event_types, schema.entity_types) == (("Grow", "Divide", "Stop"), ("Gene",))
    assert schema.get_ancestors("Divide") == ["Grow", "Change"]
    assert schema.type_roles == {"Grow": ("Theme", "Site"), "Divide": ("Theme",), "Stop": ()}
    write_brat_config(schema, tmp_path)
    assert read_brat_config(tmp_path) == schema
