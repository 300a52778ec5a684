//! The exact findings for small programs, written as docs/proof.md describes. The first thread's
//! statements are on lines 100, 101 and so on, the second's from 200.

mod evidence;
mod hopper;
mod other_runs;
mod paper;
mod partners;
mod protocols;
mod races;
mod review;
mod review_words;
mod safe;
mod witnesses;

use crate::proof::{lower::lower, text};
use crate::spelling;
use scope_advice_core::analysis::{self, Options};
use scope_advice_core::model::*;

const COUNTER: &str = "\
0.0.0: st x = 1; fence.sc.gpu; red.relaxed.gpu f += 1
0.1.0: ld.relaxed.gpu f until 1; fence.sc.gpu; ld x";

const COUNTER_IN_ONE_BLOCK: &str = "\
0.0.0: st x = 1; fence.sc.gpu; red.relaxed.gpu f += 1
0.0.0: ld.relaxed.gpu f until 1; fence.sc.gpu; ld x";

fn record(program: &str) -> Recording {
    record_without(program, &[])
}

/// A run that never reached these lines.
fn record_without(program: &str, lines: &[u32]) -> Recording {
    let program = text::parse(program);
    let spots = program.spots().into_iter();
    let reached = spots.filter(|&spot| !lines.contains(&program.line(spot)));
    lower(&program, &reached.collect(), &[]).recording
}

/// As from machine code, where no wait and no lock is proved.
fn record_unproved(program: &str) -> Recording {
    let mut recording = record(program);
    for site in recording
        .kernels
        .iter_mut()
        .flat_map(|it| &mut it.graph.sites)
    {
        if let Op::Access(access) = &mut site.op {
            access.idiom = None;
        }
    }
    recording
}

fn analyze(recording: &Recording) -> Findings {
    analysis::analyze(recording, &Options::default())
}

fn line(place: &Place) -> u32 {
    match place {
        Place::Line { line, .. } => *line,
        Place::Code { .. } => panic!("{place:?} has no line"),
    }
}

fn at(findings: &Findings, wanted: u32) -> &Verdict {
    let mut verdicts = findings.verdicts.iter();
    (verdicts.find(|verdict| line(&verdict.place) == wanted)).expect("a verdict on the line")
}

fn advice(verdict: &Verdict, confidence: Confidence) -> Option<&Advice> {
    verdict.advice.iter().find(|it| it.confidence == confidence)
}

/// What advice of this confidence makes of an operation: `release.gpu`, `none`, or `-` without any.
fn change(verdict: &Verdict, confidence: Confidence) -> String {
    advice(verdict, confidence).map_or("-".into(), |&Advice { scope, order, .. }| {
        scope.map_or("none".into(), |scope| {
            spelling::qualifiers(Semantics { scope, order })
        })
    })
}

/// The changes to all fences, in source order.
fn fences(findings: &Findings, confidence: Confidence) -> String {
    let mut fences = Vec::from_iter(
        findings
            .verdicts
            .iter()
            .filter(|it| it.kind == SiteKind::Fence),
    );
    fences.sort_by_key(|verdict| &verdict.place);
    let changes: Vec<_> = fences.iter().map(|it| change(it, confidence)).collect();
    changes.join(" ")
}

fn safe(program: &str) -> String {
    fences(&analyze(&record(program)), Confidence::Safe)
}
