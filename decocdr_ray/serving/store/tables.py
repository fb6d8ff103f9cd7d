"""The schema as it is now. A change here needs a file in migrations/versions."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()

control = Table(  # one row
    "control",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("items_revision", BigInteger, nullable=False),
    Column("release", Text),  # JSON
)
users = Table(  # the one row that outlasts an erasure, so it holds no id
    "users",
    metadata,
    Column("digest", LargeBinary, primary_key=True),
    Column("stamp", BigInteger, nullable=False),  # changes with the user's other rows
    Column("erasures", Integer, nullable=False),
)
interactions = Table(
    "interactions",
    metadata,
    Column("user_id", Text, primary_key=True),
    Column("event_id", Text, primary_key=True),
    Column("item_id", Text, nullable=False),
    Column("time", Double, nullable=False),
    Column("slate", Text),  # the receipt's nonce
    Column("experiment", Integer, index=True),
    Column("challenger", Boolean),
    Index("ix_interactions_newest", "user_id", "time", "event_id"),
)
reports = Table(
    "reports",
    metadata,
    Column("user_id", Text, primary_key=True),
    Column("slate", Text, primary_key=True),
    Column("model_version", Text, nullable=False),
    Column("question", Integer, nullable=False),
    Column("answer", Integer, nullable=False),
    Column("epsilon", Double, nullable=False),
    Column("time", Double, nullable=False),
    Index("ix_reports_newest", "user_id", "time", "slate"),
)
exposures = Table(
    "exposures",
    metadata,
    Column("user_id", Text, primary_key=True),
    Column("experiment", Integer, primary_key=True, index=True),
    Column("challenger", Boolean, nullable=False),
    Column("slates", BigInteger, nullable=False),
)
items = Table(
    "items",
    metadata,
    Column("item_id", Text, primary_key=True),
    Column("attributes", Text),  # JSON
    Column("hidden", Boolean, nullable=False),
    Column("revision", BigInteger, nullable=False, index=True),
)
leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("holder", Text, nullable=False),
    Column("expires", Double, nullable=False),
)
