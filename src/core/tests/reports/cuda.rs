//! Rewrites of CUDA C++, proved with nvcc.

use super::at;
use super::project::{Project, Row, make_patch, show_rows, try_rows, verdicts, weakenings};
use scope_advice_core::model::Order::{AcqRel, Acquire, Relaxed, Release, Sc};
use scope_advice_core::model::Scope::{Cluster, Gpu, Sys};
use scope_advice_core::model::SiteKind::{Atomic, Fence, Load, Store};
use scope_advice_core::model::{Confidence, Semantics, SiteKind};

const LIBCU: &str = "#include <cuda/atomic>";

/// Each way to write an operation, and what it compiles to.
#[rustfmt::skip]
const FORMS: &[(&str, SiteKind, Semantics)] = &[
    ("__threadfence();", Fence, at(Sc, Gpu)),
    ("__threadfence_system();", Fence, at(Sc, Sys)),
    ("cuda::atomic_thread_fence(cuda::memory_order_seq_cst);", Fence, at(Sc, Sys)),
    ("cuda::atomic_thread_fence(cuda::memory_order_acquire, cuda::thread_scope_device);", Fence, at(AcqRel, Gpu)),
    ("cuda::std::atomic_thread_fence(cuda::std::memory_order_seq_cst);", Fence, at(Sc, Sys)),
    ("__nv_atomic_thread_fence(__NV_ATOMIC_SEQ_CST, __NV_THREAD_SCOPE_SYSTEM);", Fence, at(Sc, Sys)),
    (r#"asm volatile("membar.gl;" ::: "memory");"#, Fence, at(Sc, Gpu)),
    (r#"asm volatile("fence.sys;" ::: "memory");"#, Fence, at(AcqRel, Sys)),
    ("atomicAdd(p, v);", Atomic, at(Relaxed, Gpu)),
    ("atomicSub_system(p, v);", Atomic, at(Relaxed, Sys)),
    ("p[1] = atomicCAS_system(p, 0, v);", Atomic, at(Relaxed, Sys)),
    ("cuda::atomic_ref<int>(*p).exchange(v, cuda::memory_order_acq_rel);", Atomic, at(AcqRel, Sys)),
    ("cuda::atomic_ref<int>(*p).compare_exchange_weak(v, 1, cuda::memory_order_release, cuda::memory_order_acquire);", Atomic, at(AcqRel, Sys)),
    ("p[1] = cuda::atomic_ref<int, cuda::thread_scope_device>(*p).load(cuda::memory_order_acquire);", Load, at(Acquire, Gpu)),
    ("cuda::std::atomic_ref<int> a(*p);\na.store(v, cuda::std::memory_order_release);", Store, at(Release, Sys)),
    ("__nv_atomic_fetch_or(p, v, __NV_ATOMIC_ACQ_REL, __NV_THREAD_SCOPE_SYSTEM);", Atomic, at(AcqRel, Sys)),
    ("__nv_atomic_compare_exchange_n(p, &v, 1, false, __NV_ATOMIC_ACQ_REL, __NV_ATOMIC_ACQUIRE, __NV_THREAD_SCOPE_DEVICE);", Atomic, at(AcqRel, Gpu)),
    ("p[1] = __nv_atomic_load_n(p, __NV_ATOMIC_ACQUIRE);", Load, at(Acquire, Sys)),
    ("__nv_atomic_store_n(p, v, __NV_ATOMIC_RELEASE, __NV_THREAD_SCOPE_DEVICE);", Store, at(Release, Gpu)),
    (r#"asm volatile("atom.global.sys.acq_rel.add.s32 %0, [%1], 1;" : "=r"(v) : "l"(p));"#, Atomic, at(AcqRel, Sys)),
    (r#"asm volatile("atom.exch.b32 %0, [%1], 1;" : "=r"(v) : "l"(p));"#, Atomic, at(Relaxed, Gpu)),
    (r#"asm volatile("red.release.gpu.global.add.s32 [%0], 1;" :: "l"(p));"#, Atomic, at(Release, Gpu)),
    (r#"asm volatile("ld.global.acquire.sys.b32 %0, [%1];" : "=r"(v) : "l"(p));"#, Load, at(Acquire, Sys)),
    (r#"asm volatile("st.release.sys.b32 [%0], 1;" :: "l"(p));"#, Store, at(Release, Sys)),
];

/// What the rules can advise for an operation on this architecture.
fn targets(arch: &str, kind: SiteKind, from: Semantics) -> Vec<Option<Semantics>> {
    let possible = weakenings(from)
        .filter(|to| (to.scope != Cluster || arch == "90") && (kind, to.order) != (Fence, Relaxed));
    let removal = (kind == Fence).then_some(None);
    possible.map(Some).chain(removal).collect()
}

fn every_weakening_is_exact_where_it_can_be_spelled(arch: &str) {
    let mut rows = Vec::new();
    for &(code, kind, from) in FORMS {
        rows.extend(targets(arch, kind, from).into_iter().map(|to| Row {
            code: code.into(),
            advice: vec![(kind, to)],
        }));
    }
    for (row, outcome) in rows.iter().zip(try_rows("a.cu", arch, LIBCU, &rows)) {
        let can_be_spelled = match row.advice[0] {
            (Fence, Some(to)) => arch == "90" || to.order.includes(AcqRel),
            (_, Some(to)) => to.scope != Cluster || !row.code.contains("atomic_ref"),
            (_, None) => true,
        };
        let context = (&row.advice, outcome.code, outcome.left_alone);
        assert_eq!(outcome.exact, can_be_spelled, "{context:?}");
    }
}

#[test]
fn every_weakening_on_sm_75() {
    every_weakening_is_exact_where_it_can_be_spelled("75");
}

#[test]
fn every_weakening_on_sm_86() {
    every_weakening_is_exact_where_it_can_be_spelled("86");
}

#[test]
fn every_weakening_on_sm_90() {
    every_weakening_is_exact_where_it_can_be_spelled("90");
}

/// The C library's headers make this macro, and the patch does not read them.
#[test]
fn no_comma_is_added_among_the_arguments_of_an_unseen_macro() {
    let load = "cuda::atomic_ref<int>(*p).load(cuda::memory_order_acquire)";
    let rows = [format!("__glibc_likely({load})"), format!("({load})")].map(|value| Row {
        code: format!("p[1] = {value};"),
        advice: vec![(Load, Some(at(Acquire, Gpu)))],
    });
    let outcomes = try_rows("a.cu", "90", LIBCU, &rows).into_iter();
    assert_eq!(Vec::from_iter(outcomes.map(|it| it.exact)), [false, true]);
}

/// `seq_cst` is a fence and an access, and any advice for the one can meet any for the other.
#[test]
fn no_pair_of_weakenings_leaves_a_seq_cst_access_too_weak() {
    #[rustfmt::skip]
    let forms = [
        ("p[1] = cuda::atomic_ref<int, cuda::thread_scope_device>(*p).fetch_add(v);", Atomic, Acquire),
        ("p[1] = cuda::atomic_ref<int, cuda::thread_scope_device>(*p).load();", Load, Acquire),
        ("__nv_atomic_store_n(p, v, __NV_ATOMIC_SEQ_CST, __NV_THREAD_SCOPE_DEVICE);", Store, Relaxed),
    ];
    for arch in ["80", "90"] {
        let or_kept = |kind, from| [targets(arch, kind, from), vec![Some(from)]].concat();
        let mut rows = Vec::new();
        for (code, kind, order) in forms {
            for fence in or_kept(Fence, at(Sc, Gpu)) {
                rows.extend(or_kept(kind, at(order, Gpu)).into_iter().map(|to| Row {
                    code: code.into(),
                    advice: vec![(Fence, fence), (kind, to)],
                }));
            }
        }
        for (row, outcome) in rows.iter().zip(try_rows("a.cu", arch, LIBCU, &rows)) {
            let mut advised = row.advice.iter().filter_map(|advice| advice.1);
            if arch == "90" && advised.all(|to| to.scope != Cluster) {
                assert!(outcome.exact, "{:?}: {}", row.advice, outcome.code);
            }
        }
    }
}

#[test]
fn every_intrinsic_takes_every_scope_for_every_type() {
    let integers = &["int", "unsigned", "unsigned long long"][..];
    let mut rows = Vec::new();
    for (function, operands, types, more) in [
        (
            "atomicAdd",
            "1",
            integers,
            &["float", "double", "float2"][..],
        ),
        ("atomicSub", "1", &integers[..2], &[]),
        ("atomicExch", "1", integers, &["float"]),
        ("atomicMin", "v", integers, &["long long"]),
        ("atomicMax", "v", integers, &["long long"]),
        ("atomicAnd", "v", integers, &["long long"]),
        ("atomicOr", "v", integers, &["long long"]),
        ("atomicXor", "v", integers, &["long long"]),
        ("atomicInc", "v", &["unsigned"], &[]),
        ("atomicDec", "v", &["unsigned"], &[]),
        ("atomicCAS", "0, v", integers, &["unsigned short"]),
    ] {
        for name in types.iter().chain(more) {
            let operands = if *name == "float2" { "q[2]" } else { operands };
            let code = format!("auto *q = ({name} *)p;\nq[1] = {function}(q, {operands});");
            let advice = ["atomic=relaxed.block", "atomic=relaxed.cluster"];
            rows.extend(advice.map(|advice| Row::new(&code, advice)));
        }
    }
    let outcomes = try_rows("a.cu", "90", "", &rows);
    let inexact = outcomes.iter().filter(|outcome| !outcome.exact);
    let listed = inexact.map(|one| format!("{} // {}\n", one.code, one.left_alone.join("; ")));
    insta::assert_snapshot!(listed.collect::<String>());
}

#[test]
fn fences_in_every_position() {
    let head = "#include <cstdio>\n#define FENCE() __threadfence()\n#define TWICE(x) x; x\n";
    #[rustfmt::skip]
    let rows = [
        ("  *p = v;\n  __threadfence();\n  p[1] = v;", "fence=none"),
        ("  *p = v; __threadfence(); p[1] = v; // why", "fence=none"),
        ("  __threadfence(); // why", "fence=none"),
        ("  if (v) __threadfence();\n  else *p = 1;", "fence=none"),
        ("  if (v)\n    __threadfence();\n  *p = 1;", "fence=none"),
        ("  if (v)\n#if 1\n    __threadfence();\n#endif\n  *p = 1;", "fence=none"),
        ("  switch (v) { case 1: __threadfence(); }", "fence=none"),
        ("  for (; *p; __threadfence()) {}", "fence=none"),
        ("  v ? __threadfence() : (void)0;", "fence=acq_rel.block"),
        ("  ::__threadfence /* ( */ (\n  );", "fence=sc.block"),
        ("  /* __threadfence(); */ printf(\"__threadfence();\"); __threadfence();", "fence=sc.block"),
        ("  __threadfence(); *p = v; __threadfence();", "fence=sc.block"),
        ("  __threadfence(); *p = v; __threadfence();", "fence=none"),
        ("  FENCE();", "fence=sc.block"),
        ("  if (v) __threadfence(); // why\n  else *p = 1;", "fence=release.gpu"),
        ("  __threadfence();\n  __threadfence();", "fence=acquire.gpu"),
        ("  __threadfence(); /* a comment\n  that goes on */", "fence=acquire.gpu"),
        ("  TWICE(*p = v;\n    __threadfence());", "fence=acquire.gpu"),
        ("  asm volatile(\"st.u32 [%0], 1; fence.sc.gpu;\" :: \"l\"(p));", "fence=none"),
        ("  asm volatile(\n    \"{ .reg .pred p; setp.eq.s32 p, %0, 0;\\n\"\n    \"@p fence.sc.gpu; }\" :: \"r\"(v));", "fence=none"),
        ("  asm volatile(\n    \"{ .reg .pred p; setp.eq.s32 p, %0, 0;\\n\"\n    \"@p fence.sc.gpu; }\" :: \"r\"(v));", "fence=sc.block"),
        ("  asm volatile(\"fence.sc\" \".gpu;\");", "fence=sc.block"),
        ("  asm volatile(\"fence.acquire.sys;\");", "fence=acquire.gpu"),
    ];
    insta::assert_snapshot!(show_rows("a.cu", "90", head, &rows));
}

#[test]
fn libcu_atomics_in_every_position() {
    let head = "#include <cuda/std/atomic>\n#include <cuda/atomic>\n\
                __device__ cuda::atomic<int> counter;\n\
                __host__ __device__ void both(int *p) { cuda::atomic_ref<int>(*p).store(1); }";
    #[rustfmt::skip]
    let rows = [
        ("  if (cuda::atomic_ref<int>(*p).fetch_add(1) == v) p[1] = 1;", "fence=release.gpu atomic=acquire.gpu"),
        ("  cuda::atomic_ref<int>(*p).fetch_add(1);\n  *(volatile int *)(p + 1) = 1;", "fence=release.gpu atomic=relaxed.gpu"),
        ("  cuda::atomic_ref<int>(*p).fetch_add(1);", "fence=sc.gpu atomic=acquire.gpu"),
        ("  while (cuda::atomic_ref<int>(*p).load() != v) {}", "fence=sc.block load=acquire.gpu"),
        ("  cuda::atomic_ref<int>(*p).store(p[1]);", "fence=sc.block store=relaxed.gpu"),
        ("  cuda::atomic_ref<int>{p[v]}\n      .fetch_or(\n          v);", "fence=none atomic=relaxed.block"),
        ("  cuda::atomic_ref<int> a(*p);\n  a.store(v, cuda::memory_order_release);\n  p[1] = a.load(cuda::memory_order_acquire);", "store=release.gpu load=relaxed.gpu"),
        ("  auto a = cuda::atomic_ref<int>(*p);\n  a.store(v, cuda::memory_order_release);\n  p[1] = a.load(cuda::memory_order_acquire);", "store=relaxed.block"),
        ("  cuda::atomic_ref<int> a(*p);\n  a.store(v, cuda::memory_order_relaxed);\n  a += 1;", "store=relaxed.block"),
        ("  counter.fetch_add(v, cuda::memory_order_acq_rel);", "atomic=relaxed.gpu"),
        ("  struct { __device__ int load() { return 1; } } other;\n  p[1] = other.load() + counter.load();", "fence=none load=relaxed.sys"),
        ("  ++counter;", "fence=none atomic=relaxed.sys"),
        ("  constexpr auto order = cuda::memory_order_release;\n  counter.store(v, order);", "store=relaxed.sys"),
        ("  both(p);", "fence=none store=relaxed.gpu"),
    ];
    insta::assert_snapshot!(show_rows("a.cu", "90", head, &rows));
}

#[test]
fn calls_over_several_lines() {
    #[rustfmt::skip]
    let rows = [
        ("  asm volatile(\n    \"ld.acquire.gpu.b32 %0, [%1];\\n\"\n    : \"=r\"(v)\n    : \"l\"(p));", "load=relaxed.block"),
        ("  p[1] = 2 +\n    atomicAdd(\n      p,\n      v);", "atomic=relaxed.block"),
        ("  p[1] = 2 +\n    __nv_atomic_fetch_add(p, v,\n      __NV_ATOMIC_ACQUIRE,\n      __NV_THREAD_SCOPE_SYSTEM);", "atomic=relaxed.gpu"),
        ("  atomicAdd(p,\n    atomicAdd(p + 1, v));", "atomic=relaxed.block"),
    ];
    insta::assert_snapshot!(show_rows("a.cu", "90", "", &rows));
}

#[test]
fn a_scope_brings_its_header_and_a_library_is_left_alone() {
    let head = "#include <cuda/std/atomic>\n#include <cooperative_groups.h>";
    #[rustfmt::skip]
    let rows = [
        ("  cuda::std::atomic_ref<int>(*p).store(v);", "fence=release.gpu store=relaxed.gpu"),
        ("  cooperative_groups::this_grid().sync();", "atomic=relaxed.block"),
    ];
    insta::assert_snapshot!(show_rows("a.cu", "80", head, &rows));
}

#[test]
fn a_one_sided_fence_never_reaches_an_older_gpu() {
    let project = Project::new();
    let file = project.write("a.cu", "\u{feff}__global__ void k() { __threadfence(); }");
    let recording = project.compile(&file, "90", false);
    let mut all = verdicts(&recording);
    super::advise(&mut all[0], Confidence::Safe, Some(at(Acquire, Gpu)), 1);
    let patch = make_patch(&recording, all, &project.root);
    assert_eq!(Vec::from_iter(&patch.requires), [&"sm_90 and CUDA 12.8"]);
    project.apply(&patch);
    for (arch, order) in [("80", Sc), ("90", Acquire)] {
        let all = verdicts(&project.compile(&file, arch, true));
        assert_eq!((all.len(), all[0].semantics), (1, at(order, Gpu)));
    }
}
