//! Rewrites of Triton, proved with Triton's compiler.

use super::at;
use super::project::{Row, show_rows, try_rows, weakenings};
use scope_advice_core::model::{Order, Scope, SiteKind};

const HEAD: &str = "import triton\nimport triton.language as tl\nSEM = tl.constexpr('acq_rel')";

#[test]
fn every_weakening_is_exact_but_for_clusters() {
    let row = |to| Row {
        code: "    tl.atomic_add(p, 1, scope='sys')".into(),
        advice: vec![(SiteKind::Atomic, Some(to))],
    };
    let targets: Vec<_> = weakenings(at(Order::AcqRel, Scope::Sys)).collect();
    let rows: Vec<_> = targets.iter().copied().map(row).collect();
    for (to, outcome) in targets.iter().zip(try_rows("a.py", "90", HEAD, &rows)) {
        assert_eq!(outcome.exact, to.scope != Scope::Cluster, "{to:?}");
    }
}

#[test]
fn atomics_in_every_position() {
    #[rustfmt::skip]
    let rows = [
        ("    while tl.atomic_cas(p, 0, 1) == 1:  # tl.atomic_xchg(p, 0)\n        pass", "atomic=acquire.gpu"),
        ("    tl.atomic_cas(p, 0, 1, 'acq_rel', \"sys\")", "atomic=release.block"),
        ("    tl.atomic_max(p + tl.arange(0, 4), 1, None, None)", "atomic=relaxed.block"),
        ("    (p + 1).atomic_xchg(1, None, 'release')", "atomic=relaxed.gpu"),
        ("    triton.language.atomic_or(p, 1, mask=tl.program_id(0) == 0)", "atomic=relaxed.gpu"),
        ("    tl.atomic_add(\n        p + 1,\n        2,  # why\n    )", "atomic=relaxed.gpu"),
        ("    while tl.atomic_add(p, 0, sem=\"acquire\") == 0:\n        pass", "load=acquire.block"),
        ("    tl.atomic_add(p, tl.atomic_xor(p + 1, 1))", "atomic=relaxed.gpu"),
        ("    tl.atomic_add(p, 1, sem=SEM)", "atomic=relaxed.gpu"),
        ("    tl.atomic_add(p, 1, sem=SEM); tl.atomic_and(\n        p, 1)", "atomic=relaxed.gpu"),
    ];
    insta::assert_snapshot!(show_rows("a.py", "80", HEAD, &rows));
}
