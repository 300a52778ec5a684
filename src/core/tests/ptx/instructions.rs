//! Holds the reader to the tables of `docs/instructions.md`.

use crate::support::{SHADOW, hooks_in, in_parallel, module, module_for, ptxas, read, text_of};
use scope_advice_core::code::ptx::Error;

#[test]
fn each_documented_form_has_its_sites_and_its_hook() {
    let page = text_of("docs/instructions.md");
    let rows = page.lines().filter_map(|line| {
        let cells = Vec::from_iter(line.split('|').map(str::trim));
        let ["", _, example, sites, hooks, ""] = cells[..] else {
            return None;
        };
        Some((example.strip_prefix('`')?.strip_suffix('`')?, sites, hooks))
    });
    let rows = Vec::from_iter(rows);
    assert!(rows.len() > 80, "only {} rows were found", rows.len());
    in_parallel(rows, |(example, sites, hooks)| {
        let body = format!(".reg .b128 q;\nld.local.u64 c, [0];\n{example};");
        let kernel = read(&module("", &body));
        assert_eq!(kernel.described(), sites, "{example}");
        assert_eq!(
            hooks_in(&kernel.replacement(&SHADOW).unwrap()).join(", "),
            hooks,
            "{example}"
        );
        let is_scoped = hooks.contains("count");
        assert!(
            kernel.module.may_synchronize("k") || !is_scoped,
            "{example}"
        );

        let assemble = |target| {
            let replacement = read(&module_for(target, "", &body))
                .replacement(&SHADOW)
                .unwrap();
            ptxas(&replacement.ptx, &[])
        };
        if let Err(messages) = assemble("sm_90a").or_else(|_| assemble("sm_100a")) {
            panic!("{example}: {messages}");
        }
    });
}

#[test]
fn what_is_not_understood_is_unknown() {
    for example in [
        "teleport.global.u32 [a], x",
        "ld.global.someday.u32 x, [a]",
        "atom.global.mul.u32 x, [a], 2",
        "cp.async.bulk.relaxed.gpu.global.shared::cta.bulk_group [a], [s], 256",
        "cp.async.bulk.global.global.bulk_group [a], [b], 256",
        "mbarrier.arrive.someday.b64 _, [t]",
        "fence.sc.node",
        "tcgen05.ld.red.sync.aligned.32x32b.x2.max.u32 {x, y}, z, [s]",
        "tcgen05.someday [s]",
        "multimem.st.async.release.sys.global.u32 [a], x",
        "ld.global.u32 x, [a+4*2]",
        "st.global [a], x",
        "bra nowhere",
    ] {
        let kernel = read(&module("", &format!("{example};")));
        assert_eq!(kernel.described(), "unknown", "{example}");
    }
}

#[test]
fn each_kind_of_callee_is_followed_or_refused() {
    let external = |name: &str| (format!(".extern .func {name}();"), format!("call {name};"));
    let own = |body: &str| (".func f() { membar.gl; ret; }".to_owned(), body.to_owned());
    let indirect = "call c, (), shape;";
    let shape = "shape: .callprototype _ ();";
    let recursive = ".func f() { .reg .pred p; @p call f; membar.gl; }";
    for ((declarations, body), sites, refusal) in [
        (own("call f; call f;"), "sc gpu fence, sc gpu fence", None),
        (
            own(&format!("mov.u64 c, f; {shape} {indirect}")),
            "sc gpu fence",
            None,
        ),
        (
            own(&format!("ld.local.u64 c, [0]; {shape} {indirect}")),
            "unknown",
            Some("indirect call"),
        ),
        (
            own("call f; mov.u64 c, f; st.global.u64 [a], c;"),
            "sc gpu fence, global store (8)",
            Some("address of a function"),
        ),
        (
            (recursive.into(), "call f;".into()),
            "sc gpu fence",
            Some("recursive"),
        ),
        (external("vprintf"), "", None),
        (external("__assertfail"), "", None),
        (external("malloc"), "unknown", None),
        (
            external("cudaLaunchDeviceV2"),
            "volatile global store",
            Some("launches kernels"),
        ),
        (external("elsewhere"), "unknown", Some("calls elsewhere")),
    ] {
        let kernel = read(&module(&declarations, &body));
        assert_eq!(kernel.described(), sites, "{body}");
        match (kernel.replacement(&SHADOW), refusal) {
            (Ok(_), None) => {}
            (Err(Error::Unsupported(reason)), Some(words)) if reason.contains(words) => {}
            (other, _) => panic!("{body}: {:?}", other.map(|_| "an instrumented kernel")),
        }
    }
}
