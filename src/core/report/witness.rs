//! A witness in words: who writes, which flag, who reads.

use super::{Report, words};
use crate::model::{Duty, Role, Step, Witness};

/// The steps, each with its party's number in the order of first appearance.
pub fn steps(witness: &Witness) -> Vec<(usize, &Step)> {
    let mut parties = Vec::new();
    let mut number = |party| {
        parties
            .iter()
            .position(|&known| known == party)
            .unwrap_or_else(|| {
                parties.push(party);
                parties.len() - 1
            })
    };
    witness
        .steps
        .iter()
        .map(|step| (number(step.party), step))
        .collect()
}

/// `thread A`
pub fn party(number: usize) -> String {
    format!("thread {}", ('A'..='Z').nth(number).unwrap_or('Z'))
}

pub fn action(role: Role) -> &'static str {
    match role {
        Role::PayloadWrite => "writes the data",
        Role::PayloadRead => "reads the data",
        Role::Hop => "synchronizes with a thread that carries on for it",
        Role::Fence => "fences",
        Role::Signal => "writes the flag",
        Role::Wait => "reads the flag",
    }
}

/// What the operation does for this communication, to follow "it".
pub fn duty(witness: &Witness) -> String {
    let parties = words::parties(witness.level);
    match witness.duty {
        Duty::Release => format!("releases data that passes between {parties}"),
        Duty::Acquire => format!("acquires data that passes between {parties}"),
        Duty::TotalOrder => format!("keeps two accesses in one order for {parties}"),
        Duty::Atomicity => format!("is on a word that {parties} share"),
    }
}

/// The addresses and the run, each with its label.
pub fn facts(report: &Report, witness: &Witness) -> Vec<(&'static str, String)> {
    let seen = match witness.run {
        Some(run) if witness.only_in_some_runs => {
            format!(
                "{}, but not in every other run",
                words::run(report.recording, run)
            )
        }
        Some(run) => words::run(report.recording, run),
        None => "no recorded launch: the code allows it, and nothing rules it out".into(),
    };
    let mut facts = Vec::new();
    facts.extend(
        witness
            .payload
            .as_ref()
            .map(|word| ("data", words::word(word))),
    );
    facts.extend(
        witness
            .flag
            .as_ref()
            .map(|word| ("flag", words::word(word))),
    );
    facts.push(("seen in", seen));
    facts
}

pub fn in_one_line(report: &Report, witness: &Witness) -> String {
    let steps = steps(witness).into_iter().map(|(number, step)| {
        let place = report.sources.short_name(&step.place);
        format!("{} {} ({place})", party(number), action(step.role))
    });
    match steps.collect::<Vec<_>>().join(", ") {
        path if path.is_empty() => format!("it {}", duty(witness)),
        path => format!("it {}: {path}", duty(witness)),
    }
}
