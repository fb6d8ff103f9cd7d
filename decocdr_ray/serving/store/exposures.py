"""What an experiment counts: slates served, and those that led to an interaction."""

from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Double, case, cast, func, literal, select, union_all

from decocdr_ray.serving.slate_ids import Arm
from decocdr_ray.serving.store.database import Database
from decocdr_ray.serving.store.tables import exposures, interactions
from decocdr_ray.serving.store.users import lock_users


class Exposure(NamedTuple):
    user_id: str
    erasures: int  # of the user, when the slates were made
    arm: Arm


class Sums(NamedTuple):
    """Over the users of one arm, of their slates and conversions."""

    users: int = 0
    slates: int = 0
    conversions: int = 0
    slates_squared: float = 0
    conversions_squared: float = 0
    products: float = 0


def add_exposures(database: Database, slates: Mapping[Exposure, int]) -> None:
    insert = database.insert(exposures)
    adding = insert.on_conflict_do_update(
        index_elements=["user_id", "experiment"],
        set_={"slates": exposures.c.slates + insert.excluded.slates},
    )
    with database.transaction() as connection:
        now = lock_users(database, connection, (own.user_id for own in slates), changing=False)
        rows = [
            {"user_id": user_id, "experiment": arm.experiment, "challenger": arm.challenger}
            | {"slates": count}
            for (user_id, erasures, arm), count in slates.items()
            if erasures == now[user_id]
        ]
        if rows:
            connection.execute(adding, rows)


def sums_by_arm(database: Database, experiment: int) -> tuple[Sums, Sums]:
    """Of the control, and of the challenger."""
    served = select(
        exposures.c.user_id, exposures.c.challenger, exposures.c.slates, literal(0).label("taken")
    ).where(exposures.c.experiment == experiment)
    who = interactions.c.user_id, interactions.c.challenger
    converted = (
        select(*who, literal(0), func.count(interactions.c.slate.distinct()))
        .where(interactions.c.experiment == experiment)
        .group_by(*who)
    )
    both = union_all(served, converted).subquery()
    sent, taken = (cast(func.sum(column), Double) for column in (both.c.slates, both.c.taken))
    sent_or_taken = case((sent > taken, sent), else_=taken)  # a count may not be written yet
    per_user = (
        select(both.c.challenger, sent_or_taken.label("n"), taken.label("c"))
        .group_by(both.c.user_id, both.c.challenger)
        .subquery()
    )
    challenger, n, c = per_user.c
    totals = select(challenger, func.count(), *map(func.sum, (n, c, n * n, c * c, n * c)))
    with database.reading() as connection:
        arms = {
            bool(arm): Sums(users, int(slates), int(conversions), *squares)
            for arm, users, slates, conversions, *squares in connection.execute(
                totals.group_by(challenger)
            )
        }
    return arms.get(False, Sums()), arms.get(True, Sums())
