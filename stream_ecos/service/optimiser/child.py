"""The worker process: it runs the jobs that arrive on its standard input, a socket, until that closes."""

import os
import pickle
import queue
import threading
from multiprocessing.connection import Connection

_NICENESS = 15


def main() -> None:
    os.nice(_NICENESS)
    connection = Connection(0)
    messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                messages.put(connection.recv_bytes())
        finally:
            os._exit(0)  # the daemon is gone, however it went: don't finish a job for nobody

    threading.Thread(target=listen, daemon=True).start()
    import stream_ecos.tuning.tuner  # noqa: F401  (slow, so done before the first job, and at low priority)

    while True:
        job, threads = pickle.loads(messages.get())
        try:
            result = job.run(threads, lambda generation: connection.send(("progress", generation)))
        except Exception as error:
            connection.send(("error", f"{type(error).__name__}: {error}"))
        else:
            connection.send(("result", result))


if __name__ == "__main__":
    main()
