//! The sentences of a verdict: why advice holds, what it assumes, and what stood in its way.

use super::hopper;
use super::premises::{self, MOST_PLACES, check, such_as};
use crate::analysis::graph::operations::{Operation, place_of};
use crate::analysis::graph::scenario::MOST_STEPS;
use crate::analysis::rules::premise::PremiseKind;
use crate::analysis::solve::evidence::{Assumed, partners};
use crate::analysis::solve::solver::{Blocker, Solution, Solver};
use crate::code::source;
use crate::model::{
    Advice, Assumption, Duty, Edit, GapCause, Invariant, Link, MemoryKind, Order, Partner, Place,
    Role, Scope, SiteKind, SiteRef, Verdict, Witness,
};
use std::collections::{BTreeMap, BTreeSet};

const MOST_PARTNERS: usize = 3;
/// For a witness with no flag access to show.
const FLAG_ELSEWHERE: &str = " No flag in the kernel before or after this one relies on this line.";

pub fn why(verdict: &Verdict, solution: &Solution) -> String {
    if verdict.kind.is_hoppers() {
        return hopper::why(verdict, solution.edit).into();
    }
    let Edit::Set(to) = solution.edit else {
        return match premises::rests_on(solution, PremiseKind::WholeMessage) {
            true => "No flag relies on it to release or acquire data.".into(),
            false => {
                "A barrier or a fence next to it already does all that it is needed for.".into()
            }
        };
    };
    let mut clauses = Vec::new();
    if to.scope < verdict.semantics.scope {
        let within = match to.scope {
            Scope::Block => "a block",
            Scope::Cluster => "a cluster",
            Scope::Gpu | Scope::Sys => "this GPU",
        };
        let mut scenarios = solution.needs.iter().map(|(cached, _)| &cached.scenario);
        clauses.push(if verdict.kind != SiteKind::Fence {
            format!("nothing that it touches is both written and shared beyond {within}")
        } else if scenarios.all(|scenario| scenario.widest_flag <= Some(to.scope)) {
            format!("no flag is shared beyond {within}")
        } else {
            format!("whatever it orders stays within {within}, or another operation orders it before it leaves")
        });
    }
    if to.order != verdict.semantics.order {
        let (had, has) = (verdict.semantics.order, to.order);
        let lost = Order::from_halves(
            had.acquires() && !has.acquires(),
            had.releases() && !has.releases(),
        );
        let clause = match lost {
            Order::Release => "no write to a flag relies on it to release data",
            Order::Acquire => "no read of a flag relies on it to acquire data",
            Order::Relaxed => "nothing relies on the single order of `sc` fences",
            Order::AcqRel | Order::Sc => "no flag relies on it to release or acquire data",
        };
        clauses.push(clause.into());
    }
    let sentence = clauses.join(", and ");
    let (first, rest) = sentence.split_at(sentence.len().min(1));
    format!("{}{rest}.", first.to_uppercase())
}

pub fn papers_why(variant: u8) -> String {
    match variant {
        1 => {
            "The accesses around it that other blocks share are atomic or volatile, and bypass L1."
        }
        2 => "It stands beside a barrier or another fence.",
        _ => "No plain access around it, in the same thread, is shared with another block.",
    }
    .into()
}

/// What the advice takes for granted of the program's counters and statuses.
pub fn invariants(solver: &Solver, solution: &Solution) -> Vec<Assumption> {
    let mut places = BTreeMap::<Invariant, BTreeSet<Place>>::new();
    for (cached, need) in &solution.needs {
        for &(invariant, site) in &need.relies_on {
            let at = SiteRef {
                kernel: cached.kernel,
                site,
            };
            (places.entry(invariant).or_default()).insert(place_of(solver.recording, at));
        }
    }
    let text = |invariant| match invariant {
        Invariant::NoWaitIsOvertaken => {
            "A counter neither wraps round nor passes a value that a thread still waits for. If it could, the program could already hang."
        }
        Invariant::StatusStartsAtZero => {
            "Each status is zero when the kernel starts, as it was in every recorded launch."
        }
    };
    let checks = places.into_iter().map(|(it, at)| check(text(it), at));
    checks.collect()
}

pub fn rdma(verdict: &Verdict, advice: &Advice) -> Option<Assumption> {
    let narrows_sys =
        verdict.semantics.scope == Scope::Sys && advice.edit().scope() != Some(Scope::Sys);
    (narrows_sys && !advice.any_input).then(|| Assumption {
        text: "No other device, such as a network card, reaches the memory that this line touches or orders \
               by RDMA: look for `ibv_reg_mr`, and for buffers given to NCCL, NVSHMEM, MPI or cuFile.".into(),
        places: Vec::new(),
    })
}

/// What the user must check before taking advice to review, each with the lines to look at.
/// `earlier` has the operations that already have such advice.
pub fn assumptions(
    solver: &Solver,
    index: usize,
    assumed: Assumed,
    solution: &Solution,
    verdict: &Verdict,
    earlier: &[usize],
) -> Vec<Assumption> {
    let mut assumptions = premises::checks(solver.recording, solution);
    let no_flags = premises::lines_of_no_flag(solver.recording, solution);
    let mut add = |text: &str, places: BTreeSet<Place>| assumptions.push(check(text, places));
    let kernels = || solver.evidence(index);
    let lines_of = |roles: &[Role]| {
        let steps = verdict.witnesses.iter().flat_map(|witness| &witness.steps);
        let steps = steps.filter(|step| roles.contains(&step.role));
        steps.map(|step| step.place.clone()).collect()
    };
    let flags = || lines_of(&[Role::Signal, Role::Wait]);
    let accesses = || {
        lines_of(&[
            Role::Signal,
            Role::Wait,
            Role::PayloadWrite,
            Role::PayloadRead,
            Role::AsyncAccess,
        ])
    };
    if assumed.ordinary_flags && verdict.kind.is_hoppers() {
        add(hopper::check(verdict.kind), accesses());
    } else if assumed.ordinary_flags {
        let (places, text): (BTreeSet<_>, _) = (flags(), ordinary_flags(verdict, &no_flags));
        match places.is_empty() {
            true => add(&(text + FLAG_ELSEWHERE), accesses()),
            false => add(&text, &places - &no_flags),
        }
    }
    if assumed.cpu_away {
        let managed = kernels().flat_map(|it| it.managed_flags());
        let name = such_as(managed.filter_map(|group| group.allocation.as_ref()));
        let text = format!(
            "Neither the CPU nor another GPU reads or writes managed memory{name} while the kernel runs."
        );
        add(&text, flags());
    }
    if assumed.typical {
        let mut atypical = BTreeMap::new();
        for evidence in kernels() {
            let name = &evidence.kernel.name;
            atypical.extend(evidence.atypical.iter().map(|reason| (reason, name)));
        }
        let is_of_pointers = |reason: &String| {
            let mut gaps = kernels().flat_map(|it| &it.kernel.gaps);
            gaps.any(|gap| gap.cause == GapCause::Pointers && gap.reason == *reason)
        };
        for (reason, kernel) in atypical {
            let kernel = source::demangle_short(kernel);
            let kernel = kernel.split('<').next().unwrap_or_default();
            let text = match is_of_pointers(reason) {
                true => format!(
                    "In real use, the calls through pointers in `{kernel}` reach the same functions as in the \
                     recording, and no word is touched by more blocks, kernels or devices."
                ),
                false => format!(
                    "In real use, no word is touched by more blocks, kernels or devices than in the \
                     recording. The recording may not be typical of `{kernel}`, as {reason}."
                ),
            };
            add(&text, accesses());
        }
        let in_doubt = kernels().flat_map(|it| partners(it.kernel));
        for (link, names) in by_link(in_doubt.filter(|it| it.link.is_in_doubt())) {
            let text = match link {
                Link::Timing => format!(
                    "This kernel never runs at the same time as {names}. They may use the same flags, and no event or blocking wait keeps them apart."
                ),
                Link::OtherData => format!(
                    "With no input does this kernel share a flag with {names}, which can run beside it."
                ),
                _ => format!(
                    "This kernel shares no flag with {names}, which can run beside it. Their addresses could not be compared."
                ),
            };
            add(&text, accesses());
        }
        let unreached = kernels().flat_map(|it| it.unreached_lines.iter().take(MOST_PLACES));
        let unreached = BTreeSet::from_iter(unreached.cloned());
        if !unreached.is_empty() {
            let text = "These lines never ran. When they do, they touch no word that another block \
                        uses, beyond those that the recorded lines share.";
            add(text, unreached);
        }
        let undecided = BTreeSet::from_iter(kernels().flat_map(|it| &it.undecided_lines).cloned());
        if !undecided.is_empty() {
            let text = "Loaded data or timing decides which words these lines touch. No input or \
                        schedule makes two blocks meet on a word that one had to itself in the recording.";
            add(text, undecided);
        }
        if (solver.kernels(index)).any(|(it, sites)| it.is_skipped(sites) || it.launches_differ) {
            let text = "The recorded launches took different branches. No real launch takes the \
                        branches of one while its blocks share words as in another.";
            add(text, accesses());
        }
        for holder in solver.hidden_copies(index).into_iter().take(MOST_PLACES) {
            let text =
                format!("The weaker form is also enough for any use of this line by {holder}.");
            add(&text, BTreeSet::new());
        }
    }
    if assumptions.is_empty() {
        let list = &solver.operations.list;
        let kernels = &list[index].copies;
        let is_beside = |it: &&Operation| it.copies.keys().any(|it| kernels.contains_key(it));
        let others = earlier.iter().map(|&it| &list[it]).filter(is_beside);
        let text =
            "The checks of this kernel's other advice to review hold, as this advice builds on it.";
        assumptions.push(check(text, others.map(|it| it.place.clone())));
    }
    assumptions
}

/// The first few partners of each link, as "A or B".
fn by_link<'a>(partners: impl Iterator<Item = &'a Partner>) -> BTreeMap<Link, String> {
    let mut names = BTreeMap::<_, BTreeSet<&str>>::new();
    for partner in partners {
        names.entry(partner.link).or_default().insert(&partner.name);
    }
    let list = |all: BTreeSet<&str>| {
        let more =
            (all.len() > MOST_PARTNERS).then(|| format!("{} more", all.len() - MOST_PARTNERS));
        let first = all.into_iter().take(MOST_PARTNERS).map(String::from);
        Vec::from_iter(first.chain(more)).join(" or ")
    };
    BTreeMap::from_iter(names.into_iter().map(|(link, all)| (link, list(all))))
}

fn ordinary_flags(verdict: &Verdict, no_flags: &BTreeSet<Place>) -> String {
    let has_real_flags = |witness: &&Witness| {
        let mut steps = witness.steps.iter();
        !steps
            .any(|it| matches!(it.role, Role::Signal | Role::Wait) && no_flags.contains(&it.place))
    };
    let witnesses = verdict.witnesses.iter().filter(has_real_flags);
    let flags = witnesses.filter_map(|it| it.flag.as_ref());
    let name = such_as(flags.filter_map(|flag| flag.allocation.as_ref()));
    let mut text = format!(
        "Wherever a flag{name} guards data, its writer has a fence or release just before the write, \
         and its reader a fence or acquire just after the read. No data reaches its reader by way of a \
         third block that has no fence of its own."
    );
    if (verdict.witnesses.iter()).any(|it| it.duty == Duty::TotalOrder) {
        text += " No thread needs this line to keep its accesses to two flags in order, as in \"set \
                 my flag, then test yours\".";
    }
    text
}

pub fn too_large() -> String {
    format!(
        "the kernel is too large: its analysis takes over {} million steps",
        MOST_STEPS / 1_000_000
    )
}

/// Why there is no verdict, or what missing evidence may have cost.
pub fn caveats(solver: &Solver, index: usize, blocker: Option<Blocker>) -> Vec<String> {
    let mut caveats = BTreeSet::new();
    for evidence in solver.evidence(index) {
        if blocker == Some(Blocker::Unknown) {
            caveats.extend(evidence.unknown.iter().cloned());
            continue;
        }
        let kernel = evidence.kernel;
        let reasons = kernel.worst_case_gaps().map(|gap| &gap.reason);
        caveats.extend(reasons.map(|it| format!("all memory counts as shared, because {it}")));
        // An atypical recording costs nothing where the worst case is assumed anyway.
        let is_at_worst = evidence.outside.is_some() || kernel.worst_case_gaps().next().is_some();
        if !is_at_worst || evidence.forbids_safe_advice {
            caveats.extend(evidence.atypical.iter().cloned());
        }
        caveats.extend(evidence.outside.map(outside_memory));
        for (link, names) in by_link(partners(kernel).filter(|it| it.link.may_hand_over())) {
            caveats.insert(match link {
                Link::Flags => {
                    format!("it has a flag in common with {names}, which can run beside it")
                }
                Link::Relay => {
                    format!("a kernel before or after it may have a flag in common with {names}")
                }
                _ => format!("it may have a flag in common with {names}"),
            });
        }
        if kernel.facts.iter().any(|facts| !facts.unseen.is_empty()) {
            caveats.insert(
                "all data counts as shared, as the Compute Sanitizer does not report all its TMA copies"
                    .into(),
            );
        }
        if kernel.facts.iter().any(|facts| facts.coarse) {
            caveats.insert(
                "words may look more shared than they were, as the recording is coarse".into(),
            );
        }
    }
    let hidden = solver.hidden_copies(index).into_iter().take(MOST_PLACES);
    caveats.extend(hidden.map(|holder| format!("the line may also be used by {holder}")));
    let reason = match blocker {
        Some(Blocker::MaybeUnreached) => "the SASS recorder cannot tell whether it ran",
        Some(Blocker::ProxyFence) => {
            "only `fence.proxy.async` is analyzed, and only in PTX, so this fence stays"
        }
        Some(Blocker::NearRace) => {
            "it is on a path to or from plain accesses that may race, which may rely on it"
        }
        Some(Blocker::BeforeTrap) => {
            "it leads to a trap, and what the host reads after one is not analyzed"
        }
        Some(Blocker::Unknown | Blocker::Unreached) | None => return caveats.into_iter().collect(),
    };
    [reason.to_owned()].into_iter().chain(caveats).collect()
}

fn outside_memory(memory: MemoryKind) -> String {
    let kind = match memory {
        MemoryKind::Managed => "managed memory",
        MemoryKind::Host => "host memory",
        MemoryKind::Peer | MemoryKind::Multicast => "memory that another device can reach",
        MemoryKind::Exported => "memory that another process can reach",
        MemoryKind::Device | MemoryKind::Shared | MemoryKind::Unknown => {
            "memory of an unknown kind"
        }
    };
    format!("all memory counts as shared with the whole system, because a flag may be in {kind}")
}
