import asyncio
import threading
from types import SimpleNamespace

import pytest

from parl.core import batching


def batch_sizes(work, *rounds, **options):
    """Each round's items are all waiting before the worker comes free. Also gives the last round's results."""

    async def serve():
        worker, sizes = batching.model_thread(), []
        batcher = batching.Batcher(lambda items: sizes.append(len(items)) or work(items), worker, **options)
        for items in rounds:
            worker.submit((free := threading.Event()).wait)
            results = asyncio.gather(*map(batcher, items), return_exceptions=True)
            await asyncio.sleep(0)
            free.set()
            await results
        return sizes, results.result()

    return asyncio.run(serve())


@pytest.mark.parametrize(("rounds", "waited"), [(["abcd", "a"], 0.2), (["abcd", "abcd"], 0), (["a", "a"], 0)])
def test_a_smaller_batch_waits_for_its_share_of_the_last_ones_time(rounds, waited, monkeypatch):
    passed = []
    monkeypatch.setattr(batching, "time", SimpleNamespace(sleep=passed.append, monotonic=lambda: sum(passed)))
    batch_sizes(lambda items: passed.append(1) or items, *rounds, patience=0.2)
    assert sum(passed) - 2 == pytest.approx(waited, abs=0.003)


def test_a_bad_item_fails_alone_or_with_its_batch():
    def work(items):
        return [1 / item for item in items]

    sizes, (good, bad) = batch_sizes(work, [1, 0])
    assert sizes == [2, 1, 1] and good == 1 and isinstance(bad, ZeroDivisionError)
    sizes, results = batch_sizes(work, [1, 0], fail_alone=False)
    assert sizes == [2] and all(isinstance(each, ZeroDivisionError) for each in results)


@pytest.mark.parametrize(("seconds", "order"), [(60, ["model", "background"]), (0.01, ["background", "model"])])
def test_background_work_waits_for_the_models_but_not_for_ever(seconds, order):
    done = []
    started, overtaken = threading.Event(), threading.Event()

    def job():
        started.set()
        overtaken.wait(0.3 if order[0] == "model" else 60)
        done.append("model")

    with batching.model_thread() as worker:
        worker.submit(job)
        started.wait()
        with worker.giving_way(seconds):
            done.append("background")
        overtaken.set()
    assert done == order
