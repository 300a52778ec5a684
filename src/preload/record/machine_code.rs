//! Adds to a launch's facts what the Sanitizer does not report: fences, generic accesses that go to shared
//! memory, and in some versions TMA loads.

use crate::journal::Journal;
use scope_advice_core::code::sass;
use scope_advice_core::model::{ClassId, Facts, GapCause, GapEffect, SiteGraph, SiteId, Space};
use scope_advice_core::recording::{GapReason, KernelId};

pub fn generic_classes(graph: &SiteGraph) -> Vec<ClassId> {
    let accesses = graph.accesses();
    let generic = accesses.filter(|access| access.space == Space::Generic);
    generic.filter_map(|access| access.class).collect()
}

/// The facts' executions are the counters', and their unseen classes are all that may be. `may_be_shared`
/// are the generic classes, if the launch had shared memory.
pub fn complete(
    journal: &Journal,
    (id, graph): (KernelId, &SiteGraph),
    may_be_shared: &[ClassId],
    facts: &mut Facts,
) {
    let is_silent = |class: &ClassId| !facts.groups.iter().any(|it| it.classes.contains(class));
    if may_be_shared.iter().any(is_silent) {
        let reason =
            "an access through a generic address either went to shared memory or never ran";
        // In a cluster that could be another block's.
        let effect = match facts.blocks_per_cluster {
            1 => GapEffect::Untypical,
            _ => GapEffect::Unknown,
        };
        let why = GapReason::new(effect, GapCause::Code, reason);
        journal.add_gap(id, &why, 0, facts.blocks_per_cluster);
    }
    facts.unseen.retain(is_silent);
    facts
        .quiet
        .extend(may_be_shared.iter().chain(&facts.unseen));
    let is_in_doubt = |site: &SiteId| {
        let class = graph.access(*site).and_then(|it| it.class);
        class.is_some_and(|it| may_be_shared.contains(&it))
    };
    (facts.executions).retain(|site, count| *count > 0 || !is_in_doubt(site));
    facts.executions = sass::infer_executions(graph, &facts.executions);
}
