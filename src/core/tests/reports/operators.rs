//! The operators of an atomic, as member calls with a weaker order.

use super::project::{Project, Row, output_of, show_rows, try_rows};
use scope_advice_core::config;
use std::process::Command;

const RELAXED: &str = "fence=none atomic=relaxed.sys load=relaxed.sys store=relaxed.sys";

/// Each statement starts with `a` and `words` at 250 and `v` at 1, and may leave a value in `p[0]`.
const STATEMENTS: &[&str] = &[
    "++a;",
    "a--;",
    "p[0] = ++a;",
    "p[0] = a++ * 2;",
    "p[0] = 3 * --a;",
    "p[0] = sizeof(char) + (a += 10);",
    "p[0] = a -= v + 1;",
    "p[0] = (a |= v ? 5 : 4) == 255;",
    "p[0] = a &= 0x1f3;",
    "p[0] = a ^= v++;",
    "p[0] = a = 300 + v;",
    "p[0] = v ? a += 7 : 0;",
    "a += 2.75, p[0] = 1;",
    "if (v) a = v; else p[0] = 1;",
    "words[v] += ++v;",
    "words[v] = v++;",
    "words[v++]++;",
    "*words -= v;",
    "++*(words + v);",
    "p[(*words)++ - 250] = 7;",
    "p[words[1] &= v] = 7;",
    "p[0] = a;",
    "p[0] = -*words + 1;",
    "if (a) p[0] = 7;",
    "p[0] = (long)a / 2;",
    "p[0] = twice(a);",
];

/// What each statement leaves behind on the CPU, where libcu++ has the same members.
fn results<'s>(of_type: &str, statements: impl Iterator<Item = &'s str>) -> String {
    let block = |statement| {
        format!(
            "{{ cuda::atomic<{of_type}> a(250), words[3] = {{250, 250, 250}}; int p[2] = {{}}, v = 1;
            {statement}
            for (int it : {{p[0], p[1], v, (int)a, (int)words[0], (int)words[1], (int)words[2]}}) printf(\"%d \", it);
            puts(\"\"); }}\n"
        )
    };
    let body: String = statements.map(block).collect();
    let project = Project::new();
    let head = "#include <cuda/atomic>\n#include <cstdio>\nint twice(int x) { return 2 * x; }";
    let file = project.write("a.cpp", format!("{head}\nint main() {{\n{body}}}\n"));
    let mut nvcc = Command::new(config::toolkit_program("nvcc").unwrap_or("nvcc".into()));
    nvcc.args(["-std=c++17", "-cudart=none"]).arg(file);
    output_of(nvcc.current_dir(&project.root));
    output_of(&mut Command::new(project.root.join("a.out")))
}

#[test]
fn an_operator_gets_its_order_and_keeps_its_value() {
    // The sum of two bytes is an `int`, and wraps only when it is converted back.
    for of_type in ["int", "unsigned char"] {
        let head = format!(
            "#include <cuda/atomic>\n__device__ cuda::atomic<{of_type}> a, words[3];
            __device__ int twice(int x) {{ return 2 * x; }}"
        );
        let rows = Vec::from_iter(STATEMENTS.iter().map(|code| Row::new(code, RELAXED)));
        let outcomes = try_rows("a.cu", "90", &head, &rows);
        for outcome in &outcomes {
            assert!(outcome.exact, "{}: {:?}", outcome.code, outcome.left_alone);
        }
        assert_eq!(
            results(of_type, outcomes.iter().map(|it| it.code.as_str())),
            results(of_type, STATEMENTS.iter().copied())
        );
    }
}

#[test]
fn operators_in_every_position() {
    let head = "#include <cuda/atomic>\n#define WAIT(flag) while (!flag.load()) {}\n\
        typedef unsigned long long u64;\nenum Phase { IDLE, BUSY };\n\
        __device__ cuda::atomic<int> a, b, words[4];\n__device__ cuda::atomic<u64> wide;\n\
        __device__ cuda::atomic<Phase> phase;\n\
        struct Plain { int count; };\nstruct Shared { cuda::atomic<int> count; };";
    #[rustfmt::skip]
    let rows = [
        ("  if (++a == v) p[1] = 1;", "fence=release.sys atomic=acquire.sys"),
        ("  p[1] = a += v;", "fence=sc.block atomic=relaxed.sys"),
        ("  p[1] = ++a;", "fence=sc.block atomic=relaxed.sys"),
        ("  a = v;", "fence=sc.block store=relaxed.sys"),
        ("  while (*words != v) {}", "fence=sc.block load=acquire.sys"),
        ("  a += p[1];", "fence=sc.block atomic=relaxed.sys"),
        ("  p[1] = wide -= 1;", RELAXED),
        ("  words[v] |=\n    v;", RELAXED),
        ("  cuda::atomic_ref<int>(*p) += v;", "fence=none atomic=relaxed.block"),
        ("  cuda::atomic_ref<int> word(*p);\n  word++;\n  *(volatile int *)(p + 1) = 1;", "fence=release.gpu atomic=relaxed.block"),
        ("  phase = BUSY;", RELAXED),
        ("  p[1] = phase = BUSY;", RELAXED),
        ("  a = b + 1;", RELAXED),
        ("  a /* why */ -= // because\n    v;", RELAXED),
        ("  WAIT(a);", RELAXED),
        ("  ((Plain *)p)->count++, ((Shared *)p)[1].count++;", RELAXED),
    ];
    insta::assert_snapshot!(show_rows("a.cu", "90", head, &rows));
}

#[test]
fn the_only_operator_on_a_line_needs_no_declaration() {
    let head = "#include <cuda/atomic>\n#define ATOMIC cuda::atomic<int>\n#define NEXT queue.head++\n\
        struct Queue { ATOMIC head, *cells; int size; };\n__device__ Queue queue;";
    #[rustfmt::skip]
    let rows = [
        ("  ++queue.cells[v];", RELAXED),
        ("  for (int i = 0; i < v; i++) p[i] = queue.head--;", RELAXED),
        ("  if (v) *queue.cells |= v;", RELAXED),
        ("  queue.head = v + 1;", RELAXED),
        ("  queue.head += 2;", "fence=none atomic=relaxed.block"),
        ("  p[1] = ++queue.head;", RELAXED),
        ("  queue.size += queue.head++;", RELAXED),
        ("  queue.size += NEXT;", RELAXED),
        ("  queue.size = queue.head;", RELAXED),
    ];
    insta::assert_snapshot!(show_rows("a.cu", "90", head, &rows));
}
