"""The tables' arithmetic and judgements, on made-up reports."""

import json
import re
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path

from tables import cycles, findings, gains, levels, memory, speed, tuning
from tables.marks import Line, read_marks, sources
from tables.programs import BENCHMARKS, PROGRAMS, Program, select
from tables.report import Advice, Costs, Report, Site
from tables.table import Table

COSTS = Costs(
    detection_ms=0,
    application_bytes=1000,
    tool_bytes=250,
    cell_bytes=200,
    counter_bytes=10,
    trace_bytes=0,
)
SAFE_BLOCK = Advice("safe", "block", "sc", 3)
REVIEW_BLOCK = Advice("review", "block", "sc", 3)
SAFE_RELEASE = Advice("safe", "gpu", "release", None)


def program(name: str) -> Program:
    return select(name)[0]


def fence(line: Line, *advice: Advice) -> Site:
    return Site(line, "fence", "gpu", "sc", "advice" if advice else "needed", advice)


def report(*sites: Site, races: int = 0) -> Report:
    return Report(sites, races, recorded_kernels=1, unrecorded_launches=0, costs=COSTS)


class Marks(unittest.TestCase):
    def test_every_fence_of_a_workload_is_marked(self) -> None:
        for each in select("workloads"):
            marks = read_marks(each)
            fences = {
                (path.name, number)
                for path in sources(each.path)
                for number, line in enumerate(path.read_text().splitlines(), start=1)
                if "__threadfence" in line or "tl.atomic" in line
            }
            self.assertEqual(fences, marks.needed | marks.expected.keys(), each.name)

    def test_the_counts_are_the_papers_but_for_one(self) -> None:
        counts = {p.name: (read_marks(p).known, p.paper.fences) for p in PROGRAMS if p.paper}
        differing = {name: pair for name, pair in counts.items() if pair[0] != pair[1]}
        self.assertEqual(differing, {"tree_search_atomic": (3, 2)})

    def test_a_misspelt_mark_is_refused(self) -> None:
        source = Path(self.enterContext(tempfile.TemporaryDirectory()), "typo.cu")
        source.write_text("\n__threadfence(); //~ safe blokc\n")
        with self.assertRaisesRegex(ValueError, "typo.cu:2: .*blokc"):
            read_marks(Program(str(source), "typo"))

    def test_programs_are_chosen_by_name_short_name_or_folder(self) -> None:
        self.assertEqual([p.name for p in select("gather, ut-a")], ["tree_search_atomic", "gather"])
        self.assertEqual(len(select("cost,streaming")), 9)
        with self.assertRaisesRegex(ValueError, "'nave'"):
            select("nave")


class Findings(unittest.TestCase):
    def setUp(self) -> None:
        self.workload = program("tree_search")
        marks = read_marks(self.workload)
        self.known, self.needed = sorted(marks.expected), sorted(marks.needed)

    def test_a_weaker_order_is_counted_apart(self) -> None:
        found = report(
            fence(self.known[0], SAFE_RELEASE, REVIEW_BLOCK),
            fence(self.known[1], SAFE_BLOCK),
            fence(self.needed[0], SAFE_RELEASE),
        )
        ours = findings.tabulate_ours({self.workload: found})
        self.assertEqual(ours.rows, [["tree_search", 2, 2, "Variant 3", 2, 1, 1, 0, 2]])
        self.assertEqual((ours.problems, ours.notes[1:]), ([], []))

    def test_a_miss_is_noted(self) -> None:
        found = report(fence(self.known[0], SAFE_BLOCK), fence(self.known[1], SAFE_RELEASE))
        ours = findings.tabulate_ours({self.workload: found})
        self.assertEqual(ours.rows[0][1:3], [2, 1])
        self.assertIn("is marked review block, got safe release", ours.notes[-1])

    def test_narrowing_a_needed_fence_fails_and_so_does_a_race(self) -> None:
        found = report(fence(self.needed[0], REVIEW_BLOCK), races=1)
        ours = findings.tabulate_ours({self.workload: found})
        self.assertEqual(len(ours.problems), 2)
        self.assertIn(f"tree_search.cuh:{self.needed[0][1]}", ours.problems[0])

    def test_the_published_rules_have_their_own_table(self) -> None:
        flagged = Advice("paper", "block", "sc", 1)
        found = report(fence(self.known[0], flagged), fence(self.needed[0], flagged))
        ours = findings.tabulate_ours({self.workload: found})
        published = findings.tabulate_published({self.workload: found})
        self.assertEqual(published.rows, [["tree_search", 2, 2, "Variant 1", 1, 1, 2]])
        self.assertEqual((ours.rows[0][2], ours.problems), (0, []))

    def test_the_published_table_is_traced_or_says_that_it_is_not(self) -> None:
        self.assertEqual(findings.published_setup(self.workload).tool, ("--level", "para"))
        self.assertEqual(findings.published_setup(program("cublas_gemm")).tool, ())
        found = report(fence(self.known[0], Advice("paper", "block", "sc", 3)))
        table = findings.tabulate_published({self.workload: replace(found, follows_threads=False)})
        self.assertIn("follows the control flow", table.notes[1])
        self.assertIn(f"not reported: tree_search.cuh:{self.known[1][1]}", table.notes[2])

    def test_a_failed_run_is_not_a_count_of_zero(self) -> None:
        ours = findings.tabulate_ours({self.workload: None})
        self.assertEqual(ours.rows[0][:3], ["tree_search", 2, None])


class Levels(unittest.TestCase):
    def test_exact_levels_must_agree_and_sampling_is_never_safe(self) -> None:
        safe, review = (report(fence(("a.cu", 7), each)) for each in (SAFE_BLOCK, REVIEW_BLOCK))
        agreeing = {"naive": safe, "para": safe, "sampling": review, "full": safe}
        self.assertEqual(levels.disagreements(agreeing), [])
        self.assertEqual(
            levels.disagreements({**agreeing, "para": review, "sampling": safe}),
            [
                "para and full give different advice at a.cu:7",
                "sampling gives safe advice at a.cu:7",
            ],
        )


class Figures(unittest.TestCase):
    def test_memory_is_split_into_the_originals_columns(self) -> None:
        table = memory.tabulate({program("lookback_scan"): report()})
        self.assertEqual(table.rows[0][:6], ["lookback_scan", 0.2, 0.01, 0.0, 0.04, 0.25])

    def test_the_mean_says_how_many_programs_it_lacks(self) -> None:
        slowdowns = {"lookback_scan": 2.0, "gather": 8.0, "compress": None, "cublas_gemm": None}
        table = speed.tabulate({program(n): speed.Cost(slowdown=s) for n, s in slowdowns.items()})
        [note] = table.notes
        self.assertIn("over 2 of 3 programs: geometric mean 4.00x, worst 8.00x (gather)", note)

    def test_stalls_are_weighted_by_duration(self) -> None:
        rows = [
            ("ID", "Kernel Name", "Metric Name", "Metric Value"),
            ("0", "void for_each_index<Assign<int, T>>()", gains.DURATION, "9,000"),
            ("0", "void for_each_index<Assign<int, T>>()", gains.STALL, "0"),
            ("1", "first(int, int)", gains.DURATION, "3,000"),
            ("1", "first(int, int)", gains.STALL, "2"),
            ("2", "second()", gains.DURATION, "1,000"),
            ("2", "second()", gains.STALL, "10"),
        ]
        lines = ["==PROF== Connected", '{"ok": true}', *('"' + '","'.join(r) + '"' for r in rows)]
        self.assertEqual(gains.mean_stall("\n".join(lines)), 4)
        self.assertIsNone(gains.mean_stall("==ERROR== no permission"))

    def test_the_csv_has_the_originals_columns_and_gaps_stay_empty(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        table = Table("t", "Title", ["Application", "Time", "Extra"], original_columns=2)
        table.add("a, b", 1.5, 7)
        table.add("c")
        table.write(folder)
        self.assertEqual((folder / "t.csv").read_text(), 'Application,Time\n"a, b",1.5\nc,\n')
        self.assertIn('"a, b",1.5,7', (folder / "t-full.csv").read_text())
        self.assertEqual(table.text().splitlines()[-1].split(), ["c", "-", "-"])

    def test_only_the_originals_csv_has_short_names(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        table = memory.tabulate({program("locked_stencil"): report()})
        table.write(folder)
        self.assertIn("\nSC,0.2,", (folder / "table3.csv").read_text())
        self.assertIn("\nlocked_stencil,0.2,", (folder / "table3-full.csv").read_text())
        self.assertIn("\nlocked_stencil ", table.text())


class Cycles(unittest.TestCase):
    def test_each_cost_is_the_difference_of_two_loops(self) -> None:
        measured = {
            "none": 100.0,
            "fence.sc.cta": 101.0,
            "fence.acquire.gpu": 110.0,
            "fence.release.gpu": 120.0,
            "fence.release.sys": 140.0,
            "atom.relaxed.cta": 500.0,
            "atom.acq_rel.cta": 503.4,
            "ld.relaxed.cta": 90.0,
            "ld.relaxed.gpu": 160.0,
            "fence.proxy.async.shared::cta": 104.0,
            "fence.proxy.async.global": 102.0,
            "fence.proxy.async": 400.0,
            cycles.RELAXED: 80.0,
            "mbarrier release.cluster, relaxed.cluster": 680.0,
            "mbarrier relaxed.cluster, acquire.cluster": 280.0,
            "barrier.cluster.arrive.relaxed": 300.0,
            "barrier.cluster.arrive.release": 800.0,
        }
        loops, costs = cycles.tabulate(measured)
        self.assertEqual(loops.rows[6], ["atom.acq_rel.cta", 503])
        wanted = [1, 3, 10, 20, 40, 70, 4, 2, 300, 600, 200, 500]
        self.assertEqual([row[-1] for row in costs.rows], wanted)

    def test_the_program_times_every_loop_that_a_cost_needs(self) -> None:
        calls = re.findall(r'^  ([A-Z_]+)\("(.+)"\);$', cycles.SOURCE.read_text(), re.MULTILINE)
        prefixes = {"MBARRIER": "mbarrier ", "CLUSTER_BARRIER": "barrier.cluster.arrive."}
        timed = [prefixes.get(macro, "") + names.replace('"', "") for macro, names in calls]
        needed = {loop for pair in cycles.COSTS.values() for loop in pair}
        self.assertEqual(needed - set(timed), {"none"})


class Tuning(unittest.TestCase):
    def test_the_saved_time_is_for_one_run(self) -> None:
        gain = {"speedup": 2, "low": 1.25, "high": 4}
        for program, wanted in ((gain, [5, 2, 7.5]), (None, [0, 0, 0])):
            report = json.dumps({"measured": {"gpu_ms": 40, "program": program}})
            self.assertEqual([round(it, 6) for it in tuning.saved_ms(report, 4)], wanted)
        self.assertEqual(tuning.saved_ms("{}", 4), [0, 0, 0])


class Patches(unittest.TestCase):
    def test_a_diff_changes_the_copy_alone(self) -> None:
        workload = program("tree_search")
        # Inside the checkout, as the default --out is.
        results = BENCHMARKS / "results"
        results.mkdir(exist_ok=True)
        folder = Path(self.enterContext(tempfile.TemporaryDirectory(dir=results)))
        header = workload.path.with_suffix(".cuh")
        first, second = header.read_text().splitlines()[:2]
        name = "benchmarks/workloads/tree_search.cuh"
        diff = f"--- a/{name}\n+++ b/{name}\n@@ -1,2 +1,2 @@\n-{first}\n+// new\n {second}\n"
        copy = gains.patched_copy(workload, diff, folder)
        self.assertTrue(copy.with_suffix(".cuh").read_text().startswith("// new\n"))
        self.assertTrue(header.read_text().startswith(first))
