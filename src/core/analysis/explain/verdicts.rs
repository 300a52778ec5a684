//! Runs the rules three times over a recording: as they are, under assumptions, and as published.

use super::moves;
use super::sums;
use super::witness;
use super::wording;
use crate::analysis::graph::operations::Edited;
use crate::analysis::solve::evidence::{Assumed, ran};
use crate::analysis::solve::solver::{Blocker, Solution, Solver};
use crate::code::source;
use crate::model::{
    Advice, Confidence, Duty, Edit, Evidence, Scope, Semantics, SiteKind, Status, Verdict, Witness,
};
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// One for each operation that the user asked about, in source order.
pub fn all(solver: &Solver, with_paper: bool) -> Vec<Verdict> {
    let operations = &solver.operations;
    let mut verdicts: Vec<_> = (0..operations.list.len())
        .map(|it| without_advice(solver, it))
        .collect();
    let mut worklist = solver.worklist();
    worklist.retain(|&index| is_wanted(solver, index));
    let mut edited = operations.unedited();
    let mut solved = Vec::new();
    for &index in &worklist {
        if let Some(solution) = give_safe_advice(solver, index, &mut edited, &mut verdicts[index]) {
            solved.push((index, solution));
        }
    }
    for (index, solution) in solved {
        verdicts[index].witnesses = witnesses(solver, &solution);
    }
    let safe = edited.clone();
    let mut reviewed = Vec::new();
    for &index in &worklist {
        let verdict = &mut verdicts[index];
        if verdict.status != Status::Unknown && solver.blocker(index).is_none() {
            give_review_advice(solver, index, &mut edited, &mut reviewed, verdict);
        }
        if verdict.status == Status::Needed && solver.evidence(index).all(|it| it.is_only_assumed())
        {
            verdict.status = Status::Unknown;
        }
    }
    let unedited = operations.unedited();
    for &index in &worklist {
        let verdict = &mut verdicts[index];
        if with_paper || !verdict.advice.is_empty() {
            add_papers_view(solver, index, &unedited, with_paper, verdict);
        }
    }
    let programs = [&safe[..], &edited];
    moves::advise(solver, &worklist, programs, &reviewed, &mut verdicts);
    let wanted = verdicts
        .into_iter()
        .enumerate()
        .filter(|it| is_wanted(solver, it.0));
    wanted.map(|(_, verdict)| verdict).collect()
}

/// Whether some copy is within the range of instructions that a run was limited to.
fn is_wanted(solver: &Solver, index: usize) -> bool {
    let runs = &solver.recording.runs;
    let is_in_range = |offset| {
        let mut ranges = runs.iter().map(|run| run.instructions.as_ref());
        runs.is_empty() || ranges.any(|range| range.is_none_or(|range| range.contains(&offset)))
    };
    let mut sites = solver.operations.list[index].sites.iter();
    sites.any(|at| is_in_range(at.origin(solver.recording).offset))
}

fn without_advice(solver: &Solver, index: usize) -> Verdict {
    let operation = &solver.operations.list[index];
    let mut evidence = Evidence {
        executions: solver.executions(index),
        ..Evidence::default()
    };
    let mut runs = BTreeSet::new();
    for (kernel, sites) in solver.kernels(index) {
        for facts in &kernel.kernel.facts {
            evidence.launches = evidence.launches.saturating_add(facts.launches);
            runs.extend(ran(facts, sites).then_some(facts.run));
        }
        let unrecorded = kernel.unrecorded_launches();
        evidence.unrecorded_launches = evidence.unrecorded_launches.saturating_add(unrecorded);
    }
    evidence.inputs = runs.len() as u64;
    Verdict {
        place: operation.place.clone(),
        kind: operation.kind,
        semantics: operation.semantics,
        copies: operation.sites.clone(),
        status: Status::Needed,
        in_library: operation.place.file().is_some_and(source::is_library),
        advice: Vec::new(),
        caveats: Vec::new(),
        witnesses: Vec::new(),
        evidence,
    }
}

fn give_safe_advice<'s, 'a>(
    solver: &'s Solver<'a>,
    index: usize,
    edited: &mut Edited,
    verdict: &mut Verdict,
) -> Option<Solution<'s, 'a>> {
    let blocker = solver.blocker(index);
    verdict.caveats = wording::caveats(solver, index, blocker);
    verdict.status = match blocker {
        Some(Blocker::Unknown) => Status::Unknown,
        Some(Blocker::Unreached) => Status::Unreached,
        _ => Status::Needed,
    };
    if let Some(Blocker::Unknown | Blocker::Unreached | Blocker::ProxyFence) = blocker {
        return None;
    }
    let Some(solution) = solver.solve(index, edited, Assumed::default()) else {
        verdict.status = Status::Unknown;
        verdict.caveats.push(wording::too_large());
        return None;
    };
    let kernels = || solver.evidence(index);
    let is_weaker = solution.edit != edited[index];
    if is_weaker && blocker.is_none() && !solver.forbids_safe_advice(index) {
        let mut advice = solver.advice(index, Confidence::Safe, solution.edit);
        advice.any_input = solver.suits_any_input(index, edited, solution.edit);
        add_explained(solver, &solution, advice, verdict);
        edited[index] = solution.edit;
    } else if (is_weaker && matches!(blocker, Some(Blocker::MaybeUnreached | Blocker::BeforeTrap)))
        || kernels().all(|evidence| evidence.is_unrecorded())
        || (kernels().any(|evidence| evidence.lacks_facts()) && !solution.has_facts_for_its_scope())
    {
        verdict.status = Status::Unknown;
    }
    Some(solution)
}

fn give_review_advice(
    solver: &Solver,
    index: usize,
    edited: &mut Edited,
    reviewed: &mut Vec<usize>,
    verdict: &mut Verdict,
) {
    if let Some(advice) = sums::advice(solver, index, edited[index]) {
        edited[index] = advice.edit();
        verdict.advice.push(advice);
        verdict.status = Status::Advice;
        return;
    }
    let mut assumed = Assumed::ALL;
    let Some(mut solution) = solver.solve(index, edited, assumed) else {
        if solver.is_too_large(index) {
            verdict.caveats.insert(0, wording::too_large());
            if verdict.advice.is_empty() {
                verdict.status = Status::Unknown;
            }
        }
        return;
    };
    if solution.edit.includes(edited[index]) {
        return;
    }
    // Name only what the advice cannot do without.
    for part in 0..Assumed::PARTS {
        let fewer = assumed.without(part, solver.forbids_safe_advice(index));
        if let Some(same) =
            (solver.solve(index, edited, fewer)).filter(|it| it.edit == solution.edit)
        {
            (assumed, solution) = (fewer, same);
        }
    }
    let mut advice = solver.advice(index, Confidence::Review, solution.edit);
    advice.assumptions = wording::assumptions(solver, index, assumed, &solution, verdict, reviewed);
    reviewed.push(index);
    // The first witness that names a line says what the line does, so one that still holds goes first.
    (verdict.witnesses).sort_by_key(|it| !solution.needs.iter().any(|(_, need)| need.has(it.duty)));
    add_explained(solver, &solution, advice, verdict);
    edited[index] = solution.edit;
}

/// Gives the verdict this advice, with its reason and what any advice may take for granted.
fn add_explained(solver: &Solver, solution: &Solution, mut advice: Advice, verdict: &mut Verdict) {
    advice.why = wording::why(verdict, solution);
    advice
        .assumptions
        .extend(wording::invariants(solver, solution));
    advice.assumptions.extend(wording::rdma(verdict, &advice));
    verdict.advice.push(advice);
    verdict.status = Status::Advice;
}

/// Names the variant of each piece of advice, and adds what the published rules would say.
fn add_papers_view(
    solver: &Solver,
    index: usize,
    unedited: &Edited,
    with_advice: bool,
    verdict: &mut Verdict,
) {
    if verdict.kind != SiteKind::Fence || verdict.semantics.scope != Scope::Gpu {
        return;
    }
    let reading = solver.paper_reading(index, unedited);
    for advice in &mut verdict.advice {
        advice.variant = match advice.edit().scope() {
            None => Some(2),
            Some(Scope::Block) => Some(reading.map_or(3, |it| it.narrowing_variant())),
            Some(_) => reading
                .filter(|it| !it.is_kept && it.is_among_strong)
                .map(|_| 1),
        };
    }
    if let Some(reading) = reading.filter(|reading| with_advice && reading.is_reported) {
        let (scope, order) = (Scope::Block, verdict.semantics.order);
        let (edit, variant) = match reading.is_beside {
            true => (Edit::Remove, 2),
            false => (
                Edit::Set(Semantics { scope, order }),
                reading.narrowing_variant(),
            ),
        };
        verdict.advice.push(Advice {
            variant: Some(variant),
            why: wording::papers_why(variant),
            ..solver.advice(index, Confidence::Paper, edit)
        });
    }
}

/// For each kind of ordering the widest, from a recorded launch if one shows it.
fn witnesses(solver: &Solver, solution: &Solution) -> Vec<Witness> {
    let mut scope_by_run = BTreeMap::new();
    let mut required = Vec::new();
    let needs = solution.needs.iter();
    for (cached, need) in needs.filter(|_| solution.edit != Edit::Remove) {
        if let Some(run) = cached.run {
            let scope = scope_by_run.entry(run).or_insert(need.scope);
            *scope = need.scope.max(*scope);
        }
        required.extend(need.required.iter().map(|it| (cached, it)));
    }
    required.retain(|(_, it)| it.duty != Duty::Atomicity || it.level > Scope::Block);
    required.sort_by_key(|(cached, it)| (it.duty, Reverse(it.level), cached.run.is_none()));
    required.dedup_by_key(|(_, it)| it.duty);
    required.sort_by_key(|(_, it)| Reverse(it.level));
    let witnesses = required.into_iter().map(|(cached, required)| {
        let is_widest = solution.edit.scope() == Some(required.level);
        let others_need_less = scope_by_run.values().any(|&scope| scope < required.level);
        Witness {
            run: cached.run,
            only_in_some_runs: cached.run.is_some() && is_widest && others_need_less,
            ..witness::of(solver.recording, cached.kernel, &cached.scenario, required)
        }
    });
    witnesses.collect()
}
