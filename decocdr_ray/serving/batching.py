"""Answers the requests that are waiting in one call, and never waits for more."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")

# A request needs a few turns of the event loop to get from its socket to here. Letting those on
# their way arrive makes batches larger, and on an idle loop a turn takes microseconds.
_GATHERING_TURNS = 6


class Batcher(Generic[Question, Answer]):
    """One batch is answered at a time, and meanwhile the next one builds up."""

    def __init__(
        self,
        answer: Callable[[Sequence[Question]], Awaitable[Sequence[Answer]]],
        *,
        largest: int,
        outage: type[Exception],
    ) -> None:
        """An `outage` is nobody's fault, and fails all who wait at once."""
        self._answer, self._largest, self._outage = answer, largest, outage
        self._waiting: list[tuple[Question, asyncio.Future[Answer]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def ask(self, question: Question) -> Answer:
        reply: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        self._waiting.append((question, reply))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return await reply

    async def _work(self) -> None:
        while self._waiting:
            for _ in range(_GATHERING_TURNS):
                await asyncio.sleep(0)
            batch, self._waiting = self._waiting[: self._largest], self._waiting[self._largest :]
            await self._resolve(batch)

    async def _resolve(self, batch: list[tuple[Question, asyncio.Future[Answer]]]) -> None:
        if not (batch := [(question, reply) for question, reply in batch if not reply.done()]):
            return
        try:
            answers = await self._answer([question for question, _ in batch])
            pairs = list(zip(batch, answers, strict=True))
        except Exception as error:
            if isinstance(error, self._outage):
                batch, self._waiting = batch + self._waiting, []
            elif len(batch) > 1:  # one by one, so that only the culprit fails
                for entry in batch:
                    await self._resolve([entry])
            for _, reply in batch:
                if not reply.done():
                    reply.set_exception(error)
        else:
            for (_, reply), answer in pairs:
                if not reply.done():
                    reply.set_result(answer)
