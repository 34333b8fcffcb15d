"""Validation of settings and project options."""

import pytest

from eventsift_backend.errors import ConfigError
from eventsift_backend.settings import Settings


def test_extra_params_accept_object_json_string_or_empty_value():
    settings = Settings(train_every=7)
    extra_params_values = [None, "", '{"train_every": 3}', {"train_every": "3"}]
    assert [settings.get_project_options(extra_params).train_every for extra_params in extra_params_values] == [
        7,
        7,
        3,
        3,
    ]
    for invalid_params, cause in [
        ("{", "not a JSON object"),
        ({"trian": 1}, "trian is unknown"),
        ({"encoder": "/etc"}, "not allowed"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            settings.get_project_options(invalid_params)


def test_extra_params_cannot_set_start_from():
    with pytest.raises(ConfigError, match="not allowed"):
        Settings().get_project_options({"start_from": "/etc"})


def test_non_loopback_host_requires_password(backend):
    backend.service.settings.check_host("0.0.0.0")
    with pytest.raises(ConfigError, match="Set BASIC_AUTH_USER"):
        Settings(BASIC_AUTH_PASS=None).check_host("0.0.0.0")


@pytest.mark.parametrize("name", ["LABEL_STUDIO_URL", "EVENTSIFT_LABEL_STUDIO_LINK"])
@pytest.mark.parametrize(
    "url",
    ["http://localhost:80a", "http://localhost:80800", "http://", "http://[::1", "http://a..b", "http://a/?tab=1", "a"],
)
def test_invalid_url_names_its_variable_and_value(monkeypatch, name, url):
    monkeypatch.setenv(name, url)
    with pytest.raises(ConfigError) as error_info:
        Settings.from_environment()
    assert str(error_info.value).startswith(f"{name} is {url}, but it ")


@pytest.mark.parametrize("url", ["http://label_studio:8080", "https://example.org/ls", "http://[::1]:8080"])
def test_valid_url_loses_only_trailing_slash_and_whitespace(url):
    assert Settings(LABEL_STUDIO_URL=f"{url}/ ").label_studio_url == url
