//! Advice applied to PTX is read back as the advice, or as the nearest that the target has.

use crate::support::{Read, assert_assembles, in_parallel, module, module_for, read};
use scope_advice_core::code::ptx::{Error, rewrite};
use scope_advice_core::model::{Order, Scope, Semantics, SiteId};
use scope_advice_core::verify::Edit;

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
            rewrite::build(&kernel.module, &kernel.code, &edits, &[], u32::MAX).unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}
