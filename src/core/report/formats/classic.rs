//! The lines and blocks that scripts written for the original ScopeAdvice read.
//!
//! Its three variants can only say "block scope" and "remove", and have no room for a confidence. So
//! only such advice is printed, and only if it is safe, unless the paper's rules were asked for.

use crate::model::{Advice, Confidence, Costs, Edit, Scope, SiteKind, Verdict};
use crate::report::data::Report;
use crate::report::words::{self, printable};
use std::collections::BTreeMap;

pub fn render(report: &Report) -> String {
    let runs = &report.recording.runs;
    let total =
        |field: fn(&Costs) -> f64| runs.iter().fold(0.0, |sum, run| sum + field(&run.costs));
    let peak = |field: fn(&Costs) -> u64| {
        runs.iter().map(|run| field(&run.costs)).max().unwrap_or(0) as f64 / (1 << 20) as f64
    };
    let verdicts = report.analyzed.verdicts.iter();
    let fences = verdicts.filter(|verdict| verdict.kind == SiteKind::Fence);
    let facts = report.recording.kernels.iter().flat_map(|it| &it.facts);
    let (application, tool) = (peak(|c| c.application_bytes), peak(|c| c.tool_bytes));
    let (counters, trace) = (peak(|c| c.counter_bytes), peak(|c| c.trace_bytes));
    let overhead = match application > 0.0 {
        true => tool / application,
        false => 0.0,
    };
    let shadow = (tool - counters - trace).max(0.0);
    let time = |name, field| format!("{name} time: {:.6} ms", total(field));
    let recorded = words::sum(facts.map(|facts| facts.launches));
    let copies: usize = fences.clone().map(|fence| fence.copies.len()).sum();
    let executions = words::sum(fences.map(|fence| fence.evidence.executions));

    let mut lines = vec![heading("SUGGESTIONS")];
    lines.extend(suggestions(report));
    lines.extend([
        heading("COUNTERS"),
        format!("Launches: {}", report.launches()),
        format!("Recorded launches: {recorded}"),
        format!("Static fences: {copies}"),
        format!("Fence executions: {executions}"),
        heading("TIMING"),
        time("Instrumentation", |c| c.instrumentation_ms),
        time("Setup", |c| c.setup_ms),
        time("Kernel", |c| c.kernel_ms),
        time("Detection", |c| c.detection_ms),
        time("E2E", |c| c.end_to_end_ms),
        heading("MEMORY"),
        format!("App: {application:.2} MB"),
        format!("Metadata (Stream + Agg): {shadow:.2} MB"),
        format!("Metadata (Fen): {counters:.2} MB"),
        format!("Metadata (Sampling): {trace:.2} MB"),
        format!("Overhead: {overhead:.1} x"),
    ]);
    lines.iter().map(|line| printable(line) + "\n").collect()
}

fn heading(name: &str) -> String {
    format!("========== {name} ==========")
}

pub fn can_say(verdict: &Verdict, advice: &Advice) -> bool {
    verdict.kind == SiteKind::Fence
        && verdict.semantics.scope > Scope::Block
        && advice.confidence != Confidence::Review
        && match advice.edit() {
            Edit::Remove => true,
            Edit::Set(to) => to.scope == Scope::Block,
            Edit::Rework(..) => false,
        }
}

/// One line for each fence instruction, in the order of the code.
fn suggestions(report: &Report) -> impl Iterator<Item = String> {
    let mut lines = BTreeMap::new();
    for verdict in &report.unsuppressed.verdicts {
        let sayable = verdict.advice.iter().filter(|one| can_say(verdict, one));
        let Some(advice) = sayable.max_by_key(|advice| advice.confidence) else {
            continue;
        };
        let variant = advice
            .variant
            .unwrap_or(if advice.edit() == Edit::Remove { 2 } else { 3 });
        for &at in verdict.copies.iter().filter(|at| report.reports(at.kernel)) {
            let graph = &report.recording.kernels[at.kernel].graph;
            let earlier = graph.sites[..at.site.index()].iter();
            let epoch = earlier.filter(|it| it.op.is_fence()).count();
            let offset = at.origin(report.recording).offset;
            let info = report.name_of(&verdict.place);
            let line = format!(
                "Fence@: {offset:x} | Epoch: {epoch} | Info: {info} | Type: Variant {variant}"
            );
            lines.insert(at, line);
        }
    }
    lines.into_values()
}
