//! The executable graph that runs in place of the program's: a copy with instrumented kernels and their sweeps.

use super::contents::{Contents, launch_of};
use super::listing::{Bodies, Place};
use crate::backend::{Code, Kernels, Method, PreparedLaunch, Steps};
use crate::journal::{Touched, Unrecorded};
use crate::record::{Arena, Plan, Recorder};
use crate::state::{Program, Waiter, make_ready};
use crate::sys::driver::{self, Exec, Function, Graph, KernelCall, Node, OwnedGraph, Stream};
use scope_advice_core::shadow::Geometry;
use std::sync::Arc;

/// A copy of the graph, with all that its kernels need loaded.
pub struct PreparedGraph {
    program: &'static Program,
    copy: OwnedGraph,
    contents: Contents,
    launches: Vec<(Place, PreparedLaunch)>,
    /// The chunks that each part of the arena should have.
    parts: Vec<u64>,
    may_hold_up: bool,
}

pub struct InstrumentedGraph {
    program: &'static Program,
    exec: Exec,
    arena: Arena,
    plans: Vec<Arc<Plan>>,
    /// Our kernels for the nodes that stand apart: one before each, and several after.
    before: Vec<KernelCall>,
    after: Vec<KernelCall>,
    /// The patched kernels, each with the arena that it feeds.
    patched: Vec<(Function, u64)>,
    may_hold_up: bool,
    pub contents: Contents,
    /// For each of its `sync_nodes`: why it is not recorded, if it is not.
    failures: Vec<Option<Unrecorded>>,
}

fn refused(error: driver::Error) -> Unrecorded {
    Unrecorded::launch(format_args!(
        "its graph could not be copied and instrumented ({error})"
    ))
}

/// Puts our kernels before and after the node.
fn splice(place: &Place, steps: &Steps) -> driver::Result<()> {
    let add = |last, call| place.graph.add_kernel(call, &[last]);
    surround(
        place,
        |after| place.graph.add_kernel(&steps.before, after),
        |node| steps.after.iter().try_fold(node, add),
    )
}

/// `before` adds a node behind the given ones. `after` adds some behind the node, and returns the last.
pub fn surround(
    &Place { graph, node, .. }: &Place,
    before: impl FnOnce(&[Node]) -> driver::Result<Node>,
    after: impl FnOnce(Node) -> driver::Result<Node>,
) -> driver::Result<()> {
    let incoming = node.incoming()?;
    let dependencies = Vec::from_iter(incoming.iter().map(|edge| edge.from));
    graph.add_edge(before(&dependencies)?, node)?;
    // The old edges order nothing more, so it does no harm if one stays. But with them a chain is no longer
    // a chain, and the driver then takes many times as long to instantiate it.
    for edge in incoming {
        let _ = graph.remove_edge(edge);
    }
    let outgoing = node.outgoing()?;
    let last = after(node)?;
    for edge in outgoing {
        graph.add_edge(last, edge.to)?;
        let _ = graph.remove_edge(edge);
    }
    Ok(())
}

impl PreparedGraph {
    pub fn new(
        kernels: &'static Kernels,
        waiter: &Waiter,
        template: Graph,
    ) -> Result<Self, Unrecorded> {
        let program = waiter.program;
        let copy = template.duplicate().map_err(refused)?;
        // A graph with a conditional node cannot be copied.
        let (contents, places) =
            Contents::read(kernels, copy.0, &Bodies::default()).map_err(refused)?;
        let may_hold_up = contents.may_hold_up(program);
        let (mut launches, mut parts) = (Vec::new(), vec![Geometry::SMALLEST.chunks()]);
        for (node, place) in contents.sync_nodes.iter().zip(places) {
            let parameters = place.node.kernel().map_err(refused)?;
            // SAFETY: the copy is ours, and its nodes do not change before the launch is prepared.
            let (_, launch, loaded) =
                unsafe { launch_of(kernels, place.node, &parameters) }.ok_or(Unrecorded::Busy)?;
            let part = node.part.unwrap_or(0);
            let is_in_turn = part == 0 && !node.stands_apart;
            let beside = || Unrecorded::overlap("other work can run beside its node of a graph");
            let obstacle = node.obstacle().or_else(|| {
                (!is_in_turn && !program.journal.mode.records_side_by_side()).then(beside)
            });
            let (original, kernel) = (&loaded.original, &node.kernel);
            let mut prepared =
                PreparedLaunch::new(waiter, original, kernel, &launch, obstacle, Some(part));
            prepared.is_swept_later = node.stands_apart;
            if prepared.instrumented.is_ok() {
                parts.resize(parts.len().max(part + 1), Geometry::SMALLEST.chunks());
                parts[part] = parts[part].max(prepared.footprint.capacity.wanted.chunks());
            }
            launches.push((place, prepared));
        }
        make_ready(waiter, Arena::chunks_for(&parts))?;
        Ok(PreparedGraph {
            program,
            copy,
            contents,
            launches,
            parts,
            may_hold_up,
        })
    }

    /// Whether the next launch should get another: the GPU was too busy for a kernel, or one has used up some of
    /// the launches that the SASS recorder takes.
    pub fn is_for_one_launch(&self) -> bool {
        let is_bounded = self.program.journal.config.recording.sass_launches != u64::MAX;
        self.launches.iter().any(|(_, it)| match &it.instrumented {
            Ok(_) => is_bounded && matches!(it.kernel.method, Method::Sass(_)),
            Err(why) => matches!(why, Unrecorded::Busy),
        })
    }

    pub fn build(
        self,
        recorder: &mut Recorder,
        stream: Stream,
        flags: u64,
    ) -> Result<InstrumentedGraph, Unrecorded> {
        let arena = recorder.clean_arena(stream)?;
        let too_small =
            || Unrecorded::budget("the budget is too small for the branches of its graph");
        let parts = arena.split(&self.parts).ok_or_else(too_small)?;
        let (mut plans, mut failures, mut patched) = (Vec::new(), Vec::new(), Vec::new());
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for (node, (place, launch)) in self.contents.sync_nodes.iter().zip(self.launches) {
            let part = node.part.and_then(|it| parts.get(it));
            let part = *part.unwrap_or(&arena);
            recorder.arenas.serves_graph = true;
            let steps = launch.into_steps(recorder, part);
            failures.push(steps.as_ref().err().cloned());
            let Ok(steps) = steps else { continue };
            match &steps.code {
                Code::Instrumented(call) => place.node.set_call(call).map_err(refused)?,
                &Code::PatchedCopy(function) => {
                    place.node.set_same_kernel(function).map_err(refused)?;
                    patched.push((function, part.head()));
                }
                Code::PatchedOriginal => unreachable!("a node's patches go into a copy"),
            }
            plans.push(steps.plan.clone());
            if node.stands_apart {
                before.push(steps.before);
                after.extend(steps.after);
            } else {
                splice(&place, &steps).map_err(refused)?;
            }
        }
        let exec = feeding(self.program, &patched, || self.copy.0.instantiate(flags));
        Ok(InstrumentedGraph {
            program: self.program,
            exec: exec.map_err(refused)?,
            arena,
            plans,
            before,
            after,
            patched,
            may_hold_up: self.may_hold_up,
            contents: self.contents,
            failures,
        })
    }
}

fn feeding<T>(program: &Program, patched: &[(Function, u64)], work: impl FnOnce() -> T) -> T {
    let feed = |function, arena| {
        if let Ok(library) = program.sanitizer.library() {
            library.feed_in_graphs(function, arena);
        }
    };
    patched
        .iter()
        .for_each(|&(function, arena)| feed(function, arena));
    let result = work();
    patched.iter().for_each(|&(function, _)| feed(function, 0));
    result
}

impl InstrumentedGraph {
    /// Returns, for each of its `sync_nodes`, where its words will be or why it is not recorded.
    pub fn launch(
        &self,
        recorder: &mut Recorder,
        stream: Stream,
    ) -> Result<Vec<Result<Touched, Unrecorded>>, Unrecorded> {
        if recorder.clean_arena(stream)? != self.arena {
            return Err(Unrecorded::Busy);
        }
        let mut touched = recorder.results.expect(&self.plans).into_iter();
        let begun = self.before.iter().try_for_each(|call| call.launch(stream));
        if let Err(error) =
            begun.and_then(|()| feeding(self.program, &self.patched, || self.exec.launch(stream)))
        {
            recorder.results.cancel(self.plans.len());
            recorder.arenas.dirty |= !self.before.is_empty();
            return Err(refused(error));
        }
        recorder.follow_with(
            self.after.clone(),
            self.before.len(),
            (!self.may_hold_up).then_some(stream),
        );
        let outcome = |failure: &Option<Unrecorded>| match failure {
            Some(why) => Err(why.clone()),
            None => touched.next().ok_or(Unrecorded::Busy),
        };
        Ok(self.failures.iter().map(outcome).collect())
    }

    pub fn is_current(&self, waiter: &Waiter) -> bool {
        let arena = waiter.recorder().and_then(|it| it.arenas.newest());
        arena == Some(self.arena)
            && self.may_hold_up == self.contents.may_hold_up(self.program)
            && self.plans.iter().all(|plan| plan.is_current())
    }
}
