"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Double, Integer, LargeBinary, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    control = op.create_table(
        "control",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("items_revision", BigInteger, nullable=False),
        Column("release", Text),
    )
    op.bulk_insert(control, [{"id": 1, "items_revision": 0}])
    op.create_table(
        "users",
        Column("digest", LargeBinary, primary_key=True),
        Column("stamp", BigInteger, nullable=False),
        Column("erasures", Integer, nullable=False),
    )
    op.create_table(
        "interactions",
        Column("user_id", Text, primary_key=True),
        Column("event_id", Text, primary_key=True),
        Column("item_id", Text, nullable=False),
        Column("time", Double, nullable=False),
        Column("slate", Text),
        Column("experiment", Integer, index=True),
        Column("challenger", Boolean),
    )
    op.create_index("ix_interactions_newest", "interactions", ["user_id", "time", "event_id"])
    op.create_table(
        "reports",
        Column("user_id", Text, primary_key=True),
        Column("slate", Text, primary_key=True),
        Column("model_version", Text, nullable=False),
        Column("question", Integer, nullable=False),
        Column("answer", Integer, nullable=False),
        Column("epsilon", Double, nullable=False),
        Column("time", Double, nullable=False),
    )
    op.create_index("ix_reports_newest", "reports", ["user_id", "time", "slate"])
    op.create_table(
        "exposures",
        Column("user_id", Text, primary_key=True),
        Column("experiment", Integer, primary_key=True, index=True),
        Column("challenger", Boolean, nullable=False),
        Column("slates", BigInteger, nullable=False),
    )
    op.create_table(
        "items",
        Column("item_id", Text, primary_key=True),
        Column("attributes", Text),
        Column("hidden", Boolean, nullable=False),
        Column("revision", BigInteger, nullable=False, index=True),
    )
    op.create_table(
        "leases",
        Column("name", Text, primary_key=True),
        Column("holder", Text, nullable=False),
        Column("expires", Double, nullable=False),
    )
