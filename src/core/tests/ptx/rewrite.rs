//! Advice applied to PTX is read back as the advice, or as the nearest that the target has.

use crate::support::{Read, assert_assembles, in_parallel, module, module_for, read};
use scope_advice_core::analysis;
use scope_advice_core::code::ptx::Module;
use scope_advice_core::code::ptx::{Error, rewrite};
use scope_advice_core::model::{Confidence, Recording};
use scope_advice_core::model::{Order, Scope, Semantics, SiteId};
use scope_advice_core::verify::{Change, Edit, Plan};

/// One edit for each judged site, in order, as far as there are edits.
fn rewritten(kernel: &Read, edits: &[Option<(Order, Scope)>]) -> Result<String, Error> {
    let judged = kernel
        .code
        .graph
        .iter()
        .filter(|(_, site)| site.op.semantics().is_some());
    let edits = judged.zip(edits).map(|((site, _), to)| {
        Edit::new(site, to.map(|(order, scope)| Semantics { scope, order }))
    });
    let replacement = rewrite::build(
        &kernel.module,
        &kernel.code,
        &Vec::from_iter(edits),
        &[],
        u32::MAX,
        None,
    )?;
    assert_assembles(&replacement.ptx, "the rewrite");
    Ok(replacement.ptx)
}

#[test]
fn each_operation_gets_each_order_and_scope_that_it_can_have() {
    use Order::{AcqRel, Acquire, Relaxed, Release, Sc};
    let operations: [(&str, &str, &[Order]); 6] = [
        ("membar.sys;", "fence", &[Acquire, Release, AcqRel, Sc]),
        ("@p fence.sc.sys;", "fence", &[Release]),
        (
            "ld.acquire.sys.u32 x, [a];",
            "global load (4)",
            &[Relaxed, Acquire],
        ),
        (
            "st.global.sys.release.u32 [a], x;",
            "global store (4)",
            &[Relaxed, Release],
        ),
        (
            "red.add.release.sys.u32 [a], x;",
            "global reduction (4)",
            &[Relaxed, Release],
        ),
        (
            "atom.global.sys.acq_rel.cas.b32 x, [a], y, z;",
            "global atomic (4)",
            &[Relaxed, Acquire, Release, AcqRel],
        ),
    ];
    in_parallel(operations, |(operation, kind, orders)| {
        let asked = orders
            .iter()
            .flat_map(|&order| Scope::ALL.map(|scope| (order, scope)));
        let asked = Vec::from_iter(asked);
        let text =
            module("", &operation.repeat(asked.len())).replace(".version 8.8", ".version 8.0");
        let after = rewritten(
            &read(&text),
            &Vec::from_iter(asked.iter().copied().map(Some)),
        );
        let expected = Vec::from_iter(
            asked
                .iter()
                .map(|(order, scope)| format!("{order} {scope} {kind}")),
        );
        assert_eq!(read(&after.unwrap()).described(), expected.join(", "));
    });
}

#[test]
fn an_older_target_gets_the_next_stronger_form() {
    let body = "membar.sys; atom.global.add.u32 x, [a], 1;";
    let edits = [
        Some((Order::Acquire, Scope::Cluster)),
        Some((Order::Relaxed, Scope::Block)),
    ];
    for (target, expected) in [
        (
            "sm_80",
            "acq_rel gpu fence, relaxed block global atomic (4)",
        ),
        ("sm_60", "sc gpu fence, relaxed block global atomic (4)"),
        ("sm_52", "sc gpu fence, relaxed gpu global atomic (4)"),
    ] {
        let after = rewritten(&read(&module_for(target, "", body)), &edits).unwrap();
        assert_eq!(read(&after).described(), expected);
    }
}

#[test]
fn only_what_is_edited_changes() {
    let kernel = read(&module("", "membar.gl; st.global.u32 [a], x; membar.sys;"));
    let baseline = rewritten(&kernel, &[]).unwrap();
    assert_eq!(read(&baseline).described(), kernel.described());
    assert_eq!(
        rewritten(&kernel, &[None]).unwrap(),
        baseline.replace("membar.gl;\n", "")
    );
}

#[test]
fn a_callees_statement_keeps_what_any_of_its_calls_needs() {
    let kernel = read(&module(".func f() { fence.sc.sys; }", "call f; call f;"));
    let (acquire, release) = (
        Some((Order::Acquire, Scope::Gpu)),
        Some((Order::Release, Scope::Block)),
    );
    for (edits, expected) in [
        (&[acquire, release][..], "acq_rel gpu fence"),
        (&[None, release], "release block fence"),
        (&[None], "sc sys fence"),
    ] {
        let after = read(&rewritten(&kernel, edits).unwrap());
        assert_eq!(after.described(), [expected; 2].join(", "));
    }
}

#[test]
fn an_edit_that_fits_no_site_is_refused() {
    let kernel = read(&module(
        "",
        "atom.global.add.u32 x, [a], 1; st.global.u32 [b], x;",
    ));
    for (site, reason) in [
        (1, "removes an access"),
        (2, "is for no fence"),
        (99, "is for no fence"),
    ] {
        let edits = [Edit::new(SiteId(site), None)];
        let error =
            rewrite::build(&kernel.module, &kernel.code, &edits, &[], u32::MAX, None).unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}

/// The instructions that synchronize, with the safe advice for any input made.
fn advised(body: &str) -> Vec<String> {
    let text = format!(
        ".version 8.0\n.target sm_90\n.address_size 64\n.shared .align 8 .b64 gate;\n.shared .align 16 .b8 tile[16];\n\
         .visible .entry k(.param .u64 a) {{\n.reg .pred p; .reg .b32 x; .reg .b64 d;\nld.param.u64 d, [a];\n{body}\nret;\n}}"
    );
    let module = Module::parse(&text).unwrap();
    let code = module.read_kernel("k").unwrap();
    let recording = Recording {
        kernels: vec![code.to_kernel()],
        ..Recording::default()
    };
    let findings = analysis::analyze(&recording, &Default::default());
    let changes = findings
        .verdicts
        .iter()
        .filter_map(|it| Change::of(it, Confidence::Safe));
    let plan = Plan::new(&recording, &Vec::from_iter(changes));
    let ptx = rewrite::build(&module, &code, &plan.kernels[0].edits, &[], u32::MAX, None)
        .unwrap()
        .ptx;
    assert_assembles(&ptx, "the rewrite");
    let words = ["fence", "membar", "barrier", "bra"];
    let lines = ptx
        .lines()
        .filter(|line| words.iter().any(|it| line.contains(it)));
    lines
        .map(|line| {
            line.split([' ', '\t', ';'])
                .filter(|it| it.starts_with('@') || it.contains('.') || *it == "bra")
                .collect::<Vec<_>>()
                .join(" ")
        })
        .collect()
}

#[test]
fn a_fence_leaves_its_loop_on_the_way_that_ends_it() {
    let spin = |guard| {
        format!(
            "again: ld.volatile.global.u32 x, [d]; membar.gl; setp.eq.u32 p, x, 1;\n{guard}\ndone: st.global.u32 [d+4], 1;"
        )
    };
    assert_eq!(
        advised(&spin("@!p bra again;")),
        ["@p fence.sc.gpu", "@!p bra"]
    );
    assert_eq!(
        advised(&spin("@p bra done; bra again;")),
        ["@p fence.sc.gpu", "@p bra", "bra"]
    );
}

#[test]
fn hoppers_operations_get_their_new_forms() {
    let body = "st.shared.u32 [tile], 1; fence.proxy.async.shared::cluster; mbarrier.arrive.release.cluster.shared.b64 _, [gate];\n\
        cp.async.bulk.global.shared::cta.bulk_group [d], [tile], 16;";
    assert_eq!(
        advised(body),
        [
            "fence.proxy.async.shared::cta",
            "mbarrier.arrive.release.cta.shared.b64"
        ]
    );
    let body = "st.shared.u32 [tile], 1; barrier.cluster.arrive.aligned; barrier.cluster.wait.aligned; ld.shared.u32 x, [tile];";
    assert_eq!(
        advised(body),
        [
            "fence.acq_rel.cta",
            "barrier.cluster.arrive.relaxed.aligned",
            "barrier.cluster.wait.aligned"
        ]
    );
}
