"""Bounds on each user's share, blobs, software and pipelines. An older replica ignores it all."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _mark_jobs_with_sequence()
    op.add_column("members", sa.Column("asked_at", sa.Double))
    op.add_column("clusters", sa.Column("work_status", sa.JSON(none_as_null=True)))
    op.add_column("clusters", sa.Column("other_endpoints", sa.JSON(none_as_null=True)))
    op.add_column("clusters", sa.Column("tickets", sa.JSON(none_as_null=True)))
    op.add_column("tokens", sa.Column("origin", sa.JSON(none_as_null=True)))
    op.add_column("jobs", sa.Column("kept_size", sa.BigInteger, nullable=False, server_default="0"))
    op.create_index("ix_clusters_created_at", "clusters", ["created_at", "name"])
    op.create_index("ix_clusters_past_alias", "clusters", ["owner", "alias", "created_at", "name"])
    op.create_index("ix_jobs_created_at", "jobs", ["created_at", "key"])
    op.create_index("ix_jobs_storage", "jobs", ["owner", "ended_at", "result_size", "kept_size"])
    _count_saved_logs()
    _add_line()
    _add_costs()
    _add_use_histories()
    _add_blobs()
    _describe_members()
    _add_software()
    _keep_aliases_in_audit()
    _index_shared_clusters()
    _add_to_jobs()
    _add_schedules()
    _add_notifications()
    _add_secrets()
    _add_spares()


def _mark_jobs_with_sequence() -> None:
    op.add_column("jobs", sa.Column("sequence", sa.BigInteger, nullable=False, server_default="0"))
    op.create_index("ix_jobs_sequence", "jobs", ["sequence"])
    if op.get_bind().dialect.name != "postgresql":
        return  # Only one gateway at a time uses a SQLite file.
    # A replica of the first release changes a job without marking it or telling the others.
    # The triggers do both for it, under the writers' lock that it holds.
    op.execute("""
        CREATE FUNCTION mark_job() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT
        AS $$ BEGIN
            UPDATE head SET sequence = sequence + 1 RETURNING sequence INTO NEW.sequence;
            NOTIFY cluster_gateway;
            RETURN NEW;
        END $$
    """)
    for event, is_unmarked in (
        ("insert", "NEW.sequence = 0"),
        ("update", "NEW.sequence = OLD.sequence AND NEW.revision <> OLD.revision"),
    ):
        op.execute(
            f"CREATE TRIGGER mark_job_on_{event} BEFORE {event} ON jobs "
            f"FOR EACH ROW WHEN ({is_unmarked}) EXECUTE FUNCTION mark_job()"
        )


def _describe_members() -> None:
    # Nothing is filled in, since an older replica goes on adding rows without these columns.
    op.add_column("members", sa.Column("member_role", sa.Text))
    op.add_column("members", sa.Column("number", sa.BigInteger))
    op.add_column("members", sa.Column("backend", sa.Text))
    op.add_column("members", sa.Column("revision", sa.BigInteger))
    op.create_index("ix_members_revision", "members", ["cluster", "revision"])
    op.add_column("events", sa.Column("member_id", sa.JSON(none_as_null=True)))
    op.add_column("worker_groups", sa.Column("requested", sa.Integer))
    op.add_column("worker_groups", sa.Column("granted", sa.Integer))
    for name, type_ in (("marked_revisions", sa.BigInteger), ("member_count", sa.Integer)):
        op.add_column("clusters", sa.Column(name, type_, nullable=False, server_default="0"))


def _add_line() -> None:
    op.add_column("head", sa.Column("site", sa.JSON, nullable=False, server_default="{}"))
    op.add_column("worker_groups", sa.Column("recall", sa.Text))
    for table in ("clusters", "worker_groups"):
        column = sa.Column("is_in_line", sa.Boolean, nullable=False, server_default=sa.false())
        op.add_column(table, column)


def _add_costs() -> None:
    for table, type_ in (("clusters", sa.JSON), ("usage", sa.Text)):
        op.add_column(table, sa.Column("tags", type_, nullable=False, server_default="{}"))
    for table, name in (("clusters", "spent"), ("jobs", "spent"), ("usage", "cost")):
        op.add_column(table, sa.Column(name, sa.Double, nullable=False, server_default="0"))


def _add_use_histories() -> None:
    op.create_table(
        "use_histories",
        sa.Column("cluster", sa.Text, nullable=False),
        sa.Column("received_at", sa.Double, nullable=False),
        sa.Column("unused_core_seconds", sa.Double, nullable=False),
        sa.Column("unused_byte_seconds", sa.Double, nullable=False),
        sa.Column("latest", sa.JSON, nullable=False),
        sa.Column("message", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("cluster", name="pk_use_histories"),
        sa.ForeignKeyConstraint(
            ["cluster"], ["clusters.name"], name="fk_use_histories_cluster", ondelete="CASCADE"
        ),
    )


def _count_saved_logs() -> None:
    # Encryption makes a log a third larger, plus about 100 bytes.
    sizes = op.get_bind().exec_driver_sql(
        "SELECT clusters.owner, clusters.job AS id, sum(length(sealed_log) * 3 / 4) AS size "
        "FROM members JOIN clusters ON clusters.name = members.cluster "
        "WHERE clusters.drives IS NOT NULL AND sealed_log IS NOT NULL "
        "GROUP BY clusters.owner, clusters.job"
    )
    if rows := [row._asdict() for row in sizes]:
        update = sa.text("UPDATE jobs SET kept_size = :size WHERE owner = :owner AND id = :id")
        op.get_bind().execute(update, rows)


def _add_blobs() -> None:
    op.create_table(
        "blobs",
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("address", sa.Text),
        sa.Column("store", sa.Text, nullable=False),
        sa.Column("sealed_key", sa.LargeBinary, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("received", sa.BigInteger, nullable=False),
        sa.Column("is_complete", sa.Boolean, nullable=False),
        sa.Column("purpose", sa.Text),
        sa.Column("writer", sa.Text),
        sa.Column("used_at", sa.Double, nullable=False),
        sa.Column("discarded_at", sa.Double),
        sa.PrimaryKeyConstraint("id", name="pk_blobs"),
    )
    op.create_index("ix_blobs_address", "blobs", ["owner", "address"])
    op.create_table(
        "blob_chunks",
        sa.Column("blob_id", sa.Text, nullable=False),
        sa.Column("number", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("blob_id", "number", name="pk_blob_chunks"),
    )
    _add_blob_reference("job_data", "blob_id")
    _add_blob_reference("members", "log_blob")


def _add_software() -> None:
    op.add_column("clusters", sa.Column("software_status", sa.JSON(none_as_null=True)))
    op.add_column("clusters", sa.Column("build_digest", sa.Text))
    op.add_column("clusters", sa.Column("build_uses_site", sa.Boolean))
    _add_blob_reference("clusters", "code_blob")
    _add_blob_reference("clusters", "inputs_blob")
    op.create_table(
        "builds",
        sa.Column("cluster", sa.Text, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("backend", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("contents", sa.JSON, nullable=False),
        sa.Column("sha256", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("used_at", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("cluster", name="pk_builds"),
        sa.ForeignKeyConstraint(
            ["cluster"], ["clusters.name"], name="fk_builds_cluster", ondelete="CASCADE"
        ),
    )
    op.create_index("ix_builds_digest", "builds", ["owner", "digest"])
    _add_blob_reference("builds", "blob_id")


def _keep_aliases_in_audit() -> None:
    op.add_column("audit", sa.Column("alias", sa.Text))
    op.execute(
        "UPDATE audit SET alias = (SELECT alias FROM clusters WHERE name = audit.cluster) "
        "WHERE cluster IN (SELECT name FROM clusters WHERE alias IS NOT NULL)"
    )
    op.create_index("ix_audit_alias", "audit", ["alias"])


def _index_shared_clusters() -> None:
    is_shared = sa.text("CAST(shares AS TEXT) <> '[]'")
    op.create_index(
        "ix_clusters_shared",
        "clusters",
        ["created_at", "name"],
        sqlite_where=is_shared,
        postgresql_where=is_shared,
    )


def _add_to_jobs() -> None:
    for name in ("pipeline", "schedule", "tick", "output_warning"):
        op.add_column("jobs", sa.Column(name, sa.Text))
    op.add_column("jobs", sa.Column("retried_from", sa.Integer))
    for name in ("items", "steps"):
        op.add_column("jobs", sa.Column(name, sa.JSON(none_as_null=True)))
    op.create_table(
        "job_outputs",
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("path", sa.Text, nullable=False),
        sa.Column("item", sa.Integer, nullable=False),
        sa.Column("start", sa.BigInteger, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("job", "path", name="pk_job_outputs"),
        sa.ForeignKeyConstraint(
            ["job"], ["jobs.key"], name="fk_job_outputs_job", ondelete="CASCADE"
        ),
    )
    op.create_index("ix_job_outputs_item", "job_outputs", ["job", "item"])
    _add_blob_reference("job_outputs", "blob_id")
    op.create_table(
        "map_items",
        sa.Column("job", sa.Text, nullable=False),
        sa.Column("item", sa.Integer, nullable=False, autoincrement=False),
        sa.Column("number", sa.BigInteger, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("failure", sa.Text),
        sa.Column("format", sa.Text),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("sealed", sa.LargeBinary),
        sa.PrimaryKeyConstraint("job", "item", name="pk_map_items"),
        sa.ForeignKeyConstraint(["job"], ["jobs.key"], name="fk_map_items_job", ondelete="CASCADE"),
    )
    op.create_index("ix_map_items_number", "map_items", ["job", "number"])
    _add_blob_reference("map_items", "blob_id")


def _add_schedules() -> None:
    op.create_table(
        "schedules",
        *_columns_of_a_record(),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("digest", sa.Text, nullable=False),
        sa.Column("timetable", sa.JSON, nullable=False),
        sa.Column("overlap", sa.Text, nullable=False),
        sa.Column("missed", sa.Text, nullable=False),
        sa.Column("login", sa.JSON, nullable=False),
        sa.Column("sealed_subscription", sa.LargeBinary, nullable=False),
        sa.Column("paused", sa.Text),
        sa.Column("next_tick", sa.Double),
        sa.Column("timely_tick", sa.Double),
        sa.Column("queue", sa.JSON, nullable=False),
        sa.Column("history", sa.JSON, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_schedules"),
    )
    op.create_index("ix_schedules_name", "schedules", ["owner", "name"], unique=True)
    op.create_index("ix_schedules_sequence", "schedules", ["sequence"])
    op.create_index("ix_schedules_ended_at", "schedules", ["ended_at"])
    op.create_table(
        "schedule_data",
        sa.Column("schedule", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("schedule", "kind", name="pk_schedule_data"),
        sa.ForeignKeyConstraint(
            ["schedule"], ["schedules.key"], name="fk_schedule_data_schedule", ondelete="CASCADE"
        ),
    )
    _add_blob_reference("schedule_data", "blob_id")


def _add_notifications() -> None:
    op.create_table(
        "notifications",
        *_columns_of_a_record(),
        sa.Column("sealed_destination", sa.LargeBinary, nullable=False),
        sa.Column("topic", sa.JSON, nullable=False),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("tries", sa.Integer, nullable=False),
        sa.Column("problem", sa.Text),
        sa.PrimaryKeyConstraint("key", name="pk_notifications"),
    )
    op.create_index("ix_notifications_owner", "notifications", ["owner", "created_at", "key"])
    op.create_index("ix_notifications_sequence", "notifications", ["sequence"])
    op.create_index("ix_notifications_ended_at", "notifications", ["ended_at"])


def _add_secrets() -> None:
    op.create_table(
        "secrets",
        sa.Column("is_of_group", sa.Boolean, nullable=False),
        sa.Column("holder", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("sealed", sa.LargeBinary, nullable=False),
        sa.Column("set_at", sa.Double, nullable=False),
        sa.Column("set_by", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("is_of_group", "holder", "name", name="pk_secrets"),
    )


def _add_spares() -> None:
    op.create_table(
        "spares",
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("backend", sa.Text, nullable=False),
        sa.Column("pool", sa.Text, nullable=False),
        sa.Column("role", sa.Text, nullable=False),
        sa.Column("likeness", sa.Text, nullable=False),
        sa.Column("resources", sa.JSON, nullable=False),
        sa.Column("sealed_settings", sa.LargeBinary, nullable=False),
        sa.Column("secret_digest", sa.Text, nullable=False),
        sa.Column("is_launched", sa.Boolean, nullable=False),
        sa.Column("is_dismissed", sa.Boolean, nullable=False),
        sa.Column("instance", sa.Text),
        sa.Column("link", sa.Text),
        sa.Column("cluster", sa.Text),
        sa.Column("member", sa.Text),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
        sa.PrimaryKeyConstraint("key", name="pk_spares"),
    )
    op.create_index("ix_spares_sequence", "spares", ["sequence"])
    op.create_index("ix_spares_ended_at", "spares", ["ended_at"])


def _columns_of_a_record() -> list[sa.Column[Any]]:
    return [
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("sequence", sa.BigInteger, nullable=False),
    ]


def _add_blob_reference(table: str, column: str) -> None:
    # SQLite takes a new foreign key only in this form, which Alembic does not write.
    op.execute(
        f"ALTER TABLE {table} ADD COLUMN {column} TEXT "
        f"CONSTRAINT fk_{table}_{column} REFERENCES blobs (id)"
    )
    is_set = sa.text(f"{column} IS NOT NULL")
    op.create_index(
        f"ix_{table}_{column}", table, [column], sqlite_where=is_set, postgresql_where=is_set
    )
