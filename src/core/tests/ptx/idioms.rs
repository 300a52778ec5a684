//! What the reader proves of spins, locks and stores. The recorded cases try it on compiled code.

use scope_advice_core::code::ptx::{Module, instrument};
use scope_advice_core::model::*;

/// `%a` and `%b` are the two arguments, and `%i` is the thread's index times four.
fn graph(body: &str) -> SiteGraph {
    let text = format!(
        ".version 8.8\n.target sm_90\n.address_size 64\n.entry k(.param .u64 a, .param .u64 b) {{\n\
         .reg .pred %p, %q; .reg .b32 %t, %v, %n; .reg .b64 %a, %b, %i, %x, %y;\n\
         ld.param.u64 %a, [a]; ld.param.u64 %b, [b]; mov.u32 %t, %tid.x; mul.wide.u32 %i, %t, 4;\n\
         add.s64 %x, %a, %i; add.s64 %y, %b, %i; mov.u32 %n, 0; membar.gl;\n{body}\nout: ret;\n}}\n"
    );
    let module = Module::parse(&text).unwrap();
    module.read_kernel("k").unwrap().graph
}

fn idioms(body: &str) -> Vec<Idiom> {
    let sites = graph(body).sites.into_iter();
    let strong = sites.filter_map(|it| it.op.access().filter(|it| it.is_strong()).cloned());
    (strong.map(|it| it.idiom.map_or_else(Idiom::default, |it| *it))).collect()
}

const TAKE: &str = "take: atom.global.cas.b32 %v, [%x], 0, 1; setp.ne.u32 %p, %v, 0; @%p bra take;";
const FREE: &str = "st.volatile.global.u32 [%x], 0;";

#[test]
fn a_spin_is_a_wait_only_if_its_failed_tries_leave_no_trace() {
    let wait = |failed: &str, after: &str| {
        let spin = format!(
            "again: ld.volatile.global.u32 %v, [%a]; setp.ne.u32 %p, %v, 0; @%p bra done;\n\
             add.u32 %n, %n, 1; {failed} bra again; done: {after}"
        );
        idioms(&spin)
            .remove(0)
            .wait
            .map(|it| (it.until, it.is_value_used))
    };
    let blocks = Some((Until::Differs(0), false));
    assert_eq!(wait("nanosleep.u32 %n;", ""), blocks);
    assert_eq!(wait("setp.gt.u32 %q, %n, 99; @%q trap;", ""), blocks);
    assert_eq!(
        wait("", "st.global.u32 [%b], %v;"),
        Some((Until::Differs(0), true))
    );
    assert_eq!(wait("setp.gt.u32 %q, %n, 99; @%q bra out;", ""), None);
    assert_eq!(wait("", "st.global.u32 [%b], %n;"), None);
    assert_eq!(wait("st.global.u32 [%b], 1;", ""), None);
}

#[test]
fn a_lock_is_held_only_between_its_take_and_its_freeing() {
    let is_held = |body: String| !idioms(&body).pop().unwrap().holds.is_empty();
    let taken_by = |first: u32, second: u32| {
        format!(
            "setp.ne.u32 %q, %t, {first}; @%q bra skip; {TAKE} skip: bar.sync 0;\n\
             setp.eq.u32 %q, %t, {second}; @%q {FREE}"
        )
    };
    assert!(is_held(taken_by(0, 0)));
    assert!(!is_held(taken_by(0, 1)));
    assert!(!is_held(format!("{TAKE} {FREE} {FREE}")));
    assert!(is_held(format!("{TAKE} st.volatile.global.u32 [%y], %t;")));
    assert!(!is_held(format!(
        "{TAKE} {FREE} st.volatile.global.u32 [%y], %t;"
    )));
    assert!(!is_held(format!("{TAKE} st.volatile.global.u32 [%b], %t;")));
}

#[test]
fn stores_are_single_if_there_are_as_many_as_words() {
    let graph = graph(
        "st.volatile.global.u32 [%y], %t; membar.gl; st.volatile.global.u32 [%x], 1;\n\
         again: ld.volatile.global.u32 %v, [%x+4]; setp.eq.u32 %p, %v, 0; @%p bra again;",
    );
    assert_eq!(instrument::watched(&graph).len(), 2);
    let groups = [0, 1].map(|class| Group {
        level: Scope::Gpu,
        classes: vec![ClassId(class)],
        memory: MemoryKind::Device,
        words: 8,
        address: Address(0),
        allocation: None,
    });
    let single = |counts: [u64; 2]| {
        Vec::from_iter(instrument::single_stores(
            &graph,
            &mut counts.to_vec(),
            &groups,
        ))
    };
    let (data, status, one_not_zero) = (ClassId(0), ClassId(1), 1 << 32);
    assert_eq!(
        single([8 + one_not_zero, 8]),
        [(data, Overwrote::Anything), (status, Overwrote::Zero)]
    );
    assert_eq!(single([8, 9]), [(data, Overwrote::Zero)]);
}
