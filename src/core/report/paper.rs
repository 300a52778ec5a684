//! Where `--rules paper` may differ from the original tool, and how to get that tool's answer.

use super::data::Report;
use super::diagnostic::{Diagnostic, Kind};
use super::kernel_names::quoted_name;
use super::words;
use crate::model::{Facts, GapCause, Kernel};
use std::collections::BTreeSet;

/// How many kernels are named without `--all`.
const NAMED: usize = 3;

pub fn notice(report: &Report) -> Option<Diagnostic> {
    if !report.options.paper {
        return None;
    }
    let names = |is_inexact: fn(&Kernel, &Facts) -> bool| {
        let kernels = report.kernels().map(|it| it.1).filter(|kernel| {
            (kernel.facts.iter()).any(|it| runs_a_fence(kernel, it) && is_inexact(kernel, it))
        });
        let names = BTreeSet::from_iter(kernels.map(|kernel| quoted_name(&kernel.name)));
        (!names.is_empty()).then(|| words::list(names, report.limit(NAMED)))
    };
    let by_flow = names(|_, facts| facts.kept_by_threads.is_none()).map(|names| {
        format!("they follow the control flow and not each thread, which can keep more fences, in {names}")
    });
    let sampled = names(is_sampled).map(|names| {
        format!("they see only some accesses, which can keep fewer fences, in {names}")
    });
    by_flow.as_ref().or(sampled.as_ref())?;
    let title = "the published rules may not give the original tool's answer here";
    let help = "record with `--level para`, which follows each thread; it needs the kernel's PTX, \
                and an input small enough to trace";
    let notice = Diagnostic::new(Kind::Note, title)
        .with("why", by_flow.unwrap_or_default())
        .with("why", sampled.unwrap_or_default());
    Some(notice.with("help", help))
}

fn runs_a_fence(kernel: &Kernel, facts: &Facts) -> bool {
    (facts.executions.keys()).any(|&site| kernel.graph.op(site).is_gpu_fence())
}

fn is_sampled(kernel: &Kernel, facts: &Facts) -> bool {
    (kernel.gaps.iter()).any(|gap| gap.run == facts.run && gap.cause == GapCause::Sampled)
}
