"""Get the result of asynchronous code from synchronous code."""

import inspect
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any


def resolve_awaitable(value: Any) -> Any:
    """The result of `value` if it is awaitable, and otherwise `value` itself.

    resolve_awaitable(asyncio.sleep(0, "done"))  # "done"
    """
    if not inspect.isawaitable(value):
        return value
    import asyncio

    tasks: list[Any] = []

    async def await_value() -> Any:
        tasks.append(asyncio.current_task())
        result = value
        while inspect.isawaitable(result):
            result = await result
        return result

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:  # asyncio.run refuses a thread that is already running an event loop, as Jupyter's main thread is
        with ThreadPoolExecutor(max_workers=1) as executor:
            try:
                return executor.submit(copy_context().run, asyncio.run, await_value()).result()
            finally:
                if tasks and not tasks[0].done():  # the caller was interrupted
                    tasks[0].get_loop().call_soon_threadsafe(tasks[0].cancel)
    return asyncio.run(await_value())
