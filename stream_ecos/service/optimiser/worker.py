"""A low-priority child process for the genetic algorithms, replaced whenever it dies or hangs."""

import os
import subprocess
import sys
import threading
from multiprocessing import Pipe
from typing import Any

from stream_ecos.errors import StreamEcosError
from stream_ecos.learners.breeding import Progress


class JobFailed(StreamEcosError):
    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason


class Worker:
    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._connection, theirs = Pipe()
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith("STREAM_ECOS_")
        }
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "stream_ecos.service.optimiser.child"],
                stdin=theirs.fileno(),
                env=environment | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                # Ctrl-C is for the daemon. A new session would escape `nice` under Linux's autogroups.
                process_group=0,
            )

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def run(self, job: Any, timeout: float, progress: Progress) -> Any:
        """The job's result, or `JobFailed`. It blocks, so give it a thread."""
        late = threading.Event()

        def give_up() -> None:
            late.set()
            self.kill()

        timer = threading.Timer(timeout, give_up)
        timer.daemon = True
        timer.start()
        try:
            self._connection.send((job, self._threads))
            while (reply := self._connection.recv())[0] == "progress":
                progress(reply[1])
        except (EOFError, OSError):
            self.kill()
            if late.is_set():
                raise JobFailed("timeout", f"it ran past optimiser.timeout_seconds ({timeout:g})") from None
            raise JobFailed("died", f"its process ended with {self._process.returncode}") from None
        finally:
            timer.cancel()
        if reply[0] == "error":
            raise JobFailed("error", reply[1])
        return reply[1]

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
