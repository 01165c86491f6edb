"""Usage: probe.py PORT

Asks for /-/health on a new connection at a steady pace, and prints when each was due and how
long it took. It is a process of its own so that it never waits for the bench's interpreter.
"""

import http.client
import itertools
import sys
import time

INTERVAL = 0.01


def main(port: int) -> None:
    start = time.monotonic()
    for number in itertools.count():
        # Time counts from when a probe was due, so a stall is charged for all that it held up.
        due = start + number * INTERVAL
        time.sleep(max(0, due - time.monotonic()))
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/-/health")
        response = connection.getresponse()
        response.read()
        if response.status != 200:
            sys.exit(f"/-/health answered {response.status}")
        print(due, time.monotonic() - due, flush=True)
        connection.close()


if __name__ == "__main__":
    main(int(sys.argv[1]))
