//! Advice for kernels with tensor memory or `multimem`. The facts are made up: no two blocks share a word.

use crate::support::{module_for, read};
use scope_advice_core::analysis::{Options, analyze};
use scope_advice_core::model::*;
use scope_advice_core::recording::RecordingBuilder;

/// The scope that safe advice leaves to the kernel's one fence.
fn scope_left(body: &str, blocks_per_cluster: u32) -> Option<Scope> {
    let kernel = read(&module_for("sm_100a", "", body)).code.to_kernel();
    let group = |class| Group {
        level: Scope::Block,
        classes: vec![ClassId(class)],
        memory: MemoryKind::Device,
        words: 64,
        address: Address(u64::from(class) << 20),
        allocation: None,
    };
    let facts = Facts {
        blocks_per_cluster,
        groups: (0..kernel.graph.class_count).map(group).collect(),
        executions: kernel.graph.scoped_sites().map(|it| (it.0, 1)).collect(),
        ..Facts::of_launch(64, 128)
    };
    let mut builder = RecordingBuilder::default();
    let id = builder.register(kernel, Default::default(), false);
    builder.add_facts(id, facts);
    builder.note_search(vec![id]);
    let findings = analyze(&builder.into_recording(Run::default()), &Options::default());
    let fence = (findings.verdicts.iter()).find(|it| it.kind == SiteKind::Fence);
    assert_eq!(findings.unknown().count(), 0, "{body}");
    fence.unwrap().edit_in(Confidence::Safe).scope()
}

#[test]
fn a_fence_that_hands_tensor_memory_to_another_block_keeps_cluster_scope() {
    let body = "tcgen05.st.sync.aligned.32x32b.x1.b32 [s], {x}; tcgen05.wait::st.sync.aligned;
        tcgen05.fence::before_thread_sync; fence.acq_rel.gpu;
        mbarrier.arrive.relaxed.cluster.shared::cluster.b64 _, [t];
        mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [t], 0; tcgen05.fence::after_thread_sync;
        tcgen05.mma.cta_group::2.kind::f16 [s], c, d, x, p;";
    assert_eq!(scope_left(body, 2), Some(Scope::Cluster));
    assert_eq!(scope_left(body, 1), Some(Scope::Block));
}

#[test]
fn words_that_may_have_other_addresses_count_as_shared() {
    for (store, scope) in [
        ("st.global.u32 [a], x;", Scope::Block),
        ("multimem.st.global.u32 [a], x;", Scope::Gpu),
        ("st.global.u32 [a], x; fence.proxy.alias;", Scope::Gpu),
    ] {
        let body = format!("{store} fence.acq_rel.gpu; st.relaxed.gpu.global.u32 [b], 1;");
        assert_eq!(scope_left(&body, 1), Some(scope), "{store}");
    }
}
