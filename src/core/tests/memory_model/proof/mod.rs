//! Safe advice adds no outcome and no race to a race-free program; looser rules do.

pub mod compile;
pub mod generate;
mod hopper;
mod idioms;
pub mod lower;
pub mod mutate;
pub mod program;
mod protocols;
mod shrink;
pub mod text;
mod trial;

use scope_advice_core::analysis::{Condition, Options};
use scope_advice_core::model::{
    Confidence, Order, Race, RaceKind, Scope, Semantics, Status, Verdict,
};
use std::collections::BTreeMap;
use std::{env, fmt};
use trial::{Edit, Harm, Subject, Unfit};

const IDIOMS: &str = include_str!("idioms.txt");
const HOPPER: &str = include_str!("hopper.txt");
const KEPT: &str = include_str!("kept.txt");

/// One program in this many is also searched for weakenings that the advice missed.
const MISSED_SAMPLE: u64 = 11;

/// The search goes on after a failure, until it has this many.
const MOST_FAILURES: usize = 10;

pub fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |text| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} is `{text}`, not a number"))
    })
}

fn seeds() -> std::ops::Range<u64> {
    let first = setting("SCOPE_ADVICE_PROOF_SEED", 0);
    first..first + setting("SCOPE_ADVICE_PROOF_PROGRAMS", 4000)
}

fn fixed_subjects() -> Vec<(&'static str, Subject)> {
    let programs = [IDIOMS, KEPT, HOPPER].into_iter().flat_map(text::parse_all);
    let fit = |(name, program)| match Subject::new(&program) {
        Ok(subject) => (name, subject),
        Err(unfit) => panic!("{name}: {unfit:?}"),
    };
    programs.map(fit).collect()
}

fn harm(subject: &Subject, options: &Options) -> Option<Harm> {
    subject.harm(&subject.advise(options).edits)
}

fn shrunk_failure(subject: Subject, options: &Options) -> String {
    let smallest = shrink::shrink(subject, |subject| harm(subject, options).is_some());
    let harm = harm(&smallest, options).expect("shrinking keeps the failure");
    format!("{}{harm}", smallest.program)
}

#[derive(Default)]
struct Tally {
    programs: usize,
    advised_programs: usize,
    operations: usize,
    advised_operations: usize,
    unknown_operations: usize,
    programs_with_false_races: usize,
    sampled_operations: usize,
    missed_operations: usize,
    hoppers_advice: usize,
    moves: usize,
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (what, part, whole) in [
            (
                "programs with safe advice",
                self.advised_programs,
                self.programs,
            ),
            (
                "operations with safe advice",
                self.advised_operations,
                self.operations,
            ),
            (
                "of those, barriers and proxy fences",
                self.hoppers_advice,
                self.advised_operations,
            ),
            (
                "of those, fences that move",
                self.moves,
                self.advised_operations,
            ),
            (
                "operations judged unknown",
                self.unknown_operations,
                self.operations,
            ),
            (
                "operations that could go a step weaker still",
                self.missed_operations,
                self.sampled_operations,
            ),
            (
                "programs with a false report of a race",
                self.programs_with_false_races,
                self.programs,
            ),
        ] {
            let share = 100.0 * part as f64 / whole.max(1) as f64;
            writeln!(f, "{what}: {part} of {whole} ({share:.1}%)")?;
        }
        Ok(())
    }
}

#[test]
fn safe_advice_breaks_no_generated_program() {
    try_all(seeds(), generate::subject);
}

#[test]
fn safe_advice_breaks_no_program_with_hoppers_operations() {
    let first = seeds().start;
    try_all(
        first..first + setting("SCOPE_ADVICE_PROOF_HOPPER", 800),
        hopper::subject,
    );
}

fn try_all(seeds: std::ops::Range<u64>, generate: fn(u64) -> Subject) {
    let options = Options::default();
    let (mut tally, mut failures) = (Tally::default(), BTreeMap::new());
    for seed in seeds {
        let subject = generate(seed);
        let advised = subject.advise(&options);
        let verdicts = &advised.findings.verdicts;
        tally.programs += 1;
        tally.advised_programs += usize::from(!advised.edits.is_empty());
        tally.operations += verdicts.len();
        tally.advised_operations += advised.edits.len();
        let is_safe = |it: &&Verdict| it.advice_in(Confidence::Safe).is_some();
        tally.hoppers_advice += verdicts
            .iter()
            .filter(is_safe)
            .filter(|it| it.kind.is_hoppers())
            .count();
        tally.moves += advised
            .edits
            .iter()
            .filter(|it| !it.after.is_empty())
            .count();
        tally.unknown_operations += verdicts
            .iter()
            .filter(|verdict| verdict.status == Status::Unknown)
            .count();
        let is_data_race =
            |race: &Race| !matches!(race.kind, RaceKind::LostUpdate | RaceKind::StaleRead);
        tally.programs_with_false_races +=
            usize::from(advised.findings.races.iter().any(is_data_race));
        if subject.harm(&advised.edits).is_some() {
            failures.insert(shrunk_failure(subject, &options), seed);
            if failures.len() == MOST_FAILURES {
                break;
            }
        } else if seed % MISSED_SAMPLE == 0 {
            let (operations, missed) = subject.missed_weakenings(&advised.edits);
            tally.sampled_operations += operations;
            tally.missed_operations += missed;
            // A user may take only some of the advice.
            let mut dice = mutate::Dice::new(seed);
            let part: Vec<Edit> = advised
                .edits
                .into_iter()
                .filter(|_| dice.percent(50))
                .collect();
            if let Some(harm) = subject.harm(&part) {
                failures.insert(format!("{}{harm}", subject.program), seed);
            }
        }
    }
    println!("{tally}");
    let failures: Vec<_> = failures
        .iter()
        .map(|(text, seed)| format!("\nseed {seed}:\n{text}"))
        .collect();
    assert!(failures.is_empty(), "{}", failures.concat());
    assert!(
        tally.advised_programs * 2 >= tally.programs,
        "too little advice to prove anything"
    );
}

#[test]
fn safe_advice_breaks_no_idiom_or_kept_program() {
    let failure = |(name, subject): &(&str, Subject)| {
        let harm = harm(subject, &Options::default())?;
        Some(format!("\n# {name}\n{}{harm}", subject.program))
    };
    let failures: String = fixed_subjects().iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "{failures}");
}

/// The first program that these rules break and the real ones do not.
fn counterexample(options: &Options, fixed: &[(&str, Subject)]) -> Option<String> {
    let tells_apart = |subject: &Subject| {
        harm(subject, options).is_some() && harm(subject, &Options::default()).is_none()
    };
    if let Some((name, _)) = fixed.iter().find(|(_, subject)| tells_apart(subject)) {
        return Some((*name).to_owned());
    }
    let subject = seeds()
        .flat_map(|it| [generate::subject(it), hopper::subject(it)])
        .find(tells_apart)?;
    Some(format!(
        "a generated program:\n{}",
        shrink::shrink(subject, tells_apart).program
    ))
}

#[test]
fn the_papers_rules_are_caught() {
    let options = Options {
        paper: true,
        ..Options::default()
    };
    let mut harms = seeds().filter_map(|seed| harm(&generate::subject(seed), &options));
    assert!(harms.any(|harm| harm.outcome.is_some()));
}

#[test]
fn each_condition_of_the_rules_is_needed() {
    let (fixed, mut uncaught) = (fixed_subjects(), Vec::new());
    for &condition in <Condition as strum::VariantArray>::VARIANTS {
        let options = Options {
            without: Some(condition),
            ..Options::default()
        };
        match counterexample(&options, &fixed) {
            Some(program) => println!("{condition:?}: {program}"),
            None => uncaught.push(condition),
        }
    }
    assert!(
        uncaught.is_empty(),
        "no program breaks without {uncaught:?}: add one to kept.txt, or drop the condition"
    );
}

/// Why the fences of `benchmarks/workloads/tree_search.cuh` get their advice only for review. Its warps
/// look at a stack's size `h`, and at the count of work `c`, with no lock.
#[test]
fn advice_to_review_can_add_an_outcome_to_the_tree_search() {
    let (take, free) = (
        "atom.relaxed.gpu f = 1 from 0 until 0",
        "atom.relaxed.gpu f = 0 unused",
    );
    let (fence, weakened) = ("fence.sc.gpu", "fence.sc.gpu @ 1");
    for (first, second, scope, order) in [
        (
            format!(
                "red.relaxed.gpu c += 1; {take}; {weakened}; {weakened}; {free}; ld.volatile h"
            ),
            "st.volatile h = 1; fence.sc.gpu; ld.volatile c",
            Scope::Block,
            Order::Sc,
        ),
        (
            format!(
                "red.relaxed.gpu c += 1; {take}; {weakened}; st.volatile h = 1; {fence}; {free}"
            ),
            "ld.volatile h; fence.sc.gpu; ld.volatile c",
            Scope::Gpu,
            Order::Acquire,
        ),
        (
            format!("{take}; {fence}; st.volatile h = 1; {weakened}; {free}; ld.volatile c"),
            "red.relaxed.gpu c += 1; fence.sc.gpu; ld.volatile h",
            Scope::Gpu,
            Order::Release,
        ),
    ] {
        let program = text::parse(&format!("0.0.0: {first}\n0.1.0: {second}"));
        let mut spots = program.spots();
        spots.retain(|&it| program.line(it) == 1);
        let edit = Edit::set(spots, Semantics { scope, order });
        let harm = Subject::new(&program).unwrap().harm(&[edit]);
        assert!(harm.is_some_and(|it| it.outcome.is_some()), "{program}");
    }
}

#[test]
fn a_printed_program_reads_back() {
    for seed in 0..200 {
        let subject = [generate::subject, hopper::subject][seed as usize % 2](seed);
        let printed = subject.program.to_string();
        let read = Subject::new(&text::parse(&printed)).expect("it is still race-free");
        assert_eq!(read.program.to_string(), printed);
        assert_eq!(
            read.lower().recording,
            subject.lower().recording,
            "{printed}"
        );
    }
}

#[test]
fn the_checker_finds_races() {
    let programs = text::parse_all(include_str!("racy.txt"));
    assert!(!programs.is_empty());
    for (name, program) in programs {
        assert!(
            matches!(Subject::new(&program), Err(Unfit::Racy(_))),
            "{name}"
        );
    }
}
