"""Lets one piece of logic serve both blocking and asyncio callers.

A plan is a generator that does no waiting itself. It yields each wait as a Step, and gets back its
outcome or its exception. Anything else that it yields is an item for its reader. Closing a plan,
as dropping it does, hangs up on its call.
"""

import contextlib
import inspect
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Generator
from dataclasses import dataclass
from typing import Any, Generic, NoReturn, TypeAlias, TypeVar

from anelm.errors import CancelledError

T = TypeVar("T")
Plan: TypeAlias = Generator[Any, Any, T]

# asyncio is imported where it is used, since it would double the start-up of a blocking program.


class Step(ABC):
    @abstractmethod
    def run(self) -> Any: ...

    @abstractmethod
    async def run_async(self) -> Any: ...

    def interrupt(self) -> None:  # noqa: B027
        """From any thread: ends the wait early, if it is of a kind that can be."""


@dataclass(slots=True)
class Exchange(Step):
    """Sends `data`, and then gives the next bytes to arrive: none if the peer has gone."""

    socket: socket.socket
    data: bytes
    timeout: float | None

    SIZE = 1 << 16

    def run(self) -> bytes:
        self.socket.settimeout(self.timeout)
        if self.data:
            # A peer that has closed may still have answered.
            with contextlib.suppress(ConnectionError):
                self.socket.sendall(self.data)
        return self.socket.recv(self.SIZE)

    async def run_async(self) -> bytes:
        import asyncio

        loop = asyncio.get_running_loop()
        async with asyncio.timeout(self.timeout):
            if self.data:
                with contextlib.suppress(ConnectionError):
                    await loop.sock_sendall(self.socket, self.data)
            return await loop.sock_recv(self.socket, self.SIZE)

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)


@dataclass(slots=True)
class Pause(Step):
    seconds: float

    def run(self) -> None:
        time.sleep(self.seconds)

    async def run_async(self) -> None:
        import asyncio

        await asyncio.sleep(self.seconds)


@dataclass(slots=True)
class Invoke(Step):
    """Runs the user's code, which must not block an event loop."""

    function: Callable[[], object]

    def run(self) -> object:
        return self.function()

    async def run_async(self) -> object:
        import asyncio

        value = await asyncio.to_thread(self._call)
        return await value if inspect.isawaitable(value) else value

    def _call(self) -> object:
        try:
            return self.function()
        except StopIteration as error:  # A future cannot hold one, and would never finish.
            raise RuntimeError("StopIteration") from error


@dataclass(slots=True)
class Await(Step):
    awaitable: Awaitable[object]

    def run(self) -> NoReturn:
        refuse(self.awaitable, "a callback")

    async def run_async(self) -> object:
        return await self.awaitable


def refuse(awaitable: object, source: str) -> NoReturn:
    if inspect.iscoroutine(awaitable):
        awaitable.close()
    raise TypeError(f"{source} is a coroutine function; use anelm.AsyncClient")


def notify(callback: Callable[[T], object] | None, value: T) -> Plan[None]:
    """Calls the user's callback, if any, which under asyncio may be a coroutine function."""
    if callback is not None and inspect.iscoroutine(outcome := callback(value)):
        yield Await(outcome)


class Run(Generic[T]):
    """Takes a plan from item to item. One reader at a time, and any thread may cancel()."""

    result: T  # once there are no more items

    def __init__(self, plan: Plan[T]) -> None:
        self._plan = plan
        self._lock = threading.RLock()  # reentrant, for a cancel() from a signal handler
        self._reading = False
        self._step: Step | None = None
        self._done = False
        self._failure: Exception | None = None

    def next(self) -> Any:
        """The next item, or None at the end. A failure is raised again by every later read."""
        self._begin()
        try:
            item = self._resume(self._plan.send, None)
            while isinstance(item, Step):
                try:
                    resume, outcome = self._plan.send, item.run()
                except Exception as error:
                    resume, outcome = self._plan.throw, error
                item = self._resume(resume, outcome)
            return item
        except BaseException as error:
            self._fail(error)
            raise
        finally:
            self._end()

    async def next_async(self) -> Any:
        self._begin()
        try:
            item = self._resume(self._plan.send, None)
            while isinstance(item, Step):
                try:
                    resume, outcome = self._plan.send, await item.run_async()
                except Exception as error:
                    resume, outcome = self._plan.throw, error
                item = self._resume(resume, outcome)
            return item
        except BaseException as error:
            self._fail(error)
            raise
        finally:
            self._end()

    def finish(self) -> T:
        while self.next() is not None:
            pass
        return self.result

    async def finish_async(self) -> T:
        while await self.next_async() is not None:
            pass
        return self.result

    def cancel(self) -> None:
        with self._lock:
            self._fail(None)
            if not self._reading:
                self._plan.close()
            elif self._step is not None:
                self._step.interrupt()

    def _begin(self) -> None:
        with self._lock:
            if self._reading:
                raise RuntimeError("this reply is already being read; read it in one place")
            self._reading = True

    def _end(self) -> None:
        with self._lock:
            self._reading, self._step = False, None
            if self._failure is not None:
                self._plan.close()

    def _resume(self, resume: Callable[[Any], Any], outcome: object) -> Any:
        self._enter(None)
        if self._done:
            return None
        try:
            item = resume(outcome)
        except StopIteration as end:
            self.result, self._done, self._failure = end.value, True, None
            return None
        if isinstance(item, Step):
            self._enter(item)
        return item

    def _enter(self, step: Step | None) -> None:
        # In this order, so that cancel() either finds the step, or is found here.
        with self._lock:
            self._step = step
        if self._failure is not None:
            raise self._failure

    def _fail(self, error: BaseException | None) -> None:
        if self._failure is None and not self._done:
            cancelled = CancelledError("the call was cancelled")
            self._failure = error if isinstance(error, Exception) else cancelled
