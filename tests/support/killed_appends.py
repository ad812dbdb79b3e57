"""A program that kills a process at a random moment while it appends to the log in argv[1], 50 times.

It prints the number of each row that a writer reported as saved. It is a program because forking, which
makes the rounds cheap, is unsafe in a test process that has started threads.
"""

import itertools
import os
import random
import signal
import sys
import time

from cbo_cli.logs.append import appending
from cbo_cli.logs.load import Flags

SPEC = Flags("Y", "maximize")


def append_forever(first, ready):
    with appending(sys.argv[1], SPEC) as writer:
        for number in itertools.count(first):
            if number % 2:
                writer.add_pending([{"x": number}])
            else:
                writer.add_measurement({"x": number}, {"Y": -number})
            os.write(1, b"%d\n" % number)
            if number == first:
                os.write(ready, b".")


def main():
    chance = random.Random(0)
    with appending(sys.argv[1], SPEC):  # Loads the locking library once for all rounds.
        pass
    for round_number in range(1, 51):
        listening, ready = os.pipe()
        child = os.fork()
        if child == 0:
            append_forever(round_number * 10**6, ready)
        os.close(ready)
        os.read(listening, 1)
        time.sleep(chance.uniform(0, 0.01))
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        os.close(listening)


if __name__ == "__main__":
    main()
