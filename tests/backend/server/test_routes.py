"""Size limits and validation of request bodies."""

import json
import resource

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backend_fixtures import PROJECT_KEY, SETUP_BODY, add_round, make_backend, make_predict_body
from eventsift_backend.cli.demo import servers
from eventsift_backend.server import routes
from samples import CONFIG, json_values

JSON_HEADERS = {"Content-Type": "application/json"}
ENTITY_EXPANSION_XML = (
    '<!DOCTYPE v [<!ENTITY a "aaaaaaaaaa">'
    + "".join(
        f'<!ENTITY {name} "{f"&{previous};" * 10}">' for previous, name in zip("abcdefghi", "bcdefghij", strict=True)
    )
    + "]><View>&j;</View>"
)


@pytest.fixture(scope="module")
def trained_backend(tmp_path_factory, model_directory):
    backend = make_backend(tmp_path_factory.mktemp("models"))
    add_round(backend.store, model_directory)
    return backend


def test_oversized_request_returns_413(backend, monkeypatch):
    monkeypatch.setattr(routes, "MAX_BODY_BYTES", 1000)
    assert backend.client.post("/predict", json=make_predict_body("x" * 2000)).status_code == 413


def test_oversized_requests_are_rejected_within_memory_and_cpu_limits(tmp_path):
    port = servers.find_free_port()
    environment = {
        "MODEL_DIR": str(tmp_path / "models"),
        "REDIS_URL": "",
        "OPENBLAS_NUM_THREADS": "1",
        "MALLOC_ARENA_MAX": "2",
    }
    many_labels_xml = CONFIG.replace(
        "<Label ", "".join(f'<Label value="{index}"/>' for index in range(2001)) + "<Label ", 1
    )
    with (
        servers.run_backend(port, environment, tmp_path / "log") as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as client,
    ):
        resource.prlimit(server.pid, resource.RLIMIT_DATA, (2**30, 2**30))
        resource.prlimit(server.pid, resource.RLIMIT_CPU, (30, 30))
        for content, expected_status, cause in [
            (b" " * (129 * 2**20), 413, "128 MB"),
            (b"[" + b"[]," * 30_000_000 + b"0]", 413, "5,000,000 values"),
            (b"[" * 100_000, 400, "nests too deeply"),
        ]:
            response = client.post("/predict", content=content)
            assert (response.status_code, cause in response.text) == (expected_status, True)
        for xml, cause in [
            (ENTITY_EXPANSION_XML, "entities"),
            ("<View>" * 5000 + "</View>" * 5000, "50 deep"),
            (many_labels_xml, "2000"),
            ("x" * 2**21, "Shorten"),
        ]:
            assert cause in client.post("/setup", json={"project": PROJECT_KEY, "schema": xml}).json()["error"]
        assert client.get("/health").status_code == 200


@given(
    st.sampled_from(["setup", "predict", "webhook", "versions", "roll-back", "check-labels"]),
    st.sampled_from([*SETUP_BODY, "tasks", "label_config", "action", "round"]),
    json_values,
)
def test_arbitrary_json_body_causes_no_server_error(trained_backend, route, key, value):
    body = json.dumps(SETUP_BODY | make_predict_body("a") | {key: value})
    assert trained_backend.client.post(f"/{route}", content=body, headers=JSON_HEADERS).status_code in (200, 400, 422)
