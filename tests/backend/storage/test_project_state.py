import pytest
from pydantic import ValidationError

from common import make_round_record
from eventsift_backend.storage import activity, project_state, project_statistics, round_record
from eventsift_backend.storage.project_state import ProjectState
from eventsift_backend.storage.project_store import ProjectStore
from eventsift_backend.storage.stored_model import StoredModel


def test_fields_cannot_be_assigned_from_outside():
    with pytest.raises(ValidationError, match="frozen"):
        ProjectState().connected = True


@pytest.mark.parametrize("module", [activity, project_state, project_statistics, round_record])
def test_every_stored_field_declares_its_key(module):
    models = [value for value in vars(module).values() if isinstance(value, type) and issubclass(value, StoredModel)]
    aliases = [field.alias for model in models for field in model.model_fields.values()]
    assert aliases and all(aliases)


def test_changing_a_loaded_state_has_no_effect_until_it_is_saved(tmp_path):
    store = ProjectStore(tmp_path, "1.1")
    store.create(0.1)
    state = store.load_state()
    state.complete_round(make_round_record(1), {7: "fingerprint"}, "", "")
    assert store.load_state().rounds == []
    store.save_state(state)
    assert store.load_state().round_fingerprints == {7: "fingerprint"}


def test_rollback_skips_damaged_rounds_and_demotes_later_ones(tmp_path):
    store, state = ProjectStore(tmp_path, "1.1"), ProjectState(rounds=[make_round_record(n) for n in (1, 2, 3, 4)])
    for number in (2, 3, 4):
        store.get_model_directory(number).mkdir(parents=True)
    state.mark_round_damaged(3)
    assert store.list_restorable_rounds(state) == [2, 4]
    state.roll_back_to(2)
    assert [record.status for record in state.rounds] == ["promoted", "promoted", "damaged", "rolled back"]
