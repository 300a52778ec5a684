//! Puts `MEMBAR` and `CCTL.IVALL` back together with the operation that they were lowered from.
//!
//! | PTX | machine code |
//! |---|---|
//! | `fence.sc`, `fence.acq_rel` | `MEMBAR`, `ERRBAR`, `CCTL`; at block scope `MEMBAR` alone |
//! | a release | `MEMBAR.ALL`, `ERRBAR`, the access or arrival |
//! | an acquire | the access or wait, `CCTL`; at block scope no more than the access |
//! | a proxy fence | `MEMBAR` without `ERRBAR`, or with `FENCE.VIEW` |
//!
//! In a kernel that also has asynchronous copies, a wider `MEMBAR` can come with a `MEMBAR.ALL.CTA`
//! before it.
//!
//! From sm_90 on, `fence.release` before a relaxed access is the same code as a release access, and
//! `fence.acquire` after one the same as an acquire. They are read as one operation unless another
//! flag could rely on the fence. Then the fence stays, as a [`Step::Doubtful`].

use super::control::Flow;
use super::hint::Hint;
use super::listing::Instruction;
use super::opcodes::{Completion, Step, lowers_to, machine_scope};
use crate::model::{
    Access, AccessKind, Barrier, Op, Order, Scope, Semantics, Space, Strength, has_one_way_fences,
};
use fixedbitset::FixedBitSet;

/// How many instructions the scheduler may put between a `MEMBAR` and its `ERRBAR`.
const MAX_GAP: usize = 64;

pub fn recombine(
    instructions: &[Instruction<'_>],
    hints: &[Option<Hint<'_>>],
    flow: &Flow<'_>,
    arch: u32,
    steps: &mut [Vec<Step>],
) {
    let mut code = Code {
        instructions,
        flow,
        arch,
        marks: (0..steps.len())
            .filter(|&at| !steps[at].is_empty() || is_fence_part(&instructions[at]))
            .collect(),
        steps,
        taken: FixedBitSet::with_capacity(instructions.len()),
    };
    for (at, hint) in hints.iter().enumerate() {
        if !is_fence_part(&instructions[at]) {
            continue;
        }
        let is_own_fence = hint.is_some_and(|hint| hint.scope() == Some(Scope::Block));
        if (code.is_prelude(at) && !is_own_fence) || code.serves_debugger(at) {
            code.taken.insert(at);
        } else if let Some(hint) = hint.filter(|hint| hint.orders()) {
            code.read_as_written(at, hint);
        } else if code.belongs_to_ordered_access(at) {
            code.taken.insert(at);
        }
    }
    let (mut releases, mut acquires) = (Vec::new(), Vec::new());
    for (at, instruction) in instructions.iter().enumerate() {
        match instruction.name() {
            _ if code.taken[at] || !is_fence_part(instruction) => {}
            "MEMBAR" => releases.extend(code.read_membar(at)),
            _ => acquires.extend(code.read_invalidation(at)),
        }
    }
    code.settle_halves(releases, Order::Release);
    code.settle_halves(acquires, Order::Acquire);
}

fn is_fence_part(instruction: &Instruction<'_>) -> bool {
    !instruction.never_runs() && (instruction.name() == "MEMBAR" || is_invalidation(instruction))
}

fn is_invalidation(instruction: &Instruction<'_>) -> bool {
    instruction.name() == "CCTL" && instruction.has("IVALL")
}

/// A release or an acquire that is not part of a full fence.
struct Half {
    at: usize,
    scope: Scope,
    /// The strong access beside it.
    access: Option<usize>,
}

struct Code<'a, 'b> {
    instructions: &'a [Instruction<'b>],
    flow: &'a Flow<'b>,
    arch: u32,
    steps: &'a mut [Vec<Step>],
    /// The instructions that touch memory or synchronize.
    marks: Vec<usize>,
    /// The fence parts that have been accounted for.
    taken: FixedBitSet,
}

impl Code<'_, '_> {
    /// The marks before this one, and those after it.
    fn marks_around(&self, at: usize) -> (&[usize], &[usize]) {
        let index = self.marks.partition_point(|mark| *mark < at);
        (&self.marks[..index], &self.marks[index + 1..])
    }

    /// The marks that always run after this one, in order.
    fn followers(&self, at: usize) -> impl Iterator<Item = usize> + '_ {
        let later = self.marks_around(at).1.iter().copied();
        later.take_while(move |next| self.run_together(at, *next))
    }

    fn run_together(&self, first: usize, second: usize) -> bool {
        self.flow.same_block(first, second)
            && self.instructions[first].guard == self.instructions[second].guard
    }

    fn access(&self, at: usize) -> Option<&Access> {
        match self.steps[at].as_slice() {
            [Step::Site(Op::Access(access))] => Some(access),
            _ => None,
        }
    }

    /// An access that may be to a flag in global memory, in the direction that `order` is about.
    fn is_flag_access(&self, at: usize, order: Order) -> bool {
        self.access(at).is_some_and(|access| {
            let direction = match order {
                Order::Release => access.kind.writes(),
                _ => access.kind.reads(),
            };
            direction && access.is_strong() && access.space != Space::Shared
        })
    }

    fn barrier(&mut self, at: usize) -> Option<&mut Barrier> {
        self.steps[at].iter_mut().find_map(|step| match step {
            Step::Site(Op::Barrier(barrier)) => Some(barrier),
            _ => None,
        })
    }

    fn is_prelude(&self, at: usize) -> bool {
        let is_wider_fence = |next: usize| {
            let next = &self.instructions[next];
            next.name() == "MEMBAR" && machine_scope(next) > Some(Scope::Block)
        };
        self.instructions[at].opcode == "MEMBAR.ALL.CTA"
            && self.followers(at).next().is_some_and(is_wider_fence)
    }

    /// `-G` puts one before each exit.
    fn serves_debugger(&self, at: usize) -> bool {
        self.instructions[at].opcode == "MEMBAR.SC.VC" && self.followers(at).next().is_none()
    }

    /// Before sm_90, the parts of an ordered access can have the PTX line of whatever precedes them.
    /// The access itself has its own line, and so its order.
    fn belongs_to_ordered_access(&self, at: usize) -> bool {
        let part = &self.instructions[at];
        let (earlier, later) = self.marks_around(at);
        let decides = |&&other: &&usize| {
            is_fence_part(&self.instructions[other])
                || self.access(other).is_some_and(Access::is_strong)
        };
        let neighbour = match is_invalidation(part) {
            true => earlier.iter().rev().take(MAX_GAP).find(decides),
            false => later.iter().take(MAX_GAP).find(decides),
        };
        let Some(Strength::Scoped(Semantics { scope, order })) =
            neighbour.and_then(|other| Some(self.access(*other)?.strength))
        else {
            return false;
        };
        match machine_scope(part) {
            Some(machine) => order.releases() && part.has("ALL") && lowers_to(scope, machine),
            None => order.acquires() && scope > Scope::Block,
        }
    }

    fn read_as_written(&mut self, at: usize, hint: Hint<'_>) {
        let instruction = self.instructions[at];
        if hint.is_proxy_fence() {
            if !is_invalidation(&instruction) {
                self.read_proxy_fence(at, hint.has("alias"));
            }
        } else if hint.is_fence() {
            let unwritten = match hint.name() {
                "membar" => Order::Sc,
                _ => Order::AcqRel,
            };
            let semantics = hint.semantics_or(Scope::Gpu, unwritten);
            let is_first_part = match machine_scope(&instruction) {
                Some(machine) if lowers_to(semantics.scope, machine) => true,
                Some(_) => return,
                None => semantics.order == Order::Acquire,
            };
            if is_first_part {
                self.steps[at].push(Step::Site(Op::Fence(semantics)));
            }
        }
        self.taken.insert(at);
    }

    fn read_proxy_fence(&mut self, at: usize, is_alias: bool) {
        let scope = machine_scope(&self.instructions[at]).unwrap_or(Scope::Sys);
        let view = self.followers(at).next();
        if let Some(view) = view.filter(|view| self.instructions[*view].name() == "FENCE") {
            self.steps[view].clear();
        }
        self.steps[at].push(Step::Site(Op::proxy_fence(scope)));
        if is_alias {
            let what = "`fence.proxy.alias`: one word may have several addresses";
            self.steps[at].push(Step::Site(Op::Opaque(what.to_owned())));
        }
    }

    /// Returns the release, if it is no more than that.
    fn read_membar(&mut self, at: usize) -> Option<Half> {
        let instruction = self.instructions[at];
        let Some(scope) = machine_scope(&instruction) else {
            let what = format!("`{}`, a fence that is not understood", instruction.opcode);
            self.steps[at].push(Step::Site(Op::Opaque(what)));
            return None;
        };
        let is_sc = instruction.has("SC");
        let order = if is_sc { Order::Sc } else { Order::AcqRel };
        let semantics = Semantics { scope, order };
        let next = self.followers(at).next();
        let after = self.instructions[at + 1..]
            .iter()
            .take_while(|later| later.name() != "MEMBAR");
        let is_proxy = match scope {
            Scope::Block => {
                !is_sc && next.is_some_and(|next| self.instructions[next].name() == "FENCE")
            }
            _ => !after.take(MAX_GAP).any(|later| later.name() == "ERRBAR"),
        };
        if is_proxy {
            self.read_proxy_fence(at, is_sc);
            return None;
        }
        if !is_sc && self.joins_arrival(at, scope) {
            return None;
        }
        if scope == Scope::Block {
            // A release access is the same code as this fence and a relaxed access.
            let access = next.and_then(|next| self.access(next));
            let step = match !is_sc && access.is_some_and(|it| it.kind.writes() && it.is_strong()) {
                true => Step::Doubtful(semantics),
                false => Step::Site(Op::Fence(semantics)),
            };
            self.steps[at].push(step);
            return None;
        }
        // Nothing keeps a load from shared memory out of the middle of a fence.
        let may_slip_in = |next: &usize| {
            self.access(*next).is_some_and(|access| {
                access.space == Space::Shared && (is_sc || access.kind == AccessKind::Load)
            })
        };
        let end = self.followers(at).find(|next| !may_slip_in(next));
        let end = end.filter(|end| is_invalidation(&self.instructions[*end]));
        self.taken.extend(end);
        if is_sc || end.is_some() {
            self.steps[at].push(Step::Site(Op::Fence(semantics)));
            return None;
        }
        let access = next.filter(|next| {
            self.is_flag_access(*next, Order::Release)
                && machine_scope(&self.instructions[*next]) == Some(scope)
        });
        Some(Half { at, scope, access })
    }

    /// Whether this `MEMBAR` is the release of an arrival at a cluster barrier or an mbarrier.
    fn joins_arrival(&mut self, at: usize, scope: Scope) -> bool {
        let Some(next) = self.followers(at).next() else {
            return false;
        };
        let is_old_mbarrier = self.instructions[next].name() == "ATOMS";
        match self.barrier(next) {
            Some(Barrier::Mbarrier { waits: false, .. }) if scope == Scope::Block => {
                return is_old_mbarrier;
            }
            _ if scope != Scope::Gpu => return false,
            Some(Barrier::Mbarrier {
                waits: false,
                semantics,
                ..
            }) => semantics.scope = Scope::Cluster,
            Some(Barrier::Cluster {
                waits: false,
                order,
            }) => *order = Order::Release,
            _ => return false,
        }
        true
    }

    /// Returns the acquire, unless it belongs to a wait or to a proxy fence.
    fn read_invalidation(&mut self, at: usize) -> Option<Half> {
        let previous = self.marks_around(at).0.last().copied();
        if let Some(previous) = previous {
            match self.barrier(previous) {
                Some(Barrier::Cluster { waits: true, .. }) => return None,
                Some(Barrier::Mbarrier {
                    waits: true,
                    semantics,
                    ..
                }) => {
                    semantics.scope = Scope::Cluster;
                    return None;
                }
                _ => {}
            }
            let steps = &self.steps[previous][..];
            let ends_bulk_copy = steps == [Step::Await(Completion::Scoreboard)];
            if ends_bulk_copy || matches!(steps, [Step::Site(Op::ProxyFence(_)), ..]) {
                return None;
            }
        }
        let read = previous.filter(|read| self.is_flag_access(*read, Order::Acquire));
        let read_scope = read.and_then(|read| machine_scope(&self.instructions[read]));
        let scope = read_scope.unwrap_or(Scope::Gpu).max(Scope::Gpu);
        let access = read.filter(|read| read_scope == Some(scope) && self.run_together(*read, at));
        Some(Half { at, scope, access })
    }

    fn settle_halves(&mut self, halves: Vec<Half>, order: Order) {
        if halves.is_empty() {
            return;
        }
        let mut paired = FixedBitSet::with_capacity(self.steps.len());
        paired.extend(halves.iter().filter_map(|half| half.access));
        let mut flags = self.marks.clone();
        flags.retain(|mark| self.is_flag_access(*mark, order));
        let serving = |flags: Vec<usize>| match order {
            Order::Release => self.flow.leading_to(flags),
            _ => self.flow.following(flags),
        };
        let serves_any = serving(flags.clone());
        flags.retain(|flag| !paired[*flag]);
        let serves_another = serving(flags);
        let acquires_maps = self
            .instructions
            .iter()
            .any(|other| other.opcode == "UTMACCTL.IV");

        let may_be_fence = has_one_way_fences(self.arch, None);
        for Half { at, scope, access } in halves {
            let semantics = Semantics { scope, order };
            match access {
                Some(access) if !(may_be_fence && serves_another[at]) => {
                    self.strengthen(access, semantics)
                }
                // The release of a tensor map is the same code as `fence.release`.
                None if may_be_fence
                    && order == Order::Release
                    && (acquires_maps || !serves_any[at]) =>
                {
                    self.read_proxy_fence(at, false);
                }
                _ => self.steps[at].push(Step::Doubtful(semantics)),
            }
        }
    }

    fn strengthen(&mut self, at: usize, half: Semantics) {
        if let [Step::Site(Op::Access(access))] = self.steps[at].as_mut_slice() {
            let order = match access.strength {
                Strength::Scoped(had) => had.order.join(half.order),
                _ => half.order,
            };
            access.strength = Strength::Scoped(Semantics { order, ..half });
        }
    }
}
