"""What it takes to bound each user's share. It adds only what an older replica can ignore."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("members", sa.Column("asked_at", sa.Double))
    op.add_column("tokens", sa.Column("origin", sa.JSON(none_as_null=True)))
    op.add_column("jobs", sa.Column("kept_size", sa.BigInteger, nullable=False, server_default="0"))
    op.create_index("ix_clusters_created_at", "clusters", ["created_at", "name"])
    op.create_index("ix_clusters_past_alias", "clusters", ["owner", "alias", "created_at", "name"])
    op.create_index("ix_jobs_created_at", "jobs", ["created_at", "key"])
    op.create_index("ix_jobs_storage", "jobs", ["owner", "ended_at", "result_size", "kept_size"])
    _count_saved_logs()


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
