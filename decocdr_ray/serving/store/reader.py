"""What a recall reads about its users."""

from collections import OrderedDict, defaultdict
from collections.abc import Collection

from sqlalchemy import Connection, bindparam, select

from decocdr_ray.cloud.users import Lately
from decocdr_ray.protocol import Report
from decocdr_ray.serving.store.database import Database
from decocdr_ray.serving.store.newest import recent_news
from decocdr_ray.serving.store.tables import control, users
from decocdr_ray.serving.store.users import user_digest

_REMEMBERED_USERS = 50_000
_STAMPS = select(control.c.items_revision, users).select_from(
    control.outerjoin(users, users.c.digest.in_(bindparam("digests", expanding=True)))
)


class UserReader:
    """Reads what users have told the endpoint, from one thread. Most batches need one query."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._remembered: OrderedDict[str, tuple[int, Lately]] = OrderedDict()

    def read(self, user_ids: Collection[str]) -> tuple[int, dict[str, Lately]]:
        """The revision of the items, and those of the users who have any news."""
        ids, remembered = {user_digest(user_id): user_id for user_id in user_ids}, self._remembered
        with self._database.reading() as connection:
            rows = connection.execute(_STAMPS, {"digests": list(ids)}).all()
            known = {ids[digest]: (stamp, n) for _, digest, stamp, n in rows if stamp}
            stale = {
                user_id: erasures
                for user_id, (stamp, erasures) in known.items()
                if user_id not in remembered or remembered[user_id][0] != stamp
            }
            for user_id, lately in _lately(connection, stale).items():
                remembered[user_id] = known[user_id][0], lately
        for user_id in known:
            remembered.move_to_end(user_id)
        while len(remembered) > _REMEMBERED_USERS:
            remembered.popitem(last=False)
        return rows[0].items_revision, {user_id: remembered[user_id][1] for user_id in known}


def _lately(connection: Connection, erasures: dict[str, int]) -> dict[str, Lately]:
    if not erasures:
        return {}
    used, reported = defaultdict(list), defaultdict(list)
    uses, answers = recent_news(connection, list(erasures))
    for user_id, item_id, count, last in uses:
        used[user_id].append((item_id, count, last))
    for row in answers:
        report = Report(row.question, row.answer, row.epsilon)
        reported[row.user_id].append((row.model_version, report))
    return {
        user_id: Lately(count, used[user_id], reported[user_id])
        for user_id, count in erasures.items()
    }
