//! Moves a fence to where it runs less often, once all other advice is decided.
//!
//! A fence leaves a spin because a run with failed tries has the result of one without. For a move to the
//! signalling threads the new fence is added first, which breaks nothing. The rules must then find that the
//! old one needs no more than block scope.

use super::evidence::Assumed;
use super::solver::{Solution, Solver};
use crate::analysis::graph::landings;
use crate::analysis::graph::operations::Edited;
use crate::analysis::graph::threads::Threads;
use crate::code::reader::kernel_without_sites;
use crate::model::{
    Edit, Kernel, Landing, Location, Op, Origin, Recording, Rework, Scope, Semantics, Site, SiteId,
    SiteKind, Strength,
};
use std::collections::BTreeMap;

/// A user may take any of a kernel's moves, so each is tried with every choice of the earlier ones.
const MOST_MOVES: usize = 3;

#[derive(Clone)]
pub struct Move {
    pub operation: usize,
    pub to: Semantics,
    pub how: Rework,
    pub landings: Vec<(usize, Landing)>,
    /// About how often a warp runs the fence afterwards.
    executions: u64,
    /// The loop may do more than spin, so the user must check it.
    pub needs_check: bool,
}

impl Move {
    pub fn edit(&self) -> Edit {
        Edit::Rework(self.to, self.how)
    }

    /// What stays in the old place.
    fn left(&self, written: Semantics) -> Edit {
        match self.how {
            Rework::ToSignal {
                leaves_block_fence: true,
                ..
            } => Edit::Set(Semantics {
                scope: Scope::Block,
                ..written
            }),
            _ => Edit::Remove,
        }
    }
}

impl Solver<'_> {
    /// What all executions cost after the move.
    pub fn cycles_after(&self, moved: &Move) -> u64 {
        let index = moved.operation;
        let left = self.cycles(index, moved.left(self.operations.list[index].semantics));
        let each = self.cycles_each(index, Edit::Set(moved.to));
        left.saturating_add(each.saturating_mul(moved.executions))
    }

    /// What the edits leave of a fence that is costly enough to move, and whose copies are all certain.
    fn movable(&self, index: usize, edited: &Edited) -> Option<Semantics> {
        let operation = &self.operations.list[index];
        let is_certain =
            operation.copies.values().map(Vec::len).sum::<usize>() == operation.sites.len();
        let is_old = self
            .evidence(index)
            .any(|it| it.kernel.graph.shared_variables.is_none());
        let left = edited[index].semantics()?;
        (operation.kind == SiteKind::Fence && is_certain && !is_old && left.scope > Scope::Block)
            .then_some(left)
    }

    pub fn out_of_loop(&self, index: usize, edited: &Edited) -> Option<Move> {
        let mut moved = Move {
            operation: index,
            to: self.movable(index, edited)?,
            how: Rework::AfterLoop,
            landings: Vec::new(),
            executions: 0,
            needs_check: false,
        };
        for (evidence, sites) in self.kernels(index) {
            let exits = landings::after_loop(evidence.flow(), sites)?;
            moved.needs_check |= !exits.is_spin;
            moved
                .landings
                .extend(exits.landings.iter().map(|&it| (evidence.index, it)));
            // How often the loop ended was not counted. The kernel's rarest operation gives an idea.
            let launches = evidence.kernel.facts.iter();
            let rarest = launches.filter_map(|it| it.executions.values().min());
            moved.executions = rarest.fold(moved.executions, |sum, &it| sum.saturating_add(it));
        }
        moved.executions = moved.executions.min(self.executions(index));
        Some(moved)
    }

    /// `judged` sees each solution that the move rests on, with its solver.
    pub fn to_signal(
        &self,
        index: usize,
        edited: &Edited,
        earlier: &[Move],
        assumed: Assumed,
        judged: &mut dyn FnMut(&Solver, &Solution),
    ) -> Option<Move> {
        let in_place = self
            .movable(index, edited)
            .filter(|it| it.order.releases())?;
        let (mut found, mut executions) = (Vec::new(), 0u64);
        for (evidence, sites) in self.kernels(index) {
            let (flow, launches) = (evidence.flow(), &evidence.kernel.facts);
            let largest = launches.iter().max_by_key(|it| it.threads_per_block)?;
            let threads = Threads::new(flow, largest);
            for site in sites {
                let (landings, [few, all]) = landings::at_signal(flow, &threads, *site)?;
                found.extend(landings.into_iter().map(|it| (evidence.index, it)));
                let counts = launches.iter().filter_map(|it| it.executions.get(site));
                executions = counts.fold(executions, |sum, count| {
                    sum.saturating_add(count.div_ceil(all).saturating_mul(few))
                });
            }
        }
        let copies = &self.operations.list[index].copies;
        let is_near = |it: &&Move| {
            it.how != Rework::AfterLoop && it.landings.iter().any(|it| copies.contains_key(&it.0))
        };
        let earlier = Vec::from_iter(earlier.iter().filter(is_near));
        if earlier.len() >= MOST_MOVES {
            return None;
        }
        let (mut to, mut leaves_block_fence) = (None::<Semantics>, false);
        for choice in 0..1 << earlier.len() {
            let taken = earlier
                .iter()
                .enumerate()
                .filter(|(bit, _)| choice >> bit & 1 == 1);
            let mut program = self.with_edits(index, edited, taken.map(|it| *it.1));
            let added = add_fences(&mut program, &found, in_place, index);
            let solver = Solver::beside(&program, self.concurrent, &self.options);
            let (kernel, Landing { from, .. }) = found[0];
            let [old, new] = [from, added[0]].map(|site| solver.operations.at(kernel, site));
            let mut edits = solver.operations.unedited();
            for operation in [old?, new?] {
                let solution = solver.solve(operation, &edits, assumed)?;
                judged(&solver, &solution);
                edits[operation] = solution.edit;
            }
            let needed = edits[new?]
                .semantics()
                .filter(|it| it.scope > Scope::Block)?;
            if edits[old?].scope() > Some(Scope::Block) {
                return None;
            }
            leaves_block_fence |= edits[old?] != Edit::Remove;
            to = Some(to.map_or(needed, |it| Semantics {
                scope: it.scope.max(needed.scope),
                order: it.order.join(needed.order),
            }));
        }
        Some(Move {
            operation: index,
            to: to?,
            how: Rework::ToSignal {
                leaves_block_fence,
                in_place,
            },
            landings: found,
            executions,
            needs_check: false,
        })
    }

    /// The kernels that hold an operation, with these edits and moves made. The others are left empty.
    fn with_edits<'m>(
        &self,
        index: usize,
        edited: &Edited,
        moves: impl Iterator<Item = &'m Move>,
    ) -> Recording {
        let copies = &self.operations.list[index].copies;
        let kernels = self.recording.kernels.iter().enumerate();
        let kernels = kernels.map(|(number, it)| match copies.contains_key(&number) {
            true => it.clone(),
            false => kernel_without_sites(&it.name, it.code, it.arch),
        });
        let mut program = Recording {
            runs: self.recording.runs.clone(),
            kernels: kernels.collect(),
            sources: BTreeMap::new(),
        };
        let mut edits = edited.to_vec();
        for moved in moves {
            let mut here = moved.landings.clone();
            here.retain(|it| copies.contains_key(&it.0));
            add_fences(&mut program, &here, moved.to, moved.operation);
            edits[moved.operation] = moved.left(self.operations.list[moved.operation].semantics);
        }
        for (operation, edit) in self.operations.list.iter().zip(edits) {
            let sites = operation
                .copies
                .iter()
                .filter(|it| copies.contains_key(it.0));
            for (&kernel, sites) in sites.filter(|_| edit != Edit::Set(operation.semantics)) {
                for &site in sites {
                    weaken(&mut program.kernels[kernel], site, edit);
                }
            }
        }
        program
    }
}

/// Barriers and proxy fences stay, as their advice does not depend on where fences are.
fn weaken(kernel: &mut Kernel, site: SiteId, edit: Edit) {
    match (&mut kernel.graph.sites[site.index()].op, edit.semantics()) {
        (Op::Fence(own), Some(to)) => *own = to,
        (Op::Access(access), Some(to)) => access.strength = Strength::Scoped(to),
        (op @ Op::Fence(_), None) => {
            *op = Op::Flow;
            for facts in &mut kernel.facts {
                facts.executions.remove(&site);
            }
        }
        _ => {}
    }
}

/// Puts a fence on each of these ways, all on a line of their own. Gives their sites.
fn add_fences(
    program: &mut Recording,
    landings: &[(usize, Landing)],
    fence: Semantics,
    number: usize,
) -> Vec<SiteId> {
    let mut added = Vec::new();
    for &(kernel, landing) in landings {
        let Landing { branch, way, .. } = landing;
        let Kernel { graph, facts, .. } = &mut program.kernels[kernel];
        let new = SiteId(graph.sites.len() as u32);
        let mut ways = graph.sites[branch.index()].next.iter_mut();
        let Some(edge) = ways.find(|it| **it == way) else {
            continue;
        };
        *edge = new;
        let line = Location {
            file: "moved fence".into(),
            line: number as u32 + 1,
            column: 1,
        };
        let origin = Origin {
            frames: vec![line],
            ..Origin::default()
        };
        graph.sites.push(Site {
            op: Op::Fence(fence),
            next: vec![way],
            origin,
        });
        let branches = graph.selection.branches.iter_mut();
        branches
            .filter(|it| (it.site, it.if_true) == (branch, way))
            .for_each(|it| it.if_true = new);
        for facts in facts {
            if facts.executions.contains_key(&landing.from) {
                facts.executions.insert(new, 1);
            }
        }
        added.push(new);
    }
    added
}
