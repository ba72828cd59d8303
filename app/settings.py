"""The operator's settings, from `FLARE_*` environment variables."""

from ipaddress import IPv4Network, IPv6Network
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, HttpUrl, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from core.errors import FlareError
from core.policies.limits import MAX_POLICY_BYTES


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="FLARE_", frozen=True, allow_inf_nan=False, env_ignore_empty=True
    )

    data: Path
    max_upload_bytes: int = Field(default=MAX_POLICY_BYTES, ge=1, le=MAX_POLICY_BYTES)
    max_json_bytes: int = Field(default=64 * 2**10, ge=1)
    upload_check_seconds: float = Field(default=120, gt=0)
    lease_seconds: float = Field(default=30, ge=5)
    max_attempts: int = Field(default=3, ge=1)
    child_idle_seconds: float = Field(default=60, ge=0)
    service_name: str = Field(default="flare-notary", pattern=r"^[!-*,-~]{1,200}$")
    encryption_key_file: Path | None = None
    tsa_url: HttpUrl | None = Field(default=None, repr=False)
    tsa_root: Path | None = None
    tsa_retry_seconds: float = Field(default=30, gt=0)
    allowed_networks: Annotated[tuple[IPv4Network | IPv6Network, ...], NoDecode] = ()
    outbound_seconds: float = Field(default=15, gt=0, le=600)
    remote_job_seconds: float = Field(default=3600, gt=0)
    webhook_retry_seconds: float = Field(default=5, gt=0)
    appeal_days: float = Field(default=30, ge=0, le=3650)

    @field_validator("allowed_networks", mode="before")
    @classmethod
    def _split(cls, value: object) -> object:
        return value.replace(",", " ").split() if isinstance(value, str) else value

    @property
    def key_ring_file(self) -> Path:
        return self.encryption_key_file or self.data / "encryption.key"

    @property
    def database_file(self) -> Path:
        return self.data / "flare.sqlite3"

    @property
    def blob_folder(self) -> Path:
        return self.data / "blobs"

    @property
    def checkpoint_folder(self) -> Path:
        return self.data / "checkpoints"


def load_settings(data: Path, **overrides: Any) -> Settings:
    """Raise FlareError naming the variable that is wrong."""
    try:
        return Settings(data=data.absolute(), **overrides)
    except ValidationError as error:
        fault = error.errors()[0]
        raise FlareError(f"FLARE_{str(fault['loc'][0]).upper()}: {fault['msg']}.") from error
