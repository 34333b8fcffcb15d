"""Loading a project's state file."""

import pytest

from backend_fixtures import SETUP_BODY
from eventsift_backend.errors import StoreError


def test_damaged_or_newer_state_file_is_rejected_and_not_overwritten(backend):
    for content, cause in [("{", "damaged"), ('{"format_version": 99}', "Upgrade")]:
        (backend.store.directory / "history.json").write_text(content)
        with pytest.raises(StoreError, match=cause):
            backend.store.load_state()
        assert backend.client.post("/setup", json=SETUP_BODY).status_code == 422
        assert (backend.store.directory / "history.json").read_text() == content
