//! Which advice is tried, and in which sets.

use super::runner::TimedRun;
use crate::console::counted;
use crate::patch::Include;
use scope_advice_core::model::{Rework, SiteRef};
use scope_advice_core::report::Report;
use scope_advice_core::verify::{Change, Plan, is_rewritable};

pub struct Experiment {
    pub title: String,
    pub changes: Vec<String>,
    pub plan: Plan,
    pub runs: Vec<TimedRun>,
}

#[derive(clap::Args)]
pub struct Selection {
    /// The least certain advice to apply
    #[arg(long, value_name = "WORD", default_value = "safe")]
    include: Include,
    /// Also try each finding alone
    #[arg(long)]
    each: bool,
    /// Also apply findings in library headers, and try alone those with no expected gain
    #[arg(long)]
    all: bool,
}

/// The first experiment has all the advice, maybe none. Also returns what is left out, as clauses.
pub fn choose(report: &Report, selection: &Selection) -> (Vec<Experiment>, Vec<String>) {
    let (recording, verdicts) = (report.recording(), report.findings().verdicts.iter());
    let describe = |change: &Change| describe(report, change);
    let set = selection.include.into();
    let verdicts = verdicts.filter(|it| report.has_line(&it.place));
    let mut changes = Vec::from_iter(verdicts.filter_map(|each| Change::of(each, set)));
    let mut left_out = Vec::new();
    let mut leave = |count: usize, why: &str| {
        left_out.extend((count > 0).then(|| format!("{} {why}", counted(count, "finding"))));
    };
    let rewritable = |copy: &SiteRef| is_rewritable(&recording.kernels[copy.kernel]);
    let fixed = changes.extract_if(.., |it| !it.verdict.copies.iter().any(rewritable));
    leave(
        fixed.count(),
        "in kernels that were recorded through SASS or did not run",
    );
    let in_headers = changes.extract_if(.., |it| it.verdict.in_library && !selection.all);
    leave(in_headers.count(), "in library headers (--all takes them)");

    let experiment = |title, changes: &[Change]| Experiment {
        title,
        changes: changes.iter().map(describe).collect(),
        plan: Plan::new(recording, changes),
        runs: Vec::new(),
    };
    let kind = match selection.include {
        Include::Safe => "safe",
        Include::Review => "safe and review",
    };
    let title = match changes.len() {
        0 => format!("There is no {kind} advice to apply, so both versions are the same code."),
        count => format!("All {kind} advice, {}:", counted(count, "change")),
    };
    let mut experiments = vec![experiment(title, &changes)];
    if selection.each && changes.len() > 1 {
        let idle = changes.extract_if(.., |it| it.advice.gain_cycles == 0 && !selection.all);
        leave(
            idle.count(),
            "alone, with no gain expected (--all takes them)",
        );
        experiments.extend(changes.iter().map(|it| experiment(describe(it), &[*it])));
    }
    (experiments, left_out)
}

fn describe(report: &Report, Change { verdict, advice }: &Change) -> String {
    let place = report.name_of(&verdict.place);
    let (kind, from) = (verdict.kind, verdict.semantics);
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
