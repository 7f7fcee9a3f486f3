"""The schema. A change here needs a migration; a test compares the two."""

import sqlalchemy as sa

VERSION = 2
"""The number of the newest migration."""

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)


def _cluster_key() -> sa.Column[str]:
    parent = sa.ForeignKey("clusters.name", ondelete="CASCADE")
    return sa.Column("cluster", sa.Text, parent, primary_key=True)


def _job_key() -> sa.Column[str]:
    parent = sa.ForeignKey("jobs.key", ondelete="CASCADE")
    return sa.Column("job", sa.Text, parent, primary_key=True)


def _blob_reference(table: str, name: str) -> tuple[sa.Column[str], sa.Index]:
    """Such a column keeps its blob from being collected, and makes it count toward its owner."""
    column = sa.Column(name, sa.Text, sa.ForeignKey("blobs.id"))
    is_set = sa.text(f"{name} IS NOT NULL")
    return column, sa.Index(
        f"ix_{table}_{name}", name, sqlite_where=is_set, postgresql_where=is_set
    )


properties = sa.Table(
    "properties",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("value", sa.Text, nullable=False),
)

# One row. Every transaction that changes records or this row adds one to `sequence` and marks their
# rows with it. Every change of leader adds one to `term`.
head = sa.Table(
    "head",
    metadata,
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("term", sa.BigInteger, nullable=False),
    sa.Column("leader", sa.Text),
    sa.Column("drains", sa.JSON, nullable=False),
    sa.Column("site", sa.JSON, nullable=False, server_default="{}"),
)

replicas = sa.Table(
    "replicas",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("profile", sa.JSON, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)

IS_SHARED_CLUSTER = sa.text("CAST(shares AS TEXT) <> '[]'")
"""A query must have this very condition to use the index of shared clusters."""

clusters = sa.Table(
    "clusters",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("alias", sa.Text),
    sa.Column("backend", sa.Text, nullable=False),
    sa.Column("engine", sa.Text, nullable=False),
    sa.Column("request_key", sa.Text),
    sa.Column("request_digest", sa.Text),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("stop_reason", sa.JSON(none_as_null=True)),
    sa.Column("lease_renewed_at", sa.Double),
    sa.Column("shares", sa.JSON, nullable=False),
    sa.Column("owner_groups", sa.JSON, nullable=False),
    sa.Column("tags", sa.JSON, nullable=False, server_default="{}"),
    sa.Column("spent", sa.Double, nullable=False, server_default="0"),
    sa.Column("job", sa.Text),
    sa.Column("drives", sa.Text),  # This is `Cluster.driver_of`, by its released name.
    sa.Column("is_held", sa.Boolean, nullable=False),
    sa.Column("is_in_line", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("agent_instance", sa.Text),
    sa.Column("agent_link", sa.Text),
    sa.Column("scheduler_port", sa.Integer),
    sa.Column("peer_port", sa.Integer),
    sa.Column("stream_port", sa.Integer),
    sa.Column("dashboard_port", sa.Integer),
    sa.Column("other_endpoints", sa.JSON(none_as_null=True)),
    sa.Column("versions", sa.JSON, nullable=False),
    sa.Column("idle_since", sa.Double),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("running_at", sa.Double),
    sa.Column("ended_at", sa.Double),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("workers_named", sa.BigInteger, nullable=False),
    sa.Column("events_noted", sa.BigInteger, nullable=False),
    # These two let a replica read only the members that changed. The first release updates neither.
    sa.Column("marked_revisions", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("member_count", sa.Integer, nullable=False, server_default="0"),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Column("software_status", sa.JSON(none_as_null=True)),
    sa.Column("work_status", sa.JSON(none_as_null=True)),
    sa.Column("tickets", sa.JSON(none_as_null=True)),  # This is `Cluster.join_tickets`.
    # These two are null except in a build.
    sa.Column("build_digest", sa.Text),
    sa.Column("build_uses_site", sa.Boolean),
    # The archives of the software, until the cluster has ended.
    *_blob_reference("clusters", "code_blob"),
    *_blob_reference("clusters", "inputs_blob"),
    sa.Index("ix_clusters_sequence", "sequence"),
    sa.Index("ix_clusters_owner", "owner", "created_at", "name"),
    sa.Index("ix_clusters_ended_at", "ended_at"),
    sa.Index("ix_clusters_created_at", "created_at", "name"),
    sa.Index("ix_clusters_past_alias", "owner", "alias", "created_at", "name"),
    sa.Index(
        "ix_clusters_shared",
        "created_at",
        "name",
        sqlite_where=IS_SHARED_CLUSTER,
        postgresql_where=IS_SHARED_CLUSTER,
    ),
    sa.Index("ix_clusters_request_key", "owner", "request_key", unique=True),
    sa.Index(
        "ix_clusters_alias",
        "owner",
        "alias",
        unique=True,
        sqlite_where=sa.text("stop_reason IS NULL"),
        postgresql_where=sa.text("stop_reason IS NULL"),
    ),
)

IS_LISTED_CLUSTER = clusters.c.drives.is_(None)
"""`Purpose.is_listed` in SQL. The column holds `Cluster.driver_of`."""

groups = sa.Table(
    "worker_groups",
    metadata,
    _cluster_key(),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("target", sa.Integer, nullable=False),
    sa.Column("adaptive", sa.Boolean, nullable=False),
    sa.Column("minimum", sa.Integer, nullable=False),
    sa.Column("maximum", sa.Integer, nullable=False),
    sa.Column("demand", sa.Integer),
    sa.Column("low_demand_since", sa.Double),
    sa.Column("surplus_since", sa.Double),
    sa.Column("failures", sa.Integer, nullable=False),
    sa.Column("failed_at", sa.Double, nullable=False),
    sa.Column("problem", sa.JSON(none_as_null=True)),
    sa.Column("limited", sa.Text),
    sa.Column("requested", sa.Integer),
    # The target when `requested` was written. The first release changes the target alone.
    sa.Column("granted", sa.Integer),
    sa.Column("is_in_line", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("recall", sa.Text),
)

members = sa.Table(
    "members",
    metadata,
    _cluster_key(),
    sa.Column("name", sa.Text, primary_key=True),
    # The role as a backend sees it. The first release knows no other.
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("group", sa.Text),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("phase", sa.Text, nullable=False),
    sa.Column("phase_since", sa.Double, nullable=False),
    sa.Column("handle", sa.JSON(none_as_null=True)),
    sa.Column("host", sa.Text),
    sa.Column("launched_at", sa.Double),
    sa.Column("joined_at", sa.Double),
    sa.Column("presence", sa.Text, nullable=False),
    sa.Column("presence_since", sa.Double, nullable=False),
    sa.Column("waiting", sa.Text),
    sa.Column("attempts", sa.Integer, nullable=False),
    sa.Column("retry_at", sa.Double, nullable=False),
    sa.Column("stop_sent", sa.Boolean, nullable=False),
    sa.Column("reason", sa.JSON(none_as_null=True)),
    sa.Column("retire_at", sa.Double),
    sa.Column("sealed_log", sa.LargeBinary),
    sa.Column("cores", sa.Double, nullable=False),
    sa.Column("memory", sa.BigInteger, nullable=False),
    sa.Column("gpus", sa.Integer, nullable=False),
    sa.Column("asked_at", sa.Double),
    # These are null in a row that the first release added.
    sa.Column("member_role", sa.Text),
    sa.Column("number", sa.BigInteger),
    sa.Column("backend", sa.Text),
    # The cluster's revision at the member's latest change.
    sa.Column("revision", sa.BigInteger),
    sa.Index("ix_members_revision", "cluster", "revision"),
    *_blob_reference("members", "log_blob"),
)

EVENTS_KEPT = 1000
"""Of each cluster."""

events = sa.Table(
    "events",
    metadata,
    _cluster_key(),
    sa.Column("sequence", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("level", sa.Text, nullable=False),
    sa.Column("code", sa.Text, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("member", sa.Text),
    sa.Column("member_id", sa.JSON(none_as_null=True)),
    sa.Column("actor", sa.Text),
    sa.Column("request_id", sa.Text),
)

# What each cluster's workers, or each run's driver, have used.
use_histories = sa.Table(
    "use_histories",
    metadata,
    _cluster_key(),
    sa.Column("received_at", sa.Double, nullable=False),
    sa.Column("unused_core_seconds", sa.Double, nullable=False),
    sa.Column("unused_byte_seconds", sa.Double, nullable=False),
    # By backend: the cores and the bytes in use at the latest reading.
    sa.Column("latest", sa.JSON, nullable=False),
    # The member's own JSON, once it has been checked.
    sa.Column("message", sa.Text, nullable=False),
)

# The result of each build that has succeeded.
builds = sa.Table(
    "builds",
    metadata,
    _cluster_key(),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("backend", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("contents", sa.JSON, nullable=False),
    sa.Column("sha256", sa.Text, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("used_at", sa.Double, nullable=False),
    *_blob_reference("builds", "blob_id"),
    sa.Index("ix_builds_digest", "owner", "digest"),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("owner_groups", sa.JSON, nullable=False),
    sa.Column("id", sa.Text, nullable=False),
    sa.Column("title", sa.Text, nullable=False),
    sa.Column("engine", sa.Text, nullable=False),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("after", sa.JSON, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("stop_reason", sa.JSON(none_as_null=True)),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("waiting", sa.Text),
    sa.Column("attempts", sa.JSON, nullable=False),
    sa.Column("retry_at", sa.Double, nullable=False),
    sa.Column("reason", sa.JSON(none_as_null=True)),
    sa.Column("ended_at", sa.Double),
    sa.Column("result_format", sa.Text),
    sa.Column("result_size", sa.BigInteger),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("pipeline", sa.Text),
    sa.Column("schedule", sa.Text),
    sa.Column("tick", sa.Text),
    sa.Column("retried_from", sa.Integer),
    sa.Column("output_warning", sa.Text),
    sa.Column("items", sa.JSON(none_as_null=True)),
    sa.Column("steps", sa.JSON(none_as_null=True)),
    sa.Column("spent", sa.Double, nullable=False, server_default="0"),
    # The bytes that it keeps in rows, and that count toward its owner's storage: its spec, saved
    # logs, items and list of outputs, and its files once it has ended.
    sa.Column("kept_size", sa.BigInteger, nullable=False, server_default="0"),
    sa.Column("sequence", sa.BigInteger, nullable=False, server_default="0"),
    sa.Index("ix_jobs_sequence", "sequence"),
    sa.Index("ix_jobs_id", "owner", "id", unique=True),
    sa.Index("ix_jobs_owner", "owner", "created_at", "key"),
    sa.Index("ix_jobs_ended_at", "ended_at"),
    sa.Index("ix_jobs_created_at", "created_at", "key"),
    # It holds all that is needed to add up an owner's storage without reading their jobs.
    sa.Index("ix_jobs_storage", "owner", "ended_at", "result_size", "kept_size"),
)

# Apart, so that a change to a job does not rewrite its files.
job_data = sa.Table(
    "job_data",
    metadata,
    _job_key(),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("size", sa.BigInteger, nullable=False),
    # It is empty if the content is in a blob.
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    *_blob_reference("job_data", "blob_id"),
)

# The files that one attempt or item leaves follow each other in one blob.
job_outputs = sa.Table(
    "job_outputs",
    metadata,
    _job_key(),
    sa.Column("path", sa.Text, primary_key=True),
    # It is -1 unless the job is a map.
    sa.Column("item", sa.Integer, nullable=False),
    sa.Column("start", sa.BigInteger, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    *_blob_reference("job_outputs", "blob_id"),
    sa.Index("ix_job_outputs_item", "job", "item"),
)

# The items of maps that have ended. `number` gives the order in which they did.
map_items = sa.Table(
    "map_items",
    metadata,
    _job_key(),
    sa.Column("item", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("number", sa.BigInteger, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("failure", sa.Text),
    # The content is the result or, after a failure, the exception.
    sa.Column("format", sa.Text),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("sealed", sa.LargeBinary),
    *_blob_reference("map_items", "blob_id"),
    sa.Index("ix_map_items_number", "job", "number"),
)

schedules = sa.Table(
    "schedules",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),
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
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("ended_at", sa.Double),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Index("ix_schedules_name", "owner", "name", unique=True),
    sa.Index("ix_schedules_sequence", "sequence"),
    sa.Index("ix_schedules_ended_at", "ended_at"),
)

# A schedule's request, and the rows that each of its jobs gets in `job_data`.
schedule_data = sa.Table(
    "schedule_data",
    metadata,
    sa.Column(
        "schedule", sa.Text, sa.ForeignKey("schedules.key", ondelete="CASCADE"), primary_key=True
    ),
    sa.Column("kind", sa.Text, primary_key=True),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    *_blob_reference("schedule_data", "blob_id"),
)

spares = sa.Table(
    "spares",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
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
    sa.Index("ix_spares_sequence", "sequence"),
    sa.Index("ix_spares_ended_at", "ended_at"),
)

notifications = sa.Table(
    "notifications",
    metadata,
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("sealed_destination", sa.LargeBinary, nullable=False),
    sa.Column("topic", sa.JSON, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("tries", sa.Integer, nullable=False),
    sa.Column("problem", sa.Text),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("ended_at", sa.Double),
    sa.Column("revision", sa.BigInteger, nullable=False),
    sa.Column("sequence", sa.BigInteger, nullable=False),
    sa.Index("ix_notifications_owner", "owner", "created_at", "key"),
    sa.Index("ix_notifications_sequence", "sequence"),
    sa.Index("ix_notifications_ended_at", "ended_at"),
)

secrets = sa.Table(
    "secrets",
    metadata,
    sa.Column("is_of_group", sa.Boolean, primary_key=True),
    sa.Column("holder", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("sealed", sa.LargeBinary, nullable=False),
    sa.Column("set_at", sa.Double, nullable=False),
    sa.Column("set_by", sa.Text, nullable=False),
)

blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("owner", sa.Text, nullable=False),
    # A keyed hash of the owner and the content's SHA-256, once that is known.
    sa.Column("address", sa.Text),
    sa.Column("store", sa.Text, nullable=False),
    sa.Column("sealed_key", sa.LargeBinary, nullable=False),
    sa.Column("size", sa.BigInteger, nullable=False),
    sa.Column("received", sa.BigInteger, nullable=False),
    sa.Column("is_complete", sa.Boolean, nullable=False),
    # What the blob is written for. A new attempt at the same thing replaces it.
    sa.Column("purpose", sa.Text),
    # The request that is writing the blob, if any.
    sa.Column("writer", sa.Text),
    # A blob that no row refers to is kept for a while after this time.
    sa.Column("used_at", sa.Double, nullable=False),
    sa.Column("discarded_at", sa.Double),
    sa.Index("ix_blobs_address", "owner", "address"),
)

# Used only where the database itself is the store of chunks.
blob_chunks = sa.Table(
    "blob_chunks",
    metadata,
    sa.Column("blob_id", sa.Text, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("data", sa.LargeBinary, nullable=False),
)

tokens = sa.Table(
    "tokens",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("digest", sa.Text, nullable=False),
    sa.Column("is_session", sa.Boolean, nullable=False),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("groups", sa.JSON, nullable=False),
    sa.Column("admin", sa.Boolean, nullable=False),
    sa.Column("note", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
    sa.Column("last_used_at", sa.Double),
    sa.Column("origin", sa.JSON(none_as_null=True)),
    sa.Index("ix_tokens_digest", "digest", unique=True),
    sa.Index("ix_tokens_owner", "owner"),
)

audit = sa.Table(
    "audit",
    metadata,
    sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
    sa.Column("time", sa.Double, nullable=False),
    sa.Column("actor", sa.Text),
    sa.Column("action", sa.Text, nullable=False),
    sa.Column("message", sa.Text, nullable=False),
    sa.Column("owner", sa.Text),
    sa.Column("cluster", sa.Text),
    sa.Column("request_id", sa.Text),
    # The cluster's alias, which outlives its record here. The first release does not write it.
    sa.Column("alias", sa.Text),
    sa.Index("ix_audit_time", "time"),
    sa.Index("ix_audit_actor", "actor"),
    sa.Index("ix_audit_owner", "owner"),
    sa.Index("ix_audit_cluster", "cluster"),
    sa.Index("ix_audit_alias", "alias"),
)

usage = sa.Table(
    "usage",
    metadata,
    sa.Column("day", sa.Integer, nullable=False),
    sa.Column("owner", sa.Text, nullable=False),
    sa.Column("groups", sa.Text, nullable=False),
    sa.Column("backend", sa.Text, nullable=False),
    sa.Column("core_seconds", sa.Double, nullable=False),
    sa.Column("byte_seconds", sa.Double, nullable=False),
    sa.Column("gpu_seconds", sa.Double, nullable=False),
    sa.Column("tags", sa.Text, nullable=False, server_default="{}"),
    sa.Column("cost", sa.Double, nullable=False, server_default="0"),
    sa.Index("ix_usage_day", "day", "owner"),
)
