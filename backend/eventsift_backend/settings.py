"""Settings, parsed once from the environment, and the options that each project may override."""

import ipaddress
import json
from collections.abc import Callable
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import httpx
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr, ValidationError
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from eventsift.data.language import list_default_encoders
from eventsift.errors import StrategyError
from eventsift.selection.registry import DEFAULT_STRATEGY, StrategySpec
from eventsift.training.schedule import CONSOLIDATION_MINUTES, MAX_CONSOLIDATION_MINUTES
from eventsift_backend.errors import ConfigError


def _parse_names(value: Any) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else str(value).split(",")
    return tuple(name for item in items if (name := str(item).strip()))


def _normalize_strategy(name: str) -> str:
    try:
        return str(StrategySpec.parse(name))
    except StrategyError as error:
        raise ValueError(str(error)[0].lower() + str(error)[1:].rstrip(".")) from None


def _parse_timestamp(value: datetime | date) -> datetime:
    timestamp = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return timestamp if timestamp.tzinfo else timestamp.replace(tzinfo=UTC)


def _validate_url(url: str) -> str:
    if not (url := url.strip()).startswith(("http://", "https://")):
        raise ValueError("it should start with http:// or https://")
    try:
        parsed = httpx.URL(url)
        parsed.host.encode("idna")  # as the resolver does
    except (httpx.InvalidURL, UnicodeError) as error:
        raise ValueError(f"it is not a valid URL ({error}). Write it as http://host:8080") from None
    if not parsed.host or (parsed.port is not None and not 0 < parsed.port < 2**16):
        raise ValueError("it should have a host, and any port should be from 1 to 65535")
    if "?" in url or "#" in url:
        raise ValueError("it should have no query or fragment")
    return url.rstrip("/")


Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_parse_names)]


class ProjectOptions(BaseModel):
    """docs/running.md explains each."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    encoder: str | None = None
    start_from: str | None = None
    strategy: Annotated[str, AfterValidator(_normalize_strategy)] = DEFAULT_STRATEGY
    train_every: int = Field(20, ge=1)
    consolidation_minutes: float = Field(CONSOLIDATION_MINUTES, ge=0, le=MAX_CONSOLIDATION_MINUTES)
    prioritize: bool = True
    queue_size: int = Field(100, ge=2, le=2000)
    reserve_size: int = Field(2000, ge=0, le=100_000)
    pool_bytes: int = Field(3_000_000, ge=1000, le=200_000_000)
    held_out_share: float = Field(0.1, ge=0, le=0.5)
    ignore_before: Annotated[datetime | date, AfterValidator(_parse_timestamp)] | None = None
    ignore_annotators: Names = ()


class Settings(BaseSettings, ProjectOptions):
    model_config = SettingsConfigDict(
        env_prefix="EVENTSIFT_", env_ignore_empty=True, frozen=True, extra="ignore", protected_namespaces=()
    )

    label_studio_url: Annotated[str, AfterValidator(_validate_url)] = Field(
        "http://localhost:8080", alias="LABEL_STUDIO_URL"
    )
    api_key: SecretStr | None = Field(None, alias="LABEL_STUDIO_API_KEY")
    redis_url: SecretStr | None = Field(None, alias="REDIS_URL")
    model_dir: Path = Field(Path("models"), alias="MODEL_DIR")
    basic_auth_user: str | None = Field(None, alias="BASIC_AUTH_USER")
    basic_auth_pass: SecretStr | None = Field(None, alias="BASIC_AUTH_PASS")
    allowed_encoders: Names = ()
    label_studio_link: Annotated[str, AfterValidator(_validate_url)] | None = None
    reconcile_seconds: float = Field(30, gt=0)
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"  # read by the model; validated here to fail at startup

    @classmethod
    def from_environment(cls) -> Self:
        """Raise ConfigError if a variable is invalid."""
        try:
            settings = cls()  # type: ignore[call-arg]
        except ValidationError as error:
            raise ConfigError(
                _describe_validation_error(error, lambda name: name if name.isupper() else f"EVENTSIFT_{name.upper()}")
            ) from None
        if (settings.basic_auth_user is None) != (settings.basic_auth_pass is None):
            raise ConfigError("Only one of BASIC_AUTH_USER and BASIC_AUTH_PASS is set. Set both, or neither.")
        return settings

    def check_host(self, host: str) -> None:
        """Raise ConfigError if `host` is not loopback and there is no password: /predict can leak training data."""
        try:
            is_loopback = host == "localhost" or ipaddress.ip_address(host).is_loopback
        except ValueError:
            is_loopback = False
        if not is_loopback and self.basic_auth_pass is None:
            raise ConfigError(
                f"Listening on {host} would admit other machines without a password. Set BASIC_AUTH_USER and "
                "BASIC_AUTH_PASS, and enter the same in Label Studio's connection."
            )

    def get_project_options(self, extra_params: Any) -> ProjectOptions:
        """Override the defaults with `extra_params`: an object, its JSON text or None. Raise ConfigError."""
        try:
            overrides = (
                json.loads(extra_params.strip() or "{}") if isinstance(extra_params, str) else extra_params or {}
            )
        except (ValueError, RecursionError):
            overrides = None
        if not isinstance(overrides, dict):
            raise ConfigError("The extra parameters are not a JSON object. Correct them, or leave the field empty.")
        if unknown := sorted(overrides.keys() - ProjectOptions.model_fields):
            valid_names = ", ".join(ProjectOptions.model_fields)
            raise ConfigError(f"The extra parameter {unknown[0]} is unknown. Use only {valid_names}.")
        try:
            options = ProjectOptions(**{name: getattr(self, name) for name in ProjectOptions.model_fields} | overrides)
        except ValidationError as error:
            raise ConfigError(_describe_validation_error(error, lambda name: f"The extra parameter {name}")) from None
        # The right to edit a project does not include making this machine open directories or download models.
        if options.encoder not in (None, self.encoder, *self.allowed_encoders, *list_default_encoders()):
            raise ConfigError(
                f"The encoder {options.encoder} is not allowed. Add it to EVENTSIFT_ALLOWED_ENCODERS on the backend."
            )
        if options.start_from not in (None, self.start_from, *self.allowed_encoders):
            raise ConfigError(
                f"start_from={options.start_from} is not allowed. Add it to EVENTSIFT_ALLOWED_ENCODERS on the backend."
            )
        return options


def _describe_validation_error(error: ValidationError, format_name: Callable[[str], str]) -> str:
    first_error = error.errors()[0]
    cause = first_error["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    return f"{format_name(str(first_error['loc'][0]))} is {str(first_error['input'])[:60]}, but {cause}."
