//! What a dependent launch reads before it waits.

use crate::support::module;
use scope_advice_core::code::ptx::Module;
use scope_advice_core::code::ptx::dependents::{Arguments, Followed, Launch, early_reads};
use scope_advice_core::model::{Address, Allocation, MemoryKind};

/// The kernels' arguments, `a` and `b`. The first allocation has a word for each thread of a small grid.
const DATA: u64 = 1 << 32;
const FLAGS: u64 = 2 << 32;
const SMALL: u32 = 2;
const THREADS: u32 = 64;
const STEPS: u64 = 1 << 16;

/// Sets `w` to the thread's number and `c` to its word in `a`. `p` holds in a block's first thread.
const PROLOGUE: &str =
    "mov.u32 s, %ctaid.x; mov.u32 t, %tid.x; mov.u32 w, %ntid.x; mad.lo.s32 w, s, w, t;
    mad.wide.s32 c, w, 4, a; setp.eq.u32 p, t, 0;";
const CALLEE: &str = ".func (.param .b64 next) after(.param .b64 at) {
    .reg .b64 r; ld.param.b64 r, [at]; add.s64 r, r, 4; st.param.b64 [next], r; ret; }";

fn expand(body: &str) -> String {
    let words = [
        ("WRITE", "st.global.u32 [c], 1;"),
        ("READ", "ld.global.u32 x, [c]; st.shared.u32 [0], x;"),
        ("WAIT", "griddepcontrol.wait;"),
        ("TRIGGER", "griddepcontrol.launch_dependents;"),
        ("SIGNAL", "st.release.gpu.global.u32 [b], 1;"),
        (
            "SPIN",
            "spin: atom.global.exch.b32 y, [b], 0; setp.eq.u32 q, y, 0; @q bra spin; fence.gpu;",
        ),
        ("DATA_DECIDES", "ld.global.u32 y, [b]; setp.eq.u32 q, y, 0;"),
    ];
    let body = (words.iter()).fold(body.to_owned(), |text, it| text.replace(it.0, it.1));
    module(CALLEE, &format!(".reg .pred q; {PROLOGUE} {body}"))
}

/// The kernels are in the order of their launches. Gives the offset of each race's first word.
fn races(blocks: u32, bodies: &[&str]) -> Vec<u64> {
    let follow = |body: &&str| Followed::new(Module::parse(&expand(body)).unwrap().into(), "k");
    let kernels = Vec::from_iter(bodies.iter().map(|it| follow(it).unwrap()));
    let arguments = &Arguments {
        blocks: [blocks, 1, 1],
        threads: [THREADS, 1, 1],
        cluster: Some([2, 1, 1]),
        bytes: [DATA, FLAGS].map(u64::to_le_bytes).concat(),
    };
    let memory = [DATA, FLAGS].map(|base| {
        let allocation = Allocation {
            base: Address(base),
            bytes: u64::from(blocks * THREADS) * 4,
            name: String::new(),
        };
        (allocation, MemoryKind::Device)
    });
    let mut launches = (kernels.iter().rev()).map(|kernel| Launch { kernel, arguments });
    let found = early_reads(launches.next().unwrap(), launches, &memory, STEPS);
    found.iter().map(|it| it.word.address.0 - DATA).collect()
}

#[track_caller]
fn assert_races(rows: &[(&[&str], bool)]) {
    for (bodies, expected) in rows {
        assert_eq!(
            races(SMALL, bodies).len(),
            usize::from(*expected),
            "{bodies:?}"
        );
    }
}

#[test]
fn a_wait_orders_its_thread_and_those_that_meet_it() {
    let apart = |barrier: &str| format!("@p bra lead; {barrier} READ ret; lead: WAIT {barrier}");
    assert_races(&[
        (&["WRITE", "READ"], true),
        (&["TRIGGER WRITE", "READ WAIT"], true),
        (&["WRITE", "WAIT READ"], false),
        (&["WRITE", "@p WAIT READ"], true),
        (&["WRITE", "@p WAIT bar.sync 0; READ"], false),
        (&["WRITE", "bar.sync 0; READ WAIT bar.sync 0;"], true),
        (&["WRITE", &apart("barrier.sync 0;")], false),
        (&["WRITE", &apart("bar.sync 1, 64;")], false),
        (
            &[
                "WRITE",
                "@p bra lead; mbarrier.try_wait.parity.shared.b64 q, [8], 0; READ
                lead: WAIT mbarrier.arrive.shared.b64 _, [8];",
            ],
            false,
        ),
        (&["WRITE", "DATA_DECIDES @q WAIT READ"], false),
        (&["WRITE", "teleport; READ"], false),
    ]);
}

#[test]
fn a_flag_orders_only_if_other_work_can_write_it() {
    let relay = "@!p bra others; WAIT st.volatile.shared.u32 [8], 1; ret;
        others: ld.volatile.shared.u32 y, [8]; setp.eq.u32 q, y, 0; @q bra others; READ";
    assert_races(&[
        (&["TRIGGER WRITE SIGNAL", "SPIN READ"], false),
        (
            &[
                "TRIGGER WRITE SIGNAL",
                "@!p bra on; SPIN on: bar.sync 0; READ",
            ],
            false,
        ),
        (&["TRIGGER WRITE SIGNAL", "READ SPIN"], true),
        (&["TRIGGER WRITE", "SPIN READ"], true),
        (&["TRIGGER WRITE", "ld.acquire.gpu.u32 y, [b]; READ"], false),
        (&["WRITE", relay], false),
        (&["WRITE fence.gpu; TRIGGER", "READ"], false),
        (&["WRITE fence.gpu;", "READ"], true),
        (&["WRITE fence.cta; TRIGGER", "READ"], true),
        (&["fence.gpu; TRIGGER WRITE", "READ"], true),
        (&["WRITE", "red.global.add.u32 [c], 1;"], true),
        (
            &["red.global.add.u32 [c], 1;", "red.global.add.u32 [c], 1;"],
            false,
        ),
    ]);
}

#[test]
fn a_kernel_between_must_let_the_launch_through() {
    assert_races(&[
        (&["WRITE", "TRIGGER WAIT", "READ"], true),
        (&["WRITE", "", "READ"], true),
        (&["WRITE", "WAIT TRIGGER", "READ"], false),
        (&["WRITE", "@p WAIT", "READ"], false),
        (&["WRITE", "TRIGGER WAIT SIGNAL", "SPIN READ"], false),
    ]);
}

#[test]
fn only_bytes_that_both_are_sure_to_touch_count() {
    let gather = "ld.global.u32 y, [b]; mad.wide.u32 c, y, 4, a; READ";
    let delay = "mov.u32 z, 0; on: add.s32 z, z, 1; setp.lt.s32 q, z, 1000000000; @q bra on;";
    let tensor = |at| {
        format!("mov.u64 d, first; cvta.param.u64 d, d;
            cp.async.bulk.tensor.1d.shared::cta.global.mbarrier::complete_tx::bytes [0], [d, {{{at}}}], [8];")
    };
    assert_races(&[
        (&["st.global.u16 [c+2], 1;", "READ"], true),
        (
            &[
                "st.global.u16 [c+2], 1;",
                "ld.global.u16 x, [c]; st.shared.u32 [0], x;",
            ],
            false,
        ),
        (&["@p WRITE", "@!p bra on; ret; on: READ"], false),
        (&["DATA_DECIDES @q WRITE", "READ"], false),
        (&["DATA_DECIDES @q ret; WRITE", "READ"], false),
        (&["DATA_DECIDES @q trap; WRITE", "READ"], true),
        (
            &["DATA_DECIDES @q bra on; mov.u64 c, b; on: WRITE", "READ"],
            false,
        ),
        (&[&format!("{delay} WRITE"), "READ"], true),
        (&["WRITE", gather], true),
        (&["@!p WRITE", gather], false),
        (&["WRITE", &format!("add.s64 a, a, 8; {gather}")], false),
        (&["WRITE", "cp.async.ca.shared.global [0], [c], 4;"], true),
        (
            &["WRITE", "cp.async.ca.shared.global [0], [c], 4, 0;"],
            false,
        ),
        (&["@p WRITE", &tensor(0)], true),
        (&["@p WRITE", &tensor(1)], false),
        (&["WRITE", "prefetch.global.L2 [c];"], false),
    ]);
}

#[test]
fn addresses_are_worked_out_as_ptx_says() {
    for (code, word) in [
        ("mov.u32 x, -7; div.s32 x, x, -2;", 3),
        ("mov.u32 x, -7; rem.u32 x, x, 10;", 9),
        ("mov.u32 x, -64; shr.s32 x, x, 40; neg.s32 x, x;", 1),
        ("mov.u32 x, -1; shr.u32 x, x, 27;", 31),
        ("mov.u32 x, 5; shl.b32 x, x, 30; shr.u32 x, x, 28;", 4),
        ("mov.u32 x, -1; mul.hi.u32 x, x, 20;", 19),
        ("mov.u32 x, -1; mul.hi.s32 x, x, 20; abs.s32 x, x;", 1),
        ("mov.u64 d, -1; mul.hi.u64 d, d, d; not.b64 d, d; cvt.u32.u64 x, d;", 1),
        ("mov.u32 x, 0x1f0; cvt.s32.s8 x, x; sub.s32 x, 1, x;", 17),
        ("mov.u32 x, 0x60; bfe.s32 x, x, 4, 3; add.s32 x, x, 9;", 7),
        ("mov.u32 x, -1; min.u32 y, x, 6; max.s32 x, x, 2; xor.b32 x, x, y;", 4),
        ("mov.u32 x, -1; setp.lo.u32 q, x, 1; not.pred q, q; selp.u32 x, 11, 12, q;", 11),
        ("@!p ret; add.s32 x, t, 13; mov.u32 y, 31; shfl.sync.idx.b32 x|q, x, 0, y, -1;", 13),
        ("mov.u32 x, %cluster_ctarank; mov.u32 y, %nclusterid.x; mad.lo.s32 x, x, -3, y; add.s32 x, x, 9;", 7),
        ("elect.sync _|q, -1; @!q ret; add.s32 x, t, 2;", 2),
        ("mov.u32 x, 0; on: add.s32 x, x, 3; setp.lt.s32 q, x, 20; @q bra on;", 21),
        (
            "{ .param .b64 in, out; st.param.b64 [in], a; call (out), after, (in); ld.param.b64 a, [out]; }
                mov.u32 x, 7;",
            8,
        ),
    ] {
        let reader = format!("{code} mad.wide.s32 c, x, 4, a; READ");
        assert_eq!(races(SMALL, &["WRITE", &reader]), [4 * word], "{code}");
    }
}

#[test]
fn a_large_grid_is_sampled_at_its_ends_and_at_random() {
    let shifted = "add.s32 w, w, 54321; rem.u32 w, w, 262144; mad.wide.s32 c, w, 4, a; READ";
    assert_eq!(races(1 << 12, &["WRITE", shifted]).len(), 1);
    assert_eq!(races(1 << 20, &["WRITE", "READ"]), [0]);
}
