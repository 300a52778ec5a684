//! One executable graph of the program: our copy of its graph, and its launches.

use super::contents::Contents;
use super::edited::EditedGraph;
use super::listing::Bodies;
use super::replacement::{InstrumentedGraph, PreparedGraph};
use crate::backend::Kernels;
use crate::intercept::tuning::obstacle_to_timing;
use crate::journal::{Journal, Piece, Slot, Step, Touched, Tuner, Unrecorded, clock::Clock};
use crate::record::Recorder;
use crate::state::clocks::Work;
use crate::state::{Content, ContextState, TrackedStream, Waiter, make_ready};
use crate::sys::call::Call;
use crate::sys::driver::{
    self, BesideCapture, Context, Event, Graph, Node, OwnedGraph, Stream, node_type,
};
use rustc_hash::FxHashMap;
use scope_advice_core::model::{GapEffect, Scope};
use scope_advice_core::recording::Party;
use scope_advice_core::shadow::Geometry;
use scope_advice_core::verify::LaunchShape;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// `CUgraphInstantiate_flags`.
const UPLOAD: u64 = 2;
const DEVICE_LAUNCH: u64 = 4;

/// Updates of single nodes that the contents do not show yet. A program may update every node before a
/// launch, and reading the graph after each would take the square of its size.
#[derive(Default)]
struct Unread {
    /// That of the last update.
    context: Option<Context>,
    added: Vec<Contents>,
}

pub struct Executable {
    kernels: &'static Kernels,
    journal: &'static Journal,
    /// Those that our own executables get.
    flags: u64,
    contents: Contents,
    unread: Option<Unread>,
    /// The graph as the executable now has it, or why we do not have that.
    template: Result<OwnedGraph, Unrecorded>,
    /// From the nodes that the program instantiated to the template's.
    nodes: FxHashMap<Node, Node>,
    /// It has state that no update resets.
    frozen: bool,
    replacement: Option<InstrumentedGraph>,
    /// For `apply`.
    edited: Option<EditedGraph>,
    launches: u64,
    /// Launches of one executable run in turn, also when some are of its replacement.
    last_launch: Option<(Event, Arc<TrackedStream>)>,
    last_end: Clock,
}

fn pair_nodes(original: Graph, copy: Graph, pairs: &mut FxHashMap<Node, Node>) {
    for node in original.nodes().unwrap_or_default() {
        let Ok(own) = copy.copy_of(node) else {
            continue;
        };
        pairs.insert(node, own);
        if let Ok(node_type::CHILD) = node.kind()
            && let (Ok(child), Ok(own_child)) = (node.child(), own.child())
        {
            pair_nodes(child, own_child, pairs);
        }
    }
}

/// For one launch of a graph. There is an outcome for each of its `sync_nodes`.
fn account(
    journal: &Journal,
    stream: &TrackedStream,
    contents: &Contents,
    outcomes: Vec<Result<Touched, Unrecorded>>,
) -> Content {
    let nodes = contents.sync_nodes.iter();
    let pieces = nodes
        .clone()
        .zip(outcomes)
        .map(|(node, outcome)| match outcome {
            Ok(touched) => Piece::new(Party::Kernel(node.queued.kernel), touched),
            Err(why) => node
                .kernel
                .run_unrecorded(journal, stream, node.queued, why),
        });
    Content {
        launches: nodes.map(|node| node.queued).collect(),
        pieces: pieces.chain(contents.pieces.iter().cloned()).collect(),
        pairs: contents.pairs.clone(),
        poller: contents.poller.clone(),
    }
}

impl Executable {
    pub fn new(
        kernels: &'static Kernels,
        graph: Graph,
        contents: driver::Result<Contents>,
        flags: u64,
    ) -> Self {
        let journal = kernels.program.journal;
        let mut it = Executable {
            kernels,
            journal,
            flags: flags & !UPLOAD,
            contents: Contents::default(),
            template: Err(Unrecorded::Busy),
            unread: None,
            nodes: FxHashMap::default(),
            frozen: false,
            replacement: None,
            edited: None,
            launches: 0,
            last_launch: None,
            last_end: Clock::default(),
        };
        it.set_graph(graph, contents);
        if let Ok(template) = &it.template {
            pair_nodes(graph, template.0, &mut it.nodes);
        }
        if flags & DEVICE_LAUNCH != 0 {
            let why = Unrecorded::launch("its graph can be launched from the GPU");
            let reason = "a graph can be launched from the GPU, beside any kernel";
            journal.add_gap_to_all(GapEffect::WorstCase(Scope::Sys), reason);
            for node in &it.contents.sync_nodes {
                let _ = journal.count_launch(node.kernel.info.id, &node.kernel.info.name);
                let why = node.kernel.unrecorded_or(node.unrecorded(&why));
                journal.add_unrecorded(node.queued, why);
            }
            it.freeze(why);
        }
        it
    }

    /// It now has the nodes of `graph`.
    pub fn set_graph(&mut self, graph: Graph, contents: driver::Result<Contents>) {
        self.contents = contents.unwrap_or_else(|error| {
            self.journal
                .fault(format!("a graph could not be read ({error})"));
            Contents {
                work: Work::ANY,
                pieces: vec![Piece::hidden()],
                ..Contents::default()
            }
        });
        (self.replacement, self.edited, self.nodes, self.unread) = Default::default();
        if self.frozen {
            return;
        }
        let cannot_copy =
            "its graph has allocation, conditional or device-updatable nodes, and cannot be copied";
        self.template = match self.contents.sync_nodes.is_empty() {
            true => Err(Unrecorded::launch(
                "it was put into a graph that was already instantiated",
            )),
            false => graph
                .duplicate()
                .map_err(|_| Unrecorded::launch(cannot_copy)),
        };
    }

    /// It is never recorded again.
    pub fn freeze(&mut self, why: Unrecorded) {
        (self.template, self.replacement, self.frozen) = (Err(why), None, true);
        self.contents.chains.clear();
        self.edited = None;
    }

    /// The program has updated one node, and so `added` this. `apply` does the same to our copy
    /// of the node, if it can.
    pub fn update_node(&mut self, node: Node, added: Contents, apply: impl FnOnce(Node) -> bool) {
        (self.replacement, self.edited) = (None, None);
        let own = self.nodes.get(&node).filter(|_| self.template.is_ok());
        if !own.copied().is_some_and(apply) {
            self.lose_template();
        }
        let unread = self.unread.get_or_insert_default();
        unread.context = Context::current();
        unread.added.push(added);
    }

    fn lose_template(&mut self) {
        if self.template.is_ok() {
            let reason = "its graph was updated in a way that the recorder cannot follow";
            self.template = Err(Unrecorded::launch(reason));
        }
    }

    fn read_updates(&mut self) {
        let Some(Unread { context, added }) = self.unread.take() else {
            return;
        };
        let (_current, _beside_capture) = (context.map(Context::enter), BesideCapture::new());
        let read = |it: &OwnedGraph| Contents::read(self.kernels, it.0, &Bodies::default()).ok();
        match self.template.as_ref().ok().and_then(read) {
            Some((contents, _)) => self.contents = contents,
            None => {
                self.lose_template();
                self.contents.lose_track(added);
            }
        }
    }

    fn template_for(&self, context: &ContextState) -> Result<Graph, Unrecorded> {
        let template = self.template.as_ref().map_err(Clone::clone)?;
        match self.contents.context == Some(context.key) {
            true => Ok(template.0),
            false => Err(Unrecorded::launch("its graph spans several contexts")),
        }
    }

    /// The end of its last launch, if that was in another stream.
    fn last_launch_elsewhere(&self, stream: &Arc<TrackedStream>) -> Option<Event> {
        let (event, last) = self.last_launch.as_ref()?;
        (!Arc::ptr_eq(last, stream)).then_some(*event)
    }

    /// `None` if the replacement that we have will do.
    fn prepare(
        &mut self,
        waiter: &Waiter,
        awaited: Option<Unrecorded>,
    ) -> Result<Option<PreparedGraph>, Unrecorded> {
        let kernels = self.contents.sync_nodes.iter().map(|it| &it.kernel.info);
        // The filters count each kernel's launches, and the graph is recorded if they want any of them.
        let wanted = kernels
            .map(|it| self.journal.count_launch(it.id, &it.name))
            .reduce(Result::or);
        wanted.unwrap_or(Ok(()))?;
        let template = self.template_for(waiter.context)?;
        awaited.map_or(Ok(()), Err)?;
        make_ready(waiter, Geometry::SMALLEST.chunks())?;
        self.replacement.take_if(|it| !it.is_current(waiter));
        let prepare = || PreparedGraph::new(self.kernels, waiter, template);
        self.replacement.is_none().then(prepare).transpose()
    }

    fn launch_replacement(
        &mut self,
        prepared: Option<PreparedGraph>,
        recorder: &mut Recorder,
        stream: Stream,
    ) -> Result<Vec<Result<Touched, Unrecorded>>, Unrecorded> {
        match prepared.map(|it| it.build(recorder, stream, self.flags)) {
            Some(Ok(replacement)) => self.replacement = Some(replacement),
            Some(Err(why)) => self.template = Err(why),
            None => {}
        }
        self.template.as_ref().map_err(Clone::clone)?;
        let replacement = self.replacement.as_ref().ok_or(Unrecorded::Busy)?;
        replacement.launch(recorder, stream)
    }

    pub fn launch(&mut self, call: &Call, stream: &Arc<TrackedStream>) {
        self.read_updates();
        let (program, context, journal) = (self.kernels.program, &*stream.context, self.journal);
        let Contents { work, blocker, .. } = self.contents;
        if journal.selection.is_in_range() {
            let chains = self.contents.chains.drain(..);
            chains.for_each(|it| self.kernels.dependents.check(program, &it));
        }
        journal
            .launches
            .fetch_add(self.contents.kernel_count, Relaxed);
        if work.kernels && self.contents.context != Some(context.key) {
            let reason = "a graph has kernels in another context than its stream";
            journal.add_gap_to_all(GapEffect::WorstCase(Scope::Sys), reason);
        }
        for &event in &self.contents.events {
            program.streams.clocks().forget_event(event);
        }
        if let Some(tuner) = journal.mode.tuner() {
            return self.launch_tuned(tuner, call, stream);
        }
        if self.contents.sync_nodes.is_empty() && self.last_launch.is_none() {
            let submitting = program.gate.submit();
            let begun = program.streams.begin(stream, work, &submitting);
            call.forward();
            begun.end(account(journal, stream, &self.contents, Vec::new()));
            return stream.note_blocker(blocker);
        }
        let _entered = context.handle.enter_beside_capture();
        let elsewhere = self.last_launch_elsewhere(stream);
        if elsewhere.is_some() {
            program.streams.clocks().wait_for(stream.id, &self.last_end);
        }
        let was_awaited =
            (self.contents.sync_nodes.iter()).any(|it| it.kernel.info.was_awaited.load(Relaxed));
        let (waiter, awaited) = Waiter::for_launch(program, stream, work, was_awaited);
        let prepared = self.prepare(&waiter, awaited);
        let is_for_one_launch = matches!(&prepared, Ok(Some(it)) if it.is_for_one_launch());
        let turn = waiter.take_turn(stream, work, prepared.as_ref().err().cloned());

        let (submitting, recorder) = waiter.submit(&turn);
        let begun = program.streams.begin(stream, work, &submitting);
        if let Some(event) = elsewhere {
            let _ = stream.handle.wait_for(event);
        }
        let replaced = recorder.and_then(|mut recorder| {
            self.launch_replacement(prepared?, &mut recorder, stream.handle)
        });
        let content = match (replaced, &self.replacement) {
            (Ok(outcomes), Some(replacement)) => {
                call.succeed();
                account(journal, stream, &replacement.contents, outcomes)
            }
            (Err(why), _) if call.forward() => {
                let nodes = self.contents.sync_nodes.iter();
                let outcomes = nodes.map(|node| Err(node.unrecorded(&why)));
                account(journal, stream, &self.contents, outcomes.collect())
            }
            _ => Content::of([], None),
        };
        self.replacement.take_if(|_| is_for_one_launch);
        self.note_launch(stream);
        stream.note_blocker(blocker);
        let end = begun.end(content);
        turn.into_iter().for_each(|mut turn| *turn = end);
        self.last_end = program.streams.clocks().end_of(stream.id);
    }

    /// Counts a launch. Returns its series if it is to be timed, and those of its nodes if they are.
    fn count(&mut self, tuner: &Tuner) -> (Option<usize>, Option<Vec<usize>>) {
        /// The nodes' events slow the graph, so one launch in this many goes without.
        const AS_IT_IS: u64 = 4;
        let nodes = Vec::from_iter(self.contents.sync_nodes.iter().map(|it| {
            let info = &it.kernel.info;
            tuner.count(&info.name.as_str().into(), Some(info.id), it.shape)
        }));
        let name = format!("a graph of {} kernels", self.contents.kernel_count);
        let (series, step) = tuner.count(&name.into(), None, LaunchShape::default());
        self.launches += 1;
        let is_timed = step != Step::Pass;
        let times_nodes = is_timed && self.launches % AS_IT_IS != 2 && !nodes.is_empty();
        let of_nodes = times_nodes.then(|| nodes.iter().map(|it| it.0).collect());
        (is_timed.then_some(series), of_nodes)
    }

    /// Under `tune` or `apply`.
    fn launch_tuned(&mut self, tuner: &Tuner, call: &Call, stream: &Arc<TrackedStream>) {
        let (program, context, work) = (self.kernels.program, &*stream.context, self.contents.work);
        let _entered = context.handle.enter_beside_capture();
        let waiter = Waiter::for_launch(program, stream, work, false).0;
        let (mut series, nodes) = match tuner.is_timing() {
            true => self.count(tuner),
            false => (None, None),
        };
        let obstacle = match series {
            Some(_) => obstacle_to_timing(&waiter, stream, work, self.contents.poller.as_ref()),
            None => waiter.awaited(stream, work),
        };
        series.take_if(|_| obstacle.is_some());
        let is_edited =
            nodes.is_some() || !(tuner.is_timing() || self.contents.sync_nodes.is_empty());
        let mut edited = is_edited.then(|| {
            obstacle.map_or(Ok(()), Err)?;
            let template = (self.template_for(context)?, self.flags);
            let build =
                || EditedGraph::new(self.kernels, (&waiter, tuner), template, nodes.as_deref());
            self.edited.take().map_or_else(build, Ok)
        });

        let submitting = program.gate.submit();
        let begun = program.streams.begin(stream, work, &submitting);
        if let Some(event) = self.last_launch_elsewhere(stream) {
            let _ = stream.handle.wait_for(event);
        }
        let mut start = || {
            let launch = |it: EditedGraph| it.launch(tuner, stream.handle).map(|()| it);
            edited = edited.take().map(|it| it.and_then(launch));
            match &edited {
                Some(Ok(_)) => call.succeed(),
                Some(Err(why)) => (self.contents.sync_nodes.iter())
                    .for_each(|it| tuner.note_unchanged(it.kernel.info.id, why)),
                None => {}
            }
            call.forward()
        };
        let lap = match series {
            Some(_) => context.stopwatch.time(stream.handle, start),
            None => {
                start();
                None
            }
        };
        let mut edited = edited.and_then(Result::ok);
        if let Some((lap, series)) = lap.zip(series) {
            let inner = edited.as_mut().map(|it| std::mem::take(&mut it.timed));
            let version = inner.as_ref().map(|_| 0);
            (context.stopwatch).expect(lap, Slot { series, version }, inner.unwrap_or_default());
        }
        self.edited = edited.filter(|it| !tuner.is_timing() && !it.was_hurried());
        if !self.contents.sync_nodes.is_empty() || self.last_launch.is_some() {
            self.note_launch(stream);
        }
        let poller = self.contents.poller.clone();
        let polls = poller.as_ref().map(|_| program.polling_blocker());
        stream.note_blocker(self.contents.blocker.max(polls));
        begun.end(Content::of([], poller));
    }

    fn note_launch(&mut self, stream: &Arc<TrackedStream>) {
        let event = (self.last_launch.take()).map_or_else(Event::new, |(event, _)| Ok(event));
        let recorded = event.and_then(|event| event.record(stream.handle).map(|()| event));
        self.last_launch = recorded.ok().map(|event| (event, stream.clone()));
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        if let Some((event, _)) = self.last_launch.take() {
            event.destroy();
        }
    }
}
