"""Prints what GoogleTest would. FAKE_TESTS lists the tests, and each does what its name says."""

import fnmatch
import os
import signal
import sys
import time

wanted, _, unwanted = sys.argv[-1].removeprefix("--gtest_filter=").partition("-")


def matches(name, patterns):
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split(":"))


failed = False
for name in os.environ["FAKE_TESTS"].split():
    if not matches(name, wanted) or matches(name, unwanted):
        continue
    print(f"[ RUN      ] {name}", flush=True)
    with open("tests.log", "a") as log:
        print(os.environ.get("FAKE_TOOL", "alone"), name, os.getpid(), file=log)
    if "Hangs" in name:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(60)
    if "Crashes" in name:
        os.kill(os.getpid(), signal.SIGKILL)
    for _ in range(600 if "Chatters" in name else 0):
        print("still going", flush=True)
        time.sleep(0.1)
    if "Fails" in name:
        failed = True
        print("the wrong value")
    print(f"[{'  FAILED  ' if 'Fails' in name else '       OK '}] {name} (0 ms)", flush=True)
sys.exit(failed)
