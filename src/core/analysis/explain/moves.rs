//! Puts a fence's move in the place of its advice, where that gains more.

use super::wording;
use crate::analysis::graph::operations::{Edited, place_of};
use crate::analysis::solve::evidence::Assumed;
use crate::analysis::solve::moves::Move;
use crate::analysis::solve::solver::{Solution, Solver};
use crate::model::{Advice, Assumption, Confidence, Edit, Rework, Scope, SiteRef, Status, Verdict};
use std::collections::BTreeSet;

/// `safe` and `review` are the program with each set of advice, and `reviewed` the operations in which they differ.
pub fn advise(
    solver: &Solver,
    worklist: &[usize],
    [safe, review]: [&Edited; 2],
    reviewed: &[usize],
    verdicts: &mut [Verdict],
) {
    let (mut safe_moves, mut review_moves) = (Vec::new(), Vec::new());
    for &index in worklist {
        let verdict = &mut verdicts[index];
        if verdict.status == Status::Unknown || solver.blocker(index).is_some() {
            continue;
        }
        let finder = Finder {
            solver,
            index,
            verdict,
            reviewed,
        };
        // Safe advice also stands in the set to review, so a move must suit both.
        let for_review = finder.find(review, &review_moves, Assumed::ALL);
        let is_cheap = review[index].scope() <= Some(Scope::Block);
        let proved = (for_review.is_some() || is_cheap) && !solver.forbids_safe_advice(index);
        let proved = proved
            .then(|| finder.find(safe, &safe_moves, Assumed::default()))
            .flatten();
        let proved = proved.filter(|it| !it.0.needs_check);
        if let Some((moved, checks)) = &proved {
            replace(solver, verdict, Confidence::Safe, moved, checks.clone());
            safe_moves.push(moved.clone());
        }
        if let Some((moved, checks)) = for_review.filter(|it| proved.is_some() || !it.1.is_empty())
        {
            match proved.is_some_and(|it| it.0.edit() == moved.edit()) {
                true => verdict
                    .advice
                    .retain(|it| it.confidence != Confidence::Review),
                false => replace(solver, verdict, Confidence::Review, &moved, checks),
            }
            review_moves.push(moved);
        }
    }
}

struct Finder<'t, 'a> {
    solver: &'t Solver<'a>,
    index: usize,
    verdict: &'t Verdict,
    reviewed: &'t [usize],
}

impl Finder<'_, '_> {
    /// The move, and what it assumes.
    fn find(
        &self,
        edited: &Edited,
        earlier: &[Move],
        assumed: Assumed,
    ) -> Option<(Move, Vec<Assumption>)> {
        let Finder {
            solver,
            index,
            verdict,
            reviewed,
        } = *self;
        let set = match assumed {
            Assumed::ALL => Confidence::Review,
            _ => Confidence::Safe,
        };
        let kept = || {
            verdict
                .advice_in(set)
                .map_or(Vec::new(), |it| it.assumptions.clone())
        };
        if let Some(moved) = solver.out_of_loop(index, edited) {
            let mut checks = kept();
            checks.extend(moved.needs_check.then(|| self.failed_tries(&moved)));
            return Some((moved, checks));
        }
        let attempt = |assumed: Assumed| {
            let mut checks = kept();
            let mut judged = |inner: &Solver, solution: &Solution| {
                let mut more = wording::invariants(inner, solution);
                if set == Confidence::Review && (assumed != Assumed::default() || checks.is_empty())
                {
                    more.extend(wording::assumptions(
                        solver, index, assumed, solution, verdict, reviewed,
                    ));
                }
                more.retain(|new| checks.iter().all(|it| it.text != new.text));
                checks.extend(more);
            };
            let moved = solver.to_signal(index, edited, earlier, assumed, &mut judged)?;
            Some((moved, checks))
        };
        let (mut assumed, mut found) = (assumed, attempt(assumed)?);
        for part in (0..Assumed::PARTS).filter(|_| set == Confidence::Review) {
            let fewer = assumed.without(part, solver.forbids_safe_advice(index));
            if let Some(same) = attempt(fewer).filter(|it| it.0.edit() == found.0.edit()) {
                (assumed, found) = (fewer, same);
            }
        }
        Some(found)
    }

    fn failed_tries(&self, moved: &Move) -> Assumption {
        let reads = moved.landings.iter().map(|&(kernel, it)| SiteRef {
            kernel,
            site: it.flag,
        });
        let places = BTreeSet::from_iter(reads.map(|it| place_of(self.solver.recording, it)));
        Assumption {
            text: "The loop only waits: nothing relies on the order of its failed tries, or on how many there were.".into(),
            places: Vec::from_iter(places),
        }
    }
}

fn replace(
    solver: &Solver,
    verdict: &mut Verdict,
    confidence: Confidence,
    moved: &Move,
    assumptions: Vec<Assumption>,
) {
    let written = solver.cycles(moved.operation, Edit::Set(verdict.semantics));
    let why = match moved.how {
        Rework::AfterLoop => {
            "It runs on every turn of the loop, and only the read that ends the loop needs it."
        }
        _ => {
            "Every thread runs it, and only the thread that writes the flag needs it: that thread's fence also releases what a barrier has ordered before it."
        }
    };
    let in_place = verdict.advice_in(confidence);
    let mut advice = Advice {
        why: why.into(),
        assumptions,
        landings: moved.landings.clone(),
        any_input: moved.how == Rework::AfterLoop && in_place.is_none_or(|it| it.any_input),
        variant: in_place.and_then(|it| it.variant),
        gain_cycles: written
            .saturating_sub(solver.cycles_after(moved))
            .max(in_place.map_or(0, |it| it.gain_cycles)),
        ..Advice::new(confidence, verdict.semantics, moved.edit())
    };
    let rdma = wording::rdma(verdict, &advice).filter(|it| !advice.assumptions.contains(it));
    advice.assumptions.extend(rdma);
    verdict.advice.retain(|it| it.confidence != confidence);
    verdict.advice.push(advice);
    verdict.advice.sort_by_key(|it| it.confidence);
    verdict.status = Status::Advice;
}
