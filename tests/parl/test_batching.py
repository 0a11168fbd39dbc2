import asyncio
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from parl import batching


def test_after_a_large_batch_the_first_to_come_back_waits_for_the_rest(monkeypatch):
    async def serve():
        loop, later, sizes = asyncio.get_running_loop(), [], []

        def sleep(_):  # another request arrives during each wait
            later.append(asyncio.run_coroutine_threadsafe(batcher("late"), loop))
            asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()

        monkeypatch.setattr(batching, "time", SimpleNamespace(sleep=sleep))
        batcher = batching.Batcher(lambda items: sizes.append(len(items)) or items, ThreadPoolExecutor(1), patience=1)
        await batcher("alone")
        assert not later
        batcher._usual_size = 4
        assert await batcher("first") == "first"
        return sizes

    assert asyncio.run(serve()) == [1, 4]
