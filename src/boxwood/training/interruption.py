"""Putting off Ctrl-C and SIGTERM until the run can stop cleanly."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class Interruption:
    number = 0  # the signal's, once one has come

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self.number == number == signal.SIGINT:
            raise KeyboardInterrupt  # the user will not wait
        self.number = number

    @contextmanager
    def put_off(self) -> Iterator[None]:
        on_main_thread = threading.current_thread() is threading.main_thread()  # no other hears signals
        numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
        heeded = [number for number in numbers if signal.getsignal(number) not in (signal.SIG_IGN, None)]
        earlier = {number: signal.signal(number, self._note) for number in heeded}
        try:
            yield
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)


def ending_for(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
