//! Builds the site graph: follows control flow from the kernel's entry and expands calls.

use super::control::Control;
use super::listing::words;
use super::opcodes::{Completion, Step};
use super::routine::Routine;
use super::stretches::{Point, Stretch, Stretches};
use super::values::Values;
use super::{Error, MAX_EXPANDED_INSTRUCTIONS, MAX_SITES, dependences};
use crate::code::classes;
use crate::model::{Access, CodeKind, Op, Origin, Site, SiteGraph, SiteId};
use crate::reachability::resolve;
use std::collections::{HashMap, HashSet};
use std::ops::Range;

pub const POINTER_CALL: &str = "a call through a pointer";

/// A routine's index and an instruction's.
type Place = (usize, usize);

/// One call path. The kernel's own is the first.
#[derive(Default)]
struct Context {
    entry: Place,
    /// The caller's context and the call.
    caller: Option<(usize, Place)>,
    /// Where a return may lead: more than one place if the function is recursive.
    continuations: Vec<SiteId>,
    /// The sites that may come last before a return.
    returns: Vec<SiteId>,
    return_points: Vec<Point>,
}

struct Builder<'a> {
    routines: &'a [Routine<'a>],
    sites: Vec<Site>,
    contexts: Vec<Context>,
    /// The contexts of what is called through pointers, if such calls are followed.
    pointed_at: Option<Range<usize>>,
    joins: HashMap<(usize, Place), SiteId>,
    pending: Vec<(usize, Place)>,
    stretches: Stretches,
    /// The instruction that was read last.
    point: Point,
    branches: Vec<(SiteId, Point)>,
    accesses: Vec<(SiteId, Point)>,
    copies: Vec<(SiteId, Completion)>,
    awaits: Vec<(SiteId, Completion)>,
    instructions_read: usize,
}

/// The first routine is the kernel. Unless it `follows_pointers`, a call through one is opaque.
pub fn build(routines: &[Routine<'_>], follows_pointers: bool) -> Result<SiteGraph, Error> {
    // All calls share one context for each callee. Else callees that call each other would have too many.
    let mut contexts = vec![Context::default()];
    for (number, routine) in routines.iter().enumerate() {
        contexts.extend(routine.pointed_at.iter().map(|&at| Context {
            entry: (number, at),
            ..Context::default()
        }));
    }
    let mut builder = Builder {
        routines,
        sites: Vec::new(),
        pointed_at: follows_pointers.then_some(1..contexts.len()),
        contexts,
        joins: HashMap::new(),
        pending: Vec::new(),
        stretches: Stretches::new(),
        point: (SiteId::ENTRY, 0),
        branches: Vec::new(),
        accesses: Vec::new(),
        copies: Vec::new(),
        awaits: Vec::new(),
        instructions_read: 0,
    };
    let entry = builder.add_flow(&mut Vec::new());
    let start = builder.join(0, (0, 0));
    builder.link(&[entry], start);
    while let Some((context, place)) = builder.pending.pop() {
        builder.follow(context, place);
        builder.check_size()?;
    }
    builder.link_returns();
    let values = Values::new(routines, &builder.stretches)?;
    let sites = &mut builder.sites;
    dependences::fill(&values, &builder.accesses, &builder.branches, sites)?;
    let class_count = classes::assign(sites, CodeKind::Sass, |_| ());
    builder.repeat_copies_at_waits()?;
    let mut sites = without_idle_flow(builder.sites);
    sites.iter_mut().for_each(Site::read_qualifiers);
    Ok(SiteGraph::new(sites, class_count))
}

impl Builder<'_> {
    fn check_size(&self) -> Result<(), Error> {
        let fits =
            self.sites.len() <= MAX_SITES && self.instructions_read <= MAX_EXPANDED_INSTRUCTIONS;
        fits.then_some(()).ok_or(Error::TooLarge)
    }

    /// Adds a site after those in `tail`, which it then replaces.
    fn add(&mut self, tail: &mut Vec<SiteId>, op: Op, origin: Origin) -> SiteId {
        let id = SiteId(self.sites.len() as u32);
        self.sites.push(Site {
            op,
            next: Vec::new(),
            origin,
        });
        self.link(tail, id);
        *tail = vec![id];
        id
    }

    fn add_flow(&mut self, tail: &mut Vec<SiteId>) -> SiteId {
        self.add(tail, Op::Flow, Origin::default())
    }

    fn link(&mut self, tail: &[SiteId], to: SiteId) {
        tail.iter()
            .for_each(|from| self.sites[from.index()].next.push(to));
    }

    fn join(&mut self, context: usize, place: Place) -> SiteId {
        if let Some(known) = self.joins.get(&(context, place)) {
            return *known;
        }
        let id = self.add_flow(&mut Vec::new());
        self.joins.insert((context, place), id);
        self.pending.push((context, place));
        let stretch = Stretch {
            routine: place.0,
            instructions: place.1..place.1,
            entered_from: Vec::new(),
        };
        self.stretches.insert(id, stretch);
        id
    }

    fn stretch(&mut self, join: SiteId) -> &mut Stretch {
        self.stretches.entry(join).or_default()
    }

    /// Goes on at `place`, from the instruction that was read last.
    fn jump(&mut self, tail: &[SiteId], context: usize, place: Place) {
        let (next, point) = (self.join(context, place), self.point);
        self.link(tail, next);
        self.stretch(next).entered_from.push(point);
    }

    fn origin(&self, context: usize, (routine, at): Place) -> Origin {
        let caller = |context: usize| self.contexts[context].caller;
        let calls = std::iter::successors(caller(context), |&(outer, _)| caller(outer));
        let calls = calls.map(|(_, (routine, at))| self.routines[routine].chain(at));
        self.routines[routine].origin(at, calls)
    }

    fn add_branch(&mut self, tail: &mut Vec<SiteId>) -> SiteId {
        let branch = self.add_flow(tail);
        self.branches.push((branch, self.point));
        branch
    }

    /// Reads from one join up to the next ones.
    fn follow(&mut self, context: usize, (number, start): Place) {
        let routine = &self.routines[number];
        let join = self.joins[&(context, (number, start))];
        let mut tail = vec![join];
        // Instructions with one guard run together or not at all, so they share a branch.
        let mut open: Option<(&str, SiteId)> = None;
        for (at, instruction) in routine.instructions.iter().enumerate().skip(start) {
            let place = (number, at);
            if at != start && routine.flow.targets[at] {
                tail.extend(open.map(|(_, branch)| branch));
                return self.jump(&tail, context, place);
            }
            self.instructions_read += 1;
            self.point = (join, at);
            self.stretch(join).instructions.end = at + 1;
            let control = &routine.flow.controls[at];
            if !routine.steps[at].is_empty() || *control != Control::Next {
                if open.map(|(guard, _)| guard) != instruction.guard {
                    tail.extend(open.map(|(_, branch)| branch));
                    open = instruction
                        .guard
                        .map(|guard| (guard, self.add_branch(&mut tail)));
                }
                for step in &routine.steps[at] {
                    self.add_step(&mut tail, context, place, step);
                }
                let skip = instruction
                    .second_guard()
                    .map(|_| self.add_branch(&mut tail));
                if !self.transfer(&mut tail, context, place, control) {
                    tail = Vec::from_iter(open.take().map(|(_, branch)| branch));
                }
                tail.extend(skip);
                if tail.is_empty() {
                    return;
                }
            }
            let may_change = |(guard, _): &mut (&str, SiteId)| {
                let predicate = guard.trim_start_matches('!');
                words(instruction.operands).any(|word| word == predicate || word.ends_with("PR"))
            };
            tail.extend(open.take_if(may_change).map(|(_, branch)| branch));
        }
    }

    fn add_step(&mut self, tail: &mut Vec<SiteId>, context: usize, place: Place, step: &Step) {
        match step {
            Step::Site(Op::WARP_BARRIER)
                if tail
                    .iter()
                    .all(|last| self.sites[last.index()].op == Op::WARP_BARRIER) => {}
            Step::Site(op) => {
                let id = self.add(tail, op.clone(), self.origin(context, place));
                self.accesses.push((id, self.point));
            }
            Step::Doubtful(semantics) => {
                let origin = self.origin(context, place);
                let around = self.add(tail, Op::Flow, origin.clone());
                self.add(tail, Op::Fence(*semantics), origin);
                tail.push(around);
            }
            Step::Asynchronous(access, completion) => {
                let op = Op::Access(Access {
                    asynchronous: true,
                    ..access.clone()
                });
                let id = self.add(tail, op, self.origin(context, place));
                self.accesses.push((id, self.point));
                self.copies.push((id, *completion));
            }
            Step::Await(completion) => {
                let id = self.add_flow(tail);
                self.awaits.push((id, *completion));
            }
        }
    }

    /// Whether control goes straight on to the next instruction.
    fn transfer(
        &mut self,
        tail: &mut Vec<SiteId>,
        context: usize,
        place: Place,
        control: &Control<'_>,
    ) -> bool {
        let mut opaque = |builder: &mut Self, what: &str| {
            builder.add(
                tail,
                Op::Opaque(what.into()),
                builder.origin(context, place),
            );
            true
        };
        match control {
            Control::Next => return true,
            // A launch that calls the driver's code through a register leaves no facts.
            Control::CallOut(name)
                if self.pointed_at.is_some() && self.is_driver_call_by_register(place, name) =>
            {
                return true;
            }
            Control::CallOut("vprintf") => {
                return opaque(self, "a `printf` that may read a string for `%s`");
            }
            Control::CallPointer => match self.pointed_at.clone() {
                Some(callees) if callees.is_empty() => return true,
                Some(callees) => {
                    let branch = self.add_branch(tail);
                    callees.for_each(|callee| self.enter(&[branch], (context, place), callee));
                }
                None => return opaque(self, POINTER_CALL),
            },
            Control::Unknown(what) => return opaque(self, what),
            Control::Trap | Control::CallOut("__assertfail") => {
                self.add_flow(tail);
            }
            Control::CallOut(name) => {
                let Some(callee) = self.routines.iter().position(|it| it.label == *name) else {
                    let what = format!("a call to `{name}`, whose code is not in the cubin");
                    return opaque(self, &what);
                };
                self.call(tail, context, place, (callee, 0));
            }
            Control::Call(target) => {
                // ptxas also leaves long loops by a call to a plain label, which never returns.
                let label = self.routines[place.0].instructions[place.1].label();
                if label.is_some_and(|label| label.starts_with(".L")) {
                    self.jump(tail, context, (place.0, *target));
                    if !self.sets_return_address(place) {
                        return false;
                    }
                }
                self.call(tail, context, place, (place.0, *target));
            }
            Control::Jump(targets) => {
                let branch = self.add_branch(tail);
                for target in targets {
                    self.jump(&[branch], context, (place.0, *target));
                }
            }
            Control::Return => {
                self.contexts[context].returns.extend(&*tail);
                self.contexts[context].return_points.push(self.point);
            }
            Control::Exit => {
                self.add(tail, Op::Exit, self.origin(context, place));
            }
        }
        false
    }

    fn is_driver_call_by_register(&self, (routine, at): Place, name: &str) -> bool {
        self.routines[routine].instructions[at].label().is_none()
            && name != "__assertfail"
            && self.routines.iter().all(|it| it.label != name)
    }

    /// Whether some instruction loads the offset that follows this call.
    fn sets_return_address(&self, (routine, at): Place) -> bool {
        let routine = &self.routines[routine];
        let offset = format!(" {:#x}", (at + 1) * super::INSTRUCTION_BYTES);
        routine.instructions.iter().any(|other| {
            other.name() == "LEPC"
                || other.operands.contains("@srel")
                || (other.opcode.contains("MOV") && other.operands.ends_with(&offset))
        })
    }

    fn call(&mut self, tail: &[SiteId], context: usize, call: Place, entry: Place) {
        let mut callers =
            std::iter::successors(Some(context), |inner| Some(self.contexts[*inner].caller?.0));
        let recursive = callers.find(|outer| self.contexts[*outer].entry == entry);
        let callee = recursive.unwrap_or_else(|| {
            self.contexts.push(Context {
                entry,
                caller: Some((context, call)),
                ..Context::default()
            });
            self.contexts.len() - 1
        });
        self.enter(tail, (context, call), callee);
    }

    fn enter(&mut self, tail: &[SiteId], (context, call): (usize, Place), callee: usize) {
        self.jump(tail, callee, self.contexts[callee].entry);
        let continuation = self.join(context, (call.0, call.1 + 1));
        self.contexts[callee].continuations.push(continuation);
    }

    fn link_returns(&mut self) {
        for context in std::mem::take(&mut self.contexts) {
            for continuation in context.continuations {
                self.link(&context.returns, continuation);
                self.stretch(continuation)
                    .entered_from
                    .extend(&context.return_points);
            }
        }
    }

    fn repeat_copies_at_waits(&mut self) -> Result<(), Error> {
        let mut seen = HashSet::new();
        let mut copies = std::mem::take(&mut self.copies);
        copies.retain(|&(id, completion)| {
            let access = self.sites[id.index()].op.access();
            access.is_some_and(|it| seen.insert((it.kind, it.space, it.class, completion)))
        });
        for (wait, awaited) in std::mem::take(&mut self.awaits) {
            let next = std::mem::take(&mut self.sites[wait.index()].next);
            let mut tail = vec![wait];
            for (copy, _) in copies.iter().filter(|(_, ends)| *ends == awaited) {
                let Site { op, origin, .. } = self.sites[copy.index()].clone();
                self.add(&mut tail, op, origin);
            }
            self.sites[tail[0].index()].next = next;
            self.check_size()?;
        }
        Ok(())
    }
}

/// Drops the flow sites that lead to only one place and those that nothing leads to, and numbers the
/// rest in the order of a depth-first walk.
fn without_idle_flow(mut sites: Vec<Site>) -> Vec<Site> {
    let mut replaced_by = Vec::from_iter(0..sites.len());
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for (index, site) in sites.iter_mut().enumerate().rev() {
            for next in &mut site.next {
                next.0 = resolve(&mut replaced_by, next.index()) as u32;
            }
            site.next.sort_unstable();
            site.next.dedup();
            let id = SiteId(index as u32);
            if site.op == Op::Flow && id != SiteId::ENTRY && replaced_by[index] == index {
                let mut others = site.next.iter().filter(|next| **next != id);
                if let (Some(only), None) = (others.next(), others.next()) {
                    replaced_by[index] = only.index();
                    changed = true;
                }
            }
        }
    }

    let mut numbers: Vec<Option<SiteId>> = vec![None; sites.len()];
    let mut order = Vec::new();
    let mut pending = vec![SiteId::ENTRY];
    while let Some(id) = pending.pop() {
        if numbers[id.index()].is_none() {
            numbers[id.index()] = Some(SiteId(order.len() as u32));
            order.push(id);
            pending.extend(sites[id.index()].next.iter().rev());
        }
    }
    let renumber = |ids: &mut Vec<SiteId>| {
        *ids = ids.iter().filter_map(|id| numbers[id.index()]).collect();
        ids.sort_unstable();
        ids.dedup();
    };
    let mut slots: Vec<_> = sites.into_iter().map(Some).collect();
    let kept = order.iter().filter_map(|id| slots[id.index()].take());
    kept.map(|mut site| {
        renumber(&mut site.next);
        if let Op::Access(access) = &mut site.op {
            renumber(&mut access.steers);
            renumber(&mut access.address_from.flags);
        }
        site
    })
    .collect()
}
