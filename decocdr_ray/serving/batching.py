"""Answers the requests that are waiting in one call, and never waits for more."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

Question = TypeVar("Question")
Answer = TypeVar("Answer")

# A request needs a few turns of the event loop to get from its socket to here. Letting those on
# their way arrive makes batches larger, and on an idle loop a turn takes microseconds.
_GATHERING_TURNS = 6


class Batcher(Generic[Question, Answer]):
    """Calls `answer` on the event loop: a thread would only fight the loop for the GIL.

    While one batch is being answered, the next one builds up in the sockets.
    """

    def __init__(
        self, answer: Callable[[Sequence[Question]], Sequence[Answer]], *, largest: int
    ) -> None:
        self._answer = answer
        self._largest = largest
        self._waiting: list[tuple[Question, asyncio.Future[Answer]]] = []

    async def ask(self, question: Question) -> Answer:
        loop = asyncio.get_running_loop()
        reply: asyncio.Future[Answer] = loop.create_future()
        if not self._waiting:
            loop.call_soon(self._gather, _GATHERING_TURNS)
        self._waiting.append((question, reply))
        return await reply

    def _gather(self, turns: int) -> None:
        loop = asyncio.get_running_loop()
        if turns and len(self._waiting) < self._largest:
            loop.call_soon(self._gather, turns - 1)
            return
        batch, self._waiting = self._waiting[: self._largest], self._waiting[self._largest :]
        if self._waiting:
            loop.call_soon(self._gather, _GATHERING_TURNS)
        if wanted := [(question, reply) for question, reply in batch if not reply.cancelled()]:
            self._resolve(wanted)

    def _resolve(self, batch: list[tuple[Question, asyncio.Future[Answer]]]) -> None:
        try:
            answers = self._answer([question for question, _ in batch])
            pairs = list(zip(batch, answers, strict=True))
        except Exception as error:
            if len(batch) == 1:
                batch[0][1].set_exception(error)
            else:  # one by one, so that only the culprit fails
                for entry in batch:
                    self._resolve([entry])
        else:
            for (_, reply), answer in pairs:
                reply.set_result(answer)
