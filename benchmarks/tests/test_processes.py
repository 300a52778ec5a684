"""Turns, with stand-ins that speak the protocol of harness.cuh."""

import sys
import tempfile
import unittest
from pathlib import Path

from tables.processes import Failure, Job, Timing, run_batch

STAND_IN = """
import json, socket, sys, time
name, behaviour, diary, _, address = sys.argv[1:]
def note(event):
    with open(diary, "a") as file:
        print(event, name, file=file)
if behaviour == "refuses":
    sys.exit("no such GPU")
time.sleep(0.3 if behaviour == "slow" else 0)
note("ready")
connection = socket.socket(socket.AF_UNIX)
connection.connect(address)
connection.recv(1)
note("start")
if behaviour == "crashes":
    sys.exit(3)
time.sleep(600 if behaviour == "hangs" else 0.05)
note("end")
connection.sendall(b".")
connection.recv(1)
note("check")
ok = behaviour != "wrong"
print(json.dumps({"ok": ok, "kernel_ms": 2, "min_ms": 1, "max_ms": 3, "first_ms": 9}))
sys.exit(not ok)
"""


class Turns(unittest.TestCase):
    def run_stand_ins(self, *behaviours: str) -> tuple[list[Timing | Failure], list[str]]:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        diary = folder / "diary"
        jobs = [
            Job([sys.executable, "-c", STAND_IN, str(n), behaviour, diary], folder / f"{n}.log")
            for n, behaviour in enumerate(behaviours)
        ]
        return run_batch(jobs, limit_s=3), diary.read_text().splitlines()

    def test_nothing_else_happens_during_a_turn(self) -> None:
        results, diary = self.run_stand_ins("quick", "slow")
        self.assertEqual(results, [Timing(2, 1, 3, 9)] * 2)
        self.assertEqual(sorted(diary[:2]), ["ready 0", "ready 1"])
        self.assertEqual(diary[2:6], ["start 0", "end 0", "start 1", "end 1"])

    def test_a_failure_is_named_and_loses_no_other_result(self) -> None:
        results, _ = self.run_stand_ins("refuses", "crashes", "hangs", "wrong", "quick")
        causes = ["no such GPU", "status 3", "ran for over 3 s", "wrong result"]
        for result, cause in zip(results, causes, strict=False):
            self.assertIsInstance(result, Failure)
            self.assertIn(cause, str(result))
        self.assertEqual(results[-1], Timing(2, 1, 3, 9))

    def test_a_missing_program_is_a_failure(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        [result] = run_batch([Job([folder / "absent"], folder / "log")], limit_s=1)
        self.assertIn("cannot run", str(result))
