"""Credential, host and content type checks."""

from backend_fixtures import PROJECT, PROJECT_KEY, SETUP_BODY, make_predict_body


def test_post_routes_require_password_and_webhook_also_accepts_secret(backend):
    backend.client.auth = ("user", "wrong")
    assert backend.client.get("/health").json() == {"status": "UP"}
    assert {
        backend.client.post(f"/{route}", json=SETUP_BODY).status_code
        for route in ("setup", "predict", "webhook", "versions", "roll-back", "check-labels")
    } == {401}
    event = {"action": "START_TRAINING", "project": PROJECT}
    assert backend.client.post("/webhook", json=event, headers={"X-Eventsift-Secret": "wrong"}).status_code == 401
    assert not backend.store.requests.claim_training()
    secret_headers = {"X-Eventsift-Secret": backend.store.load_state().webhook_secret}
    assert backend.client.post("/predict", json=make_predict_body(), headers=secret_headers).status_code == 401
    assert backend.client.post("/webhook", json=event, headers=secret_headers).status_code == 200
    assert backend.store.requests.claim_training()


def test_status_routes_require_password(backend):
    assert [backend.client.get(route).status_code for route in ("status", "status.json", "metrics")] == [200] * 3
    assert [backend.client.get(route, auth=None).status_code for route in ("status", "status.json", "metrics")] == [
        401
    ] * 3


def test_cross_site_status_reads_and_form_posts_are_rejected(backend_without_auth):
    client = backend_without_auth.client
    for route in ("status", "status.json", "metrics"):
        assert [
            client.get(route, headers={"Host": host}).status_code for host in ("localhost:9090", "[::1]", "a.example")
        ] == [200, 200, 403]
    assert (
        client.post(
            "check-labels", content=f'{{"project": "{PROJECT_KEY}"}}', headers={"Content-Type": "text/plain"}
        ).status_code
        == 415
    )
    assert not backend_without_auth.store.requests.has_audit()
