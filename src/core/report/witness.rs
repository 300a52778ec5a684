//! A witness in words: who writes, which flag, who reads.

use super::data::Report;
use super::seq_cst;
use super::words::{self, Note};
use crate::model::{
    Confidence, Duty, Order, Role, Scope, Semantics, SiteKind, Step, Verdict, Witness,
};
use std::collections::BTreeMap;

/// Leaves out a witness of atomicity that another implies. Those that review advice assumes away come last.
pub fn worth_showing(verdict: &Verdict) -> Vec<&Witness> {
    let all = || verdict.witnesses.iter();
    let is_implied = |witness: &Witness| {
        witness.duty == Duty::Atomicity
            && all().any(|other| other.duty != witness.duty && other.level >= witness.level)
    };
    let mut shown: Vec<_> = all().filter(|witness| !is_implied(witness)).collect();
    shown.sort_by_key(|witness| is_assumed_away(verdict, witness));
    shown
}

/// Whether the advice to review takes it for granted that this does not happen.
pub fn is_assumed_away(verdict: &Verdict, witness: &Witness) -> bool {
    let order = match witness.duty {
        Duty::Release => Order::Release,
        Duty::Acquire => Order::Acquire,
        Duty::TotalOrder => Order::Sc,
        Duty::Atomicity | Duty::Proxy => Order::Relaxed,
    };
    let needed = Semantics {
        scope: witness.level,
        order,
    };
    verdict
        .advice
        .iter()
        .any(|it| it.confidence == Confidence::Review && !it.edit().keeps(needed))
}

pub fn title(report: &Report, verdict: &Verdict, witness: &Witness) -> String {
    let kind = seq_cst::noun(report, verdict);
    let (scope, purpose) = (witness.level, purpose(witness));
    if is_assumed_away(verdict, witness) {
        format!("the advice to review assumes that nothing relies on this: the {kind} {purpose}")
    } else if witness.duty == Duty::Proxy || verdict.kind == SiteKind::ClusterArrive {
        format!("this {kind} is needed: it {purpose}")
    } else {
        format!("this {kind} needs {scope} scope: it {purpose}")
    }
}

/// The steps, each with its party's number in the order of first appearance.
pub fn steps(witness: &Witness) -> Vec<(usize, &Step)> {
    let mut numbers = BTreeMap::new();
    let numbered = witness.steps.iter().map(|step| {
        let next = numbers.len();
        (*numbers.entry(step.party).or_insert(next), step)
    });
    numbered.collect()
}

/// `block A`
pub fn party(witness: &Witness, number: usize) -> String {
    let noun = match witness.level {
        Scope::Block => "thread",
        Scope::Cluster | Scope::Gpu => "block",
        Scope::Sys => "side",
    };
    format!("{noun} {}", ('A'..='Z').nth(number).unwrap_or('Z'))
}

pub fn action(report: &Report, witness: &Witness, step: &Step) -> &'static str {
    let is_implied = |verdict| seq_cst::is_implied(report, verdict);
    match (step.role, witness.duty) {
        (Role::PayloadWrite, _) => "writes the data",
        (Role::PayloadRead, _) => "reads the data",
        (Role::AsyncAccess, _) => "starts an asynchronous operation on it",
        (Role::Exit, _) => "exits, which frees its shared memory",
        (Role::Signal, _) if is_at_barrier(report, step) => "arrives",
        (Role::Wait, _) if is_at_barrier(report, step) => "waits",
        (Role::Hop, _) => "synchronizes internally",
        (Role::Fence, _) if seq_cst::at_place(report, &step.place).any(is_implied) => {
            "orders its accesses"
        }
        (Role::Fence, _) => "fences",
        (Role::Signal, Duty::Atomicity) => "writes the word",
        (Role::Wait, Duty::Atomicity) => "reads the word",
        (Role::Signal, Duty::TotalOrder) => "writes a flag",
        (Role::Wait, Duty::TotalOrder) => "reads a flag",
        (Role::Signal, _) => "writes the flag",
        (Role::Wait, _) => "reads the flag",
    }
}

fn is_at_barrier(report: &Report, step: &Step) -> bool {
    let graph = &report.recording.kernels[step.site.kernel].graph;
    graph.op(step.site.site).is_barrier()
}

/// `block A writes the flag`
pub fn sentence(report: &Report, witness: &Witness, number: usize, step: &Step) -> String {
    party(witness, number) + " " + action(report, witness, step)
}

/// Whether the step is the verdict's own operation.
pub fn is_own(verdict: &Verdict, step: &Step) -> bool {
    step.party == 0 && step.place == verdict.place
}

/// What the operation does for this communication, to follow "it".
fn purpose(witness: &Witness) -> String {
    let other = match witness.level {
        Scope::Block => "another thread of its block",
        Scope::Cluster => "another block of its cluster",
        Scope::Gpu => "another block",
        Scope::Sys => "the CPU or another device",
    };
    let other = witness.partner.as_deref().unwrap_or(other);
    let data = witness.payload.as_ref().and_then(words::variable);
    let data = data.as_deref().unwrap_or("data");
    match witness.duty {
        Duty::Release => format!("releases {data} to {other}"),
        Duty::Acquire => format!("acquires {data} from {other}"),
        Duty::TotalOrder => format!("makes {other} see two accesses in order"),
        Duty::Atomicity => format!("shares its word with {other}"),
        Duty::Proxy => "orders an ordinary access before an asynchronous one".into(),
    }
}

/// The addresses and the run, each with its label.
pub fn facts(report: &Report, witness: &Witness) -> Vec<Note> {
    let labels = match witness.duty {
        Duty::Release | Duty::Acquire | Duty::Proxy => ["data", "flag"],
        Duty::TotalOrder => ["flag", "flag"],
        Duty::Atomicity => ["word", "word"],
    };
    let known = labels.into_iter().zip([&witness.payload, &witness.flag]);
    let mut facts: Vec<_> = known
        .filter_map(|(label, word)| {
            Some(Note {
                label,
                text: words::word(word.as_ref()?),
            })
        })
        .collect();
    let seen = match witness.run.map(|run| words::run(report.recording, run)) {
        None => "no recorded launch, but the code allows it".into(),
        Some(run) if witness.only_in_some_runs => format!("{run}, but not in every run"),
        Some(run) if report.recording.runs.len() > 1 => run,
        Some(_) => return facts,
    };
    facts.push(Note {
        label: "seen in",
        text: seen,
    });
    facts
}

pub fn in_one_line(report: &Report, witness: &Witness) -> String {
    let mut text = format!("it {}", purpose(witness));
    for (index, part) in steps(witness).chunk_by(|a, b| a.0 == b.0).enumerate() {
        let told = part.iter().map(|(_, step)| {
            let place = report.short_name_of(&step.place);
            format!("{} ({place})", action(report, witness, step))
        });
        let (joint, party) = ([":", ";"][index.min(1)], party(witness, part[0].0));
        text += &format!("{joint} {party} {}", words::list(told, usize::MAX));
    }
    text
}
