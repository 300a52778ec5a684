//! Which advice is tried, and in which sets.

use super::runner::TimedRun;
use crate::console::counted;
use scope_advice_core::model::{Confidence, Rework, SiteRef};
use scope_advice_core::report::Report;
use scope_advice_core::verify::{Change, Plan, is_rewritable};

pub struct Experiment {
    pub title: String,
    pub changes: Vec<String>,
    pub plan: Plan,
    pub runs: Vec<TimedRun>,
}

pub struct Selection {
    pub set: Confidence,
    pub each: bool,
    pub all: bool,
}

/// The first experiment has all the advice, maybe none. Also returns what is left out, as clauses.
pub fn choose(report: &Report, selection: &Selection) -> (Vec<Experiment>, Vec<String>) {
    let (recording, verdicts) = (report.recording(), report.findings().verdicts.iter());
    let describe = |change: &Change| describe(report, change);
    let mut changes: Vec<_> =
        (verdicts.filter_map(|each| Change::of(each, selection.set))).collect();
    let mut left_out = Vec::new();
    let mut leave = |changes: &mut Vec<Change>, why: &str, out: &dyn Fn(&Change) -> bool| {
        let count = changes.extract_if(.., |change| out(change)).count();
        if count > 0 {
            left_out.push(format!("{} {why}", counted(count, "finding")));
        }
    };
    let rewritable = |copy: &SiteRef| is_rewritable(&recording.kernels[copy.kernel]);
    leave(
        &mut changes,
        "in kernels that have no PTX or did not run",
        &|change| !change.verdict.copies.iter().any(rewritable),
    );
    leave(
        &mut changes,
        "in library headers (--all takes them)",
        &|change| change.verdict.in_library && !selection.all,
    );

    let experiment = |title, changes: &[Change]| Experiment {
        title,
        changes: changes.iter().map(describe).collect(),
        plan: Plan::new(recording, changes),
        runs: Vec::new(),
    };
    let kind = if selection.set == Confidence::Review {
        "safe and review"
    } else {
        "safe"
    };
    let mut experiments = vec![match changes.len() {
        0 => experiment(
            format!("There is no {kind} advice to apply, so both versions are the same code."),
            &[],
        ),
        count => experiment(
            format!("All {kind} advice, {}:", counted(count, "change")),
            &changes,
        ),
    }];
    if selection.each && changes.len() > 1 {
        leave(
            &mut changes,
            "alone, with no gain expected (--all takes them)",
            &|change| change.advice.gain_cycles == 0 && !selection.all,
        );
        experiments.extend(
            changes
                .iter()
                .map(|change| experiment(describe(change), &[*change])),
        );
    }
    (experiments, left_out)
}

fn describe(report: &Report, Change { verdict, advice }: &Change) -> String {
    let (place, kind, from) = (
        report.name_of(&verdict.place),
        verdict.kind,
        verdict.semantics,
    );
    let to = advice.edit().semantics().map_or("removed".into(), |to| {
        format!("to {} {}", to.order, to.scope)
    });
    let to = match advice.rework {
        None => to,
        Some(Rework::Space(space)) => return format!("{place}: {kind} to {}", space.qualifier()),
        Some(Rework::BlockFenceBefore) => format!("{to}, after a block fence"),
        Some(Rework::AfterLoop) => format!("{to}, after its loop"),
        Some(Rework::ToSignal { .. }) => format!("{to}, in the thread that signals"),
    };
    format!("{place}: {kind} {} {} {to}", from.order, from.scope)
}
