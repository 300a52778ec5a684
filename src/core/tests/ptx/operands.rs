//! What a site says of its instruction beyond its kind: operation, constants, mbarrier and proxy.

use crate::support::*;
use scope_advice_core::model::*;

fn ops(declarations: &str, body: &str) -> Vec<Op> {
    let text = module(declarations, body);
    assert_assembles(&text, body);
    let read = read(&text);
    let stored = serde_json::to_string(&read.code.graph).unwrap();
    let restored: SiteGraph = serde_json::from_str(&stored).unwrap();
    assert_eq!(restored, read.code.graph, "{body}");
    read.sites().iter().map(|site| site.op.clone()).collect()
}

#[test]
fn a_strong_write_has_its_operation_and_its_constants() {
    use AtomicOp::*;
    for (body, operation, value, expected) in [
        (
            "atom.global.cas.b32 x, [a], 0, 1;",
            Some(Cas),
            Some(1),
            Some(0),
        ),
        (
            "mov.b32 y, 7; mov.b32 z, y; atom.global.cas.b32 x, [a], w, z;",
            Some(Cas),
            Some(7),
            None,
        ),
        ("atom.exch.b64 c, [a], 0;", Some(Exch), Some(0), None),
        (
            "red.global.add.s32 [a], -1;",
            Some(Add),
            Some(0xffff_ffff),
            None,
        ),
        ("st.release.gpu.u32 [a], 2;", None, Some(2), None),
        ("red.global.add.f32 [a], 0f3F800000;", Some(Add), None, None),
        (
            "mov.b32 y, 1; @p mov.b32 y, 2; red.global.or.b32 [a], y;",
            Some(Or),
            None,
            None,
        ),
        (
            "@p mov.b32 y, 2; red.global.max.u32 [a], y;",
            Some(Max),
            None,
            None,
        ),
        (
            "mov.b32 y, %tid.x; red.global.min.u32 [a], y;",
            Some(Min),
            None,
            None,
        ),
        (
            "mov.b32 y, 0; L: add.u32 y, y, 1; red.global.add.u32 [a], y; @p bra L;",
            Some(Add),
            None,
            None,
        ),
    ] {
        let ops = ops("", body);
        let access = ops[0].access().unwrap();
        assert_eq!(access.operation, operation, "{body}");
        assert_eq!(access.operands, Operands { value, expected }, "{body}");
    }
}

#[test]
fn an_mbarrier_is_known_by_its_variable_and_offset() {
    let declarations = ".shared .align 8 .b64 full[2];\n.shared .align 8 .b64 empty;\n\
        .extern .shared .align 16 .b8 one[];\n.extern .shared .align 16 .b8 other[];";
    let cases = [
        ("", "full", Some((0, Some(0)))),
        ("mov.u32 s, full; add.u32 t, s, 8;", "t", Some((0, Some(8)))),
        ("", "s+8", Some((0, Some(8)))),
        (
            "mov.u32 w, %tid.x; mad.lo.u32 x, w, 8, s;",
            "x",
            Some((0, None)),
        ),
        ("", "empty", Some((1, Some(0)))),
        ("", "one+16", Some((2, Some(16)))),
        ("", "other+16", Some((2, Some(16)))),
        ("mov.u32 y, full; @p mov.u32 y, empty;", "y", None),
        ("cvt.u32.u64 z, a;", "z", None),
    ];
    let arrive = |(before, at, _)| format!("{before} mbarrier.arrive.shared.b64 _, [{at}];");
    let found = ops(declarations, &cases.map(arrive).join("\n"))
        .into_iter()
        .map(|op| match op {
            Op::Barrier(Barrier::Mbarrier { shared, .. }) => (shared.variable).map(|it| {
                (
                    it,
                    shared.offsets.filter(|_| shared.is_fixed()).map(|it| it[0]),
                )
            }),
            other => panic!("{other:?}"),
        });
    assert_eq!(Vec::from_iter(found), cases.map(|case| case.2));
}

#[test]
fn a_shared_address_has_bounds_and_a_block() {
    let cases = [
        (
            "mov.u32 w, %laneid; mad.lo.u32 x, w, 4, s;",
            "shared",
            "x+8",
            true,
            Some([8, 132]),
        ),
        (
            "cvt.u32.u64 t, a; and.b32 y, t, 3; shl.b32 z, y, 6; add.u32 %u0, s, z;",
            "shared",
            "%u0",
            true,
            Some([0, 192]),
        ),
        ("add.u32 %u1, s, t;", "shared::cluster", "%u1", true, None),
        (
            "mapa.shared::cluster.u32 %u2, s, t;",
            "shared::cluster",
            "%u2+4",
            false,
            Some([4, 4]),
        ),
        (
            "and.b32 %u3, s, 0xfeffffff;",
            "shared::cluster",
            "%u3",
            false,
            None,
        ),
        ("", "shared::cluster", "t", false, None),
        (
            "shl.b32 %u4, t, 24; add.u32 %u5, s, %u4;",
            "shared::cluster",
            "%u5",
            false,
            None,
        ),
    ];
    let stores = cases.map(|(before, space, at, ..)| format!("{before} st.{space}.u32 [{at}], 1;"));
    let body = format!(".reg .b32 %u<6>; mov.u32 s, tile;\n{}", stores.join("\n"));
    let ops = ops(".shared .align 4 .b8 tile[256];", &body);
    let found = ops
        .iter()
        .filter_map(Op::shared_address)
        .map(|it| (it.is_own, it.offsets));
    assert_eq!(Vec::from_iter(found), cases.map(|case| (case.3, case.4)));
}

#[test]
fn a_copy_arrives_at_its_mbarrier_and_not_at_its_destination() {
    let body = "mbarrier.arrive.shared.b64 _, [ready];\n\
        cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [tile], [a], 16, [ready];";
    let ops = ops(
        ".shared .align 16 .b8 tile[16];\n.shared .align 8 .b64 ready;",
        body,
    );
    let arrivals = ops.iter().filter_map(|op| match op {
        Op::Barrier(Barrier::Mbarrier {
            shared, for_copy, ..
        }) => Some((shared.variable.unwrap(), *for_copy)),
        _ => None,
    });
    assert_eq!(Vec::from_iter(arrivals), [(0, false), (0, true)]);
}

#[test]
fn a_proxy_fence_has_its_kind() {
    use ProxyKind::*;
    for (body, kind) in [
        ("fence.proxy.async.shared::cta;", Async),
        ("fence.proxy.tensormap::generic.release.gpu;", TensorMap),
        ("fence.proxy.alias;", Alias),
        ("fence.mbarrier_init.release.cluster;", MbarrierInit),
        (
            "fence.acquire.sync_restrict::shared::cluster.cluster;",
            SharedOnly,
        ),
        (
            "fence.proxy.async::generic.release.sync_restrict::shared::cta.cluster;",
            Async,
        ),
    ] {
        let Op::ProxyFence(fence) = ops("", body)[0] else {
            panic!("{body}");
        };
        assert_eq!(fence.kind, Some(kind), "{body}");
    }
}

#[test]
fn what_an_opcode_says_leaves_the_stored_form_as_it_was() {
    let body = "shfl.sync.idx.b32 x, y, 0, 31, -1; fence.proxy.async; bar.sync 0;";
    assert_eq!(
        serde_json::to_string(&ops("", body)).unwrap(),
        r#"[{"barrier":"warp"},{"proxy_fence":"gpu"},{"barrier":{"block":{"id":0,"whole_block":true,"waits":true}}}]"#
    );
}
