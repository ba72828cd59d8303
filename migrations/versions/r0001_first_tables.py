"""Accounts, jobs, policies, suspects, sets, verifications, pool agents, keys and the log."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_POSITION = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "accounts",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("role", sa.String(length=32), nullable=False),
        sa.Column("identity", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_accounts")),
    )
    _create_log()
    _create_keys_and_registrations()
    op.create_table(
        "pool_agents",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("pool", sa.String(), nullable=False),
        sa.Column("role", sa.String(length=32), nullable=False),
        sa.Column("parents", sa.JSON(), nullable=False),
        sa.Column("mean_return", sa.Double(), nullable=False),
        sa.Column("command", sa.String(), nullable=True),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("profile", sa.JSON(), nullable=False),
        sa.Column("file_sha256", sa.String(length=64), nullable=False),
        sa.Column("size_bytes", sa.Integer(), nullable=False),
        sa.Column("digest", sa.String(length=64), nullable=False),
        sa.Column("format", sa.String(), nullable=False),
        sa.Column("architecture", sa.String(), nullable=False),
        sa.Column("parameters", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_pool_agents")),
        sa.UniqueConstraint("pool", "digest", name=op.f("uq_pool_agents_pool_digest")),
    )
    op.create_table(
        "api_keys",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("account_id", sa.String(length=40), nullable=False),
        sa.Column("sha256", sa.String(length=64), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(
            ["account_id"], ["accounts.id"], name=op.f("fk_api_keys_account_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_api_keys")),
        sa.UniqueConstraint("sha256", name=op.f("uq_api_keys_sha256")),
    )
    op.create_table(
        "idempotent_replies",
        sa.Column("account_id", sa.String(length=40), nullable=False),
        sa.Column("key", sa.String(length=255), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("request_sha256", sa.String(length=64), nullable=False),
        sa.Column("body", sa.JSON(), nullable=False),
        sa.ForeignKeyConstraint(
            ["account_id"], ["accounts.id"], name=op.f("fk_idempotent_replies_account_id")
        ),
        sa.PrimaryKeyConstraint("account_id", "key", name=op.f("pk_idempotent_replies")),
    )
    op.create_index(
        op.f("ix_idempotent_replies_created_at"), "idempotent_replies", ["created_at"], unique=False
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("account_id", sa.String(length=40), nullable=False),
        sa.Column("kind", sa.String(length=32), nullable=False),
        sa.Column("lane", sa.String(length=32), nullable=False),
        sa.Column("state", sa.String(length=32), nullable=False),
        sa.Column("subject_id", sa.String(length=40), nullable=True),
        sa.Column("after_id", sa.String(length=40), index=True),
        sa.Column("arguments", sa.JSON(), nullable=False),
        sa.Column("seed", sa.String(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("crashes", sa.Integer(), nullable=False),
        sa.Column("lease_ends_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("progress", sa.Double(), nullable=False),
        sa.Column("stage", sa.String(), nullable=True),
        sa.Column("result", sa.JSON(), nullable=True),
        sa.Column("error", sa.JSON(), nullable=True),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["account_id"], ["accounts.id"], name=op.f("fk_jobs_account_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_jobs")),
    )
    op.create_index(op.f("ix_jobs_account_id_id"), "jobs", ["account_id", "id"], unique=False)
    op.create_index(op.f("ix_jobs_state_lane_id"), "jobs", ["state", "lane", "id"], unique=False)
    op.create_table(
        "policies",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("account_id", sa.String(length=40), nullable=False),
        sa.Column("play", sa.JSON(), nullable=True),
        sa.Column("erased_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("profile", sa.JSON(), nullable=False),
        sa.Column("file_sha256", sa.String(length=64), nullable=False),
        sa.Column("size_bytes", sa.Integer(), nullable=False),
        sa.Column("digest", sa.String(length=64), nullable=False),
        sa.Column("format", sa.String(), nullable=False),
        sa.Column("architecture", sa.String(), nullable=False),
        sa.Column("parameters", sa.Integer(), nullable=False),
        sa.Column("job_id", sa.String(length=40), nullable=False),
        sa.ForeignKeyConstraint(
            ["account_id"], ["accounts.id"], name=op.f("fk_policies_account_id")
        ),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_policies_job_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_policies")),
    )
    op.create_index(
        op.f("ix_policies_account_id_id"), "policies", ["account_id", "id"], unique=False
    )
    op.create_table(
        "suspects",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("account_id", sa.String(length=40), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("profile", sa.JSON(), nullable=False),
        sa.Column("file_sha256", sa.String(length=64), nullable=True),
        sa.Column("size_bytes", sa.Integer(), nullable=True),
        sa.Column("digest", sa.String(length=64), nullable=True),
        sa.Column("format", sa.String(), nullable=True),
        sa.Column("architecture", sa.String(), nullable=True),
        sa.Column("parameters", sa.Integer(), nullable=True),
        sa.Column("identity", sa.String(), nullable=False, index=True),
        sa.Column("policy_id", sa.String(length=40), sa.ForeignKey("policies.id"), index=True),
        sa.Column("endpoint", sa.JSON(), nullable=True),
        sa.Column("credentials_sha256", sa.String(length=64), nullable=True),
        sa.ForeignKeyConstraint(
            ["account_id"], ["accounts.id"], name=op.f("fk_suspects_account_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_suspects")),
    )
    op.create_index(
        op.f("ix_suspects_account_id_id"), "suspects", ["account_id", "id"], unique=False
    )
    op.create_table(
        "fingerprint_sets",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("account_id", sa.String(length=40), nullable=False),
        sa.Column("policy_id", sa.String(length=40), nullable=False),
        sa.Column("method", sa.String(length=32), nullable=False),
        sa.Column("made_by", sa.String(length=32), nullable=False),
        sa.Column("generation", sa.Integer(), nullable=False),
        sa.Column(
            "registration_id", sa.String(length=40), sa.ForeignKey("registrations.id"), index=True
        ),
        sa.Column("commitment", sa.String(length=64), index=True),
        sa.Column("key_sha256", sa.String(length=64), nullable=False),
        sa.Column("opening_sha256", sa.String(length=64), nullable=True),
        sa.Column("revealed_sha256", sa.String(length=64), nullable=True),
        sa.Column("masks_sha256", sa.String(length=64), nullable=True),
        sa.Column("bank_sha256", sa.String(length=64), nullable=True),
        sa.Column("summary", sa.JSON(), nullable=True),
        sa.Column("exposed_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("job_id", sa.String(length=40), nullable=False),
        sa.ForeignKeyConstraint(
            ["account_id"], ["accounts.id"], name=op.f("fk_fingerprint_sets_account_id")
        ),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_fingerprint_sets_job_id")),
        sa.ForeignKeyConstraint(
            ["policy_id"], ["policies.id"], name=op.f("fk_fingerprint_sets_policy_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_fingerprint_sets")),
    )
    op.create_index(
        op.f("ix_fingerprint_sets_account_id_id"),
        "fingerprint_sets",
        ["account_id", "id"],
        unique=False,
    )
    op.create_index(
        op.f("ix_fingerprint_sets_policy_id"), "fingerprint_sets", ["policy_id"], unique=False
    )
    op.create_table(
        "verifications",
        sa.Column("id", sa.String(length=40), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("account_id", sa.String(length=40), nullable=False),
        sa.Column("set_id", sa.String(length=40), nullable=False),
        sa.Column("suspect_id", sa.String(length=40), nullable=False),
        sa.Column("acceptance_index", _POSITION, _entry_key(), nullable=False),
        sa.Column("verdict_index", _POSITION, _entry_key(), nullable=True),
        sa.Column("transcript_sha256", sa.String(length=64), nullable=True),
        sa.Column("finding", sa.JSON(), nullable=True),
        sa.Column("exhibits", sa.JSON(), nullable=True),
        sa.Column("job_id", sa.String(length=40), nullable=False),
        sa.ForeignKeyConstraint(
            ["account_id"], ["accounts.id"], name=op.f("fk_verifications_account_id")
        ),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=op.f("fk_verifications_job_id")),
        sa.ForeignKeyConstraint(
            ["set_id"], ["fingerprint_sets.id"], name=op.f("fk_verifications_set_id")
        ),
        sa.ForeignKeyConstraint(
            ["suspect_id"], ["suspects.id"], name=op.f("fk_verifications_suspect_id")
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_verifications")),
    )
    op.create_index(
        op.f("ix_verifications_account_id_id"), "verifications", ["account_id", "id"], unique=False
    )
    op.create_index(op.f("ix_verifications_set_id"), "verifications", ["set_id"], unique=False)
    op.create_index(
        op.f("ix_verifications_suspect_id"), "verifications", ["suspect_id"], unique=False
    )


def _entry_key() -> sa.ForeignKey:
    return sa.ForeignKey("log_entries.position")


def _create_log() -> None:
    op.create_table(
        "log_head",
        sa.Column("service", sa.String(), primary_key=True),
        sa.Column("size", _POSITION, nullable=False),
    )
    op.create_table(
        "log_nodes",
        sa.Column("id", _POSITION, primary_key=True, autoincrement=False),
        sa.Column("hash", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "log_entries",
        sa.Column("position", _POSITION, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.String(length=32), nullable=False),
        sa.Column("key_ids", sa.String(), nullable=False),
        sa.Column("key_holder", sa.String(length=40), index=True),
        sa.Column("envelope", sa.Text(), nullable=False),
    )
    op.create_table(
        "stamps",
        sa.Column("position", _POSITION, _entry_key(), primary_key=True, autoincrement=False),
        sa.Column("time", sa.DateTime(timezone=True), nullable=True),
        sa.Column("response", sa.LargeBinary(), nullable=True),
        sa.Index("ix_stamps_time_position", "time", "position"),
    )


def _create_keys_and_registrations() -> None:
    op.create_table(
        "service_keys",
        sa.Column("key_id", sa.String(length=64), primary_key=True),
        sa.Column("sealed", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "signing_keys",
        sa.Column("id", sa.String(length=40), primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("account_id", sa.String(length=40), sa.ForeignKey("accounts.id"), nullable=False),
        sa.Column("key_id", sa.String(length=64), nullable=False, unique=True),
        sa.Column("public_key", sa.LargeBinary(), nullable=False),
        sa.Column("added", _POSITION, nullable=False),
        sa.Column("replaced", _POSITION, nullable=True),
        sa.Column("revoked", _POSITION, nullable=True),
        sa.Index("ix_signing_keys_account_id_id", "account_id", "id"),
    )
    op.create_table(
        "registrations",
        sa.Column("id", sa.String(length=40), primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("account_id", sa.String(length=40), sa.ForeignKey("accounts.id"), nullable=False),
        sa.Column("position", _POSITION, _entry_key(), nullable=False),
        sa.Column("commitment", sa.String(length=64), nullable=False),
        sa.Column("policy_digest", sa.String(length=64), nullable=False, index=True),
        sa.Column("receipt_bytes", sa.LargeBinary(), nullable=False),
        sa.UniqueConstraint("account_id", "commitment"),
        sa.Index("ix_registrations_account_id_id", "account_id", "id"),
    )
