"""Requests that cost processor time wait here, so that they never starve learning or the probes."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from stream_ecos.service.http.messages import HttpError, Reply

MAX_WAITING = 28
_SERVER_SECONDS = 0.0005
"""What a request costs outside its turn, in the HTTP server."""


class RequestQueue:
    """Answers one request at a time, on a thread of its own.

    While `learning_is_behind`, that thread rests after each request, so that it works for `share` of the time.
    """

    def __init__(self, share: float, learning_is_behind: Callable[[], bool]) -> None:
        self._rest_per_second = 1 / share - 1
        self._learning_is_behind = learning_is_behind
        self._worker = ThreadPoolExecutor(1, "http-worker")
        self._waiting = 0
        self._rest_until = 0.0

    async def run(self, respond: Callable[[], Reply]) -> Reply:
        if self._waiting >= MAX_WAITING:
            raise HttpError(429, f"{MAX_WAITING} requests are waiting already; send fewer, larger ones")
        self._waiting += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._worker, self._take_turn, respond)
        finally:
            self._waiting -= 1

    def close(self) -> None:
        self._worker.shutdown(wait=False, cancel_futures=True)

    def _take_turn(self, respond: Callable[[], Reply]) -> Reply:
        if (rest := self._rest_until - time.monotonic()) > 0:
            time.sleep(rest)
        started = time.thread_time()
        try:
            return respond()
        finally:
            if self._learning_is_behind():
                cost = time.thread_time() - started + _SERVER_SECONDS
                self._rest_until = time.monotonic() + cost * self._rest_per_second
