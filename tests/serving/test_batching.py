import asyncio

from decocdr_ray.serving.batching import Batcher


def inverses(largest):
    batches = []

    async def answer(numbers):
        batches.append(list(numbers))
        return [1 / number for number in numbers]

    return Batcher(answer, largest=largest, outage=ConnectionError), batches


def ask_together(batcher, numbers):
    async def ask():
        return await asyncio.gather(*map(batcher.ask, numbers), return_exceptions=True)

    return asyncio.run(asyncio.wait_for(ask(), 10))


def test_waiting_questions_share_a_call_up_to_the_largest_batch():
    batcher, batches = inverses(largest=3)
    assert ask_together(batcher, [1, 2, 4, 5]) == [1, 0.5, 0.25, 0.2]
    assert batches == [[1, 2, 4], [5]]


def test_a_lone_question_waits_for_no_timer():
    batcher, _ = inverses(largest=3)

    async def ask():
        asyncio.get_running_loop().time = lambda: 0.0  # no timer will ever be due
        question = asyncio.create_task(batcher.ask(2))
        for _ in range(20):
            await asyncio.sleep(0)
        return question.result()

    assert asyncio.run(ask()) == 0.5


def test_a_failure_spares_the_rest_of_its_batch():
    first, failure, last = ask_together(inverses(largest=3)[0], [1, 0, 2])
    assert (first, last) == (1, 0.5)
    assert isinstance(failure, ZeroDivisionError)


def test_a_caller_who_hung_up_spares_the_rest_of_its_batch():
    batcher, batches = inverses(largest=3)

    async def ask():
        gone, staying = (asyncio.create_task(batcher.ask(number)) for number in (1, 2))
        await asyncio.sleep(0)
        gone.cancel()
        return await asyncio.wait_for(staying, 10)

    assert asyncio.run(ask()) == 0.5
    assert batches == [[2]]


def test_an_outage_fails_all_who_wait_with_one_call():
    calls = []

    async def answer(numbers):
        calls.append(numbers)
        raise ConnectionError

    answers = ask_together(Batcher(answer, largest=3, outage=ConnectionError), range(7))
    assert [type(answer) for answer in answers] == 7 * [ConnectionError]
    assert len(calls) == 1
