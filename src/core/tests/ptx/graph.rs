//! Spaces, classes, asynchronous copies, control dependence and roots.

use crate::support::{Read, SHADOW, describe, module, read};
use scope_advice_core::code::ptx::RootSource;
use scope_advice_core::model::{Access, Op, SiteId};

fn kernel(body: &str) -> Read {
    read(&module(".shared .u32 near; .global .u32 far[64];", body))
}

fn accesses(kernel: &Read) -> Vec<&Access> {
    let ops = kernel.sites().into_iter().map(|site| &site.op);
    ops.filter_map(|op| match op {
        Op::Access(access) => Some(access),
        _ => None,
    })
    .collect()
}

/// The graph from its entry, as long as it does not branch.
fn straight_path(kernel: &Read) -> Vec<String> {
    let graph = &kernel.code.graph;
    let only_next = |&site: &SiteId| match graph.site(site).next[..] {
        [next] => Some(next),
        _ => None,
    };
    let path = std::iter::successors(Some(SiteId::ENTRY), only_next);
    path.skip(1)
        .map(|site| describe(&graph.site(site).op))
        .collect()
}

#[test]
fn a_generic_access_gets_a_narrower_space_only_if_every_definition_agrees() {
    let (shared, local) = (
        "cvta.shared.u64 c, near;",
        ".local .u64 slot; cvta.local.u64 c, slot;",
    );
    for (address, sites) in [
        (
            format!("{shared} cvt.u64.u32 d, x; add.s64 c, c, d;"),
            "shared store (4)",
        ),
        (
            format!("{shared} mapa.u64 c, c, x;"),
            "cluster-shared store (4)",
        ),
        (local.into(), ""),
        (format!("{local} @p mov.u64 c, a;"), "generic store (4)"),
        (
            format!("{shared} selp.b64 c, c, a, p;"),
            "generic store (4)",
        ),
        (
            format!("{local} sub.s64 d, a, c; add.s64 c, c, d;"),
            "generic store (4)",
        ),
        (
            format!("{local} st.u64 [c], a; ld.u64 c, [c];"),
            "generic store (8), generic load (8), generic store (4)",
        ),
        (
            "mov.b64 {x, y}, a; mov.b64 c, {x, y};".into(),
            "generic store (4)",
        ),
    ] {
        assert_eq!(
            kernel(&format!("{address} st.u32 [c], x;")).described(),
            sites,
            "{address}"
        );
    }
}

#[test]
fn a_callee_has_the_space_and_the_branch_of_each_call() {
    let callee = ".shared .u32 near; .func put(.reg .b64 to, .reg .b32 order) { .reg .pred p;
        setp.eq.u32 p, order, 5; @p membar.gl; st.u32 [to], 1; }";
    let body = "mov.u32 x, 5; mov.u32 y, 0; cvta.shared.u64 c, near;
        call put, (a, x); call put, (c, y); call put, (a, z);";
    let expected =
        "sc gpu fence, global store (4), shared store (4), sc gpu fence, global store (4)";
    assert_eq!(read(&module(callee, body)).described(), expected);
}

#[test]
fn a_register_with_two_definitions_is_no_constant() {
    let body = "mov.u32 x, 0; again: setp.eq.u32 p, x, 1; @p membar.gl; mov.u32 x, 1; bra again;";
    assert_eq!(kernel(body).described(), "sc gpu fence");
}

#[test]
fn a_jump_table_leads_to_each_of_its_labels() {
    let kernel = kernel(
        "list: .branchtargets one, two; brx.idx x, list; membar.sys; one: membar.cta; ret; two: membar.gl;",
    );
    let graph = &kernel.code.graph;
    let ways = graph.site(graph.sites[0].next[0]).next.iter();
    let ways = Vec::from_iter(ways.map(|&way| describe(&graph.site(way).op)));
    assert_eq!(ways, ["sc block fence", "sc gpu fence"]);
}

#[test]
fn a_trap_is_no_exit() {
    assert_eq!(
        straight_path(&kernel("membar.gl; trap; membar.cta;")),
        ["sc gpu fence", "flow"]
    );
}

#[test]
fn a_copy_stands_again_at_each_wait_that_may_complete_it() {
    let body = "cp.async.wait_all; cp.async.cg.shared.global [s], [a], 16; cp.async.commit_group;
        cp.async.bulk.wait_group 0; membar.cta; cp.async.wait_group 1; membar.gl; cp.async.wait_all;";
    let (load, store) = ("async global load (16)", "async shared store (16)");
    let expected = [
        load,
        store,
        "sc block fence",
        store,
        load,
        "sc gpu fence",
        store,
        load,
        "exit",
    ];
    assert_eq!(straight_path(&kernel(body)), expected);
}

#[test]
fn another_thread_may_wait_for_a_copy_on_an_mbarrier() {
    let body = "mbarrier.try_wait.parity.shared.b64 p, [t], 0; membar.gl;
        cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes [s], [a], 64, [t];";
    let expected = [
        "async shared store",
        "async global load",
        "acquire block mbarrier wait",
    ];
    assert_eq!(straight_path(&kernel(body))[..3], expected);
}

#[test]
fn classes_part_at_synchronization_by_kind_and_by_line() {
    let (load, store) = ("ld.global.u32 x, [a];", "st.global.u32 [b], x;");
    let atomic = "atom.global.add.u32 x, [a], 1;";
    let body = format!(
        "{load} {store} {load} bar.sync 0; {load}\n.loc 1 3 0\n{atomic} {atomic}\n.loc 1 4 0\n{atomic}"
    );
    let kernel = read(&module(".file 1 \"a.cu\"", &body));
    let classes = Vec::from_iter(accesses(&kernel).iter().map(|own| own.class.unwrap().0));
    assert_eq!(classes, [0, 1, 0, 2, 3, 3, 4]);
}

#[test]
fn a_value_is_used_if_it_reaches_more_than_arithmetic() {
    for (then, is_used) in [
        ("", false),
        ("add.u32 y, x, 1;", false),
        ("add.u32 y, x, 1; st.shared.u32 [s], y;", true),
        ("setp.eq.u32 p, x, 0; @p ret;", true),
        (
            "add.cc.u32 y, x, 1; addc.u32 z, 0, 0; st.shared.u32 [s], z;",
            true,
        ),
    ] {
        let kernel = kernel(&format!("atom.global.exch.b32 x, [a], 1; {then}"));
        assert_eq!(accesses(&kernel)[0].value_used, is_used, "{then}");
    }
}

#[test]
fn a_load_steers_through_registers_and_shared_variables() {
    // More branches than one pass takes.
    let rounds = 70;
    let body =
        "ld.volatile.global.u32 x, [a]; st.shared.u32 [near], x; bar.sync 0; ld.global.u32 z, [b];"
            .to_owned()
            + &"ld.shared.u32 y, [near]; setp.eq.u32 p, y, 0; @p membar.gl;".repeat(rounds);
    let kernel = kernel(&body);
    let branches = kernel
        .code
        .graph
        .iter()
        .filter(|(_, site)| site.next.len() > 1);
    let branches = Vec::from_iter(branches.map(|(id, _)| id));
    assert_eq!(branches.len(), rounds);
    assert_eq!(accesses(&kernel)[0].steers, branches);
    assert_eq!(accesses(&kernel)[2].steers, []);
}

#[test]
fn roots_say_how_each_allocation_is_used() {
    let body = "ld.global.u32 x, [a]; mul.wide.u32 d, x, 4; add.s64 c, b, d; st.global.u32 [c], x;
        atom.global.add.u32 x, [far+8], 1;";
    let code = kernel(body).code;
    let parameter = |index| RootSource::Parameter { index, offset: 0 };
    let found = code.roots.all.iter().map(|own| {
        (
            own.source.clone(),
            own.written,
            own.strong,
            own.always_skippable,
        )
    });
    let expected = [
        (parameter(0), false, false, true),
        (parameter(1), true, false, false),
        (RootSource::Variable("far".into()), true, true, false),
    ];
    assert_eq!(Vec::from_iter(found), expected);
    assert!(!code.roots.untraced_accesses);
}

#[test]
fn a_store_writes_each_root_that_its_address_may_come_from_but_no_offset() {
    let (shared, global) = ("cvta.shared.u64 c, near;", "cvta.to.global.u64 c, a;");
    for (address, written, untraced) in [
        (format!("{shared} selp.b64 c, c, b, p;"), &[1][..], false),
        (
            format!("{shared} @p add.s64 c, b, 4; add.s64 c, c, 4;"),
            &[1],
            false,
        ),
        (
            format!("{global} selp.b64 d, c, b, p; cvta.to.global.u64 c, d;"),
            &[0, 1],
            false,
        ),
        (format!("{global} @p ld.local.u64 c, [0];"), &[0], true),
        (format!("{global} add.s64 c, c, b;"), &[0], false),
        (
            format!("{global} ld.local.u64 d, [0]; add.s64 c, d, c;"),
            &[0],
            false,
        ),
        (
            format!("{global} mov.b64 {{x, y}}, c; mov.b64 c, {{x, y}};"),
            &[0],
            false,
        ),
    ] {
        let code = kernel(&format!("{address} st.u32 [c], x;")).code;
        let roots = written
            .iter()
            .map(|&index| (RootSource::Parameter { index, offset: 0 }, true));
        let found = code
            .roots
            .all
            .iter()
            .map(|root| (root.source.clone(), root.written));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(roots), "{address}");
        assert_eq!(code.roots.untraced_writes, untraced, "{address}");
    }
}

#[test]
fn a_root_is_scattered_unless_its_warps_cover_whole_lines() {
    let spin = "again: atom.global.cas.b32 y, [b], 0, 1; setp.ne.u32 p, y, 0; @p bra again;";
    for (index, scattered) in [
        ("mov.u32 w, x;", false),
        ("ld.shared.u32 y, [near]; mad.lo.s32 w, y, 1024, x;", false),
        (
            "and.b32 y, x, -32; and.b32 z, x, 31; mad.lo.s32 w, y, 24, z;",
            false,
        ),
        (
            "shr.u32 y, x, 5; rem.u32 z, x, 32; bfi.b32 w, y, z, 7, 25;",
            false,
        ),
        ("shfl.sync.idx.b32 y, x, 0, 31, -1; add.u32 w, y, x;", false),
        ("ld.shared.u32 y, [near]; add.u32 w, y, x;", true),
        ("ld.shared.u32 y, [near]; mad.lo.s32 w, y, 8, x;", true),
        (
            "ld.shared.u32 y, [near]; shl.b32 z, y, 9; div.u32 t, z, 3; add.u32 w, t, x;",
            true,
        ),
        (
            "atom.shared.add.u32 y, [near], 1; shfl.sync.idx.b32 z, y, 0, 31, -1; add.u32 w, z, x;",
            true,
        ),
        (&format!("{spin} mov.u32 w, x;"), true),
        (&format!("{spin} bar.warp.sync -1; mov.u32 w, x;"), false),
        (&format!("{spin} bar.sync 0; mov.u32 w, x;"), false),
        ("shl.b32 w, x, 1;", true),
        ("shr.u32 w, x, 1;", true),
        ("rem.u32 w, x, 8;", true),
        ("shl.b32 y, x, 2; ld.shared.u32 w, [y];", true),
    ] {
        let body =
            format!("mov.u32 x, %tid.x; {index} mad.wide.u32 c, w, 4, a; st.global.u32 [c], x;");
        assert_eq!(
            kernel(&body).code.roots.all[0].scattered,
            scattered,
            "{index}"
        );
    }
}

#[test]
fn a_grid_barrier_leaves_read_only_memory_read_only() {
    let body =
        ".reg .b64 e; mov.u32 x, %envreg2; mov.u32 y, %envreg1; cvt.u64.u32 e, x; cvt.u64.u32 d, y;
        bfi.b64 c, d, e, 32, 32; atom.add.release.gpu.u32 z, [c+4], 1;";
    let code = kernel(body).code;
    assert_eq!(
        (code.roots.untraced_writes, code.roots.untraced_strong),
        (false, true)
    );
}

#[test]
fn only_a_plain_load_of_unwritten_roots_may_be_skipped() {
    for (body, may_skip) in [
        ("ld.global.u32 x, [a];", true),
        ("ld.global.nc.u32 x, [a]; st.global.u32 [a+4], x;", false),
        ("ld.volatile.global.u32 x, [a];", false),
        ("ld.relaxed.gpu.global.u32 x, [a];", false),
        ("selp.b64 c, a, b, p; ld.global.u32 x, [c];", true),
        (
            "selp.b64 c, a, b, p; ld.global.u32 x, [c]; st.global.u32 [b], x;",
            false,
        ),
        ("ld.local.u64 c, [0]; ld.global.u32 x, [c];", false),
    ] {
        let kernel = kernel(body);
        assert_eq!(
            !kernel.replacement(&SHADOW).unwrap().skippable.is_empty(),
            may_skip,
            "{body}"
        );
        assert_eq!(
            kernel
                .code
                .roots
                .all
                .iter()
                .any(|root| root.always_skippable),
            may_skip,
            "{body}"
        );
    }
}

#[test]
fn a_build_is_named_by_the_kernel_and_its_callees_alone() {
    let build = |callee: &str, other: &str| {
        let declarations = format!(".func f() {{ {callee} }} .func g() {{ {other} }}");
        read(&module(&declarations, "call f;"))
            .code
            .to_kernel()
            .build
    };
    assert_eq!(
        build("membar.gl;", "ret;"),
        build("membar.gl;", "membar.sys;")
    );
    assert_ne!(build("membar.gl;", "ret;"), build("membar.cta;", "ret;"));
}
