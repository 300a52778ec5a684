//! What a graph's nodes hold: kernels that synchronize, other work, and what may block.

use super::listing::{Bodies, Listing, Place};
use super::order::{MOST_PARTS, Order, Spin, Vertex};
use crate::backend::{
    Chain, Headroom, Kernels, LONGEST_CHAIN, LoadedKernel, PreparedLaunch, SyncKernel, pin_module,
};
use crate::intercept::transfers;
use crate::journal::{Pairs, Piece, QueuedLaunch, Touched, Unrecorded};
use crate::record::Blocker;
use crate::state::clocks::Work;
use crate::state::{ContextState, Poller, Program, Waiter};
use crate::sys::driver::{self, Graph, KernelNode, Launch, Node, node_type};
use rustc_hash::FxHashMap;
use scope_advice_core::model::{GapEffect, Scope};
use scope_advice_core::verify::LaunchShape;
use std::sync::Arc;

/// A kernel node that has something to advise on.
#[derive(Clone)]
pub struct SyncNode {
    pub kernel: Arc<SyncKernel>,
    pub shape: LaunchShape,
    pub queued: QueuedLaunch,
    pub prefers_other_cluster: bool,
    /// As in its [`super::order::Placement`].
    pub part: Option<usize>,
    pub stands_apart: bool,
}

impl SyncNode {
    /// Why it cannot be recorded, however its graph is launched.
    pub fn obstacle(&self) -> Option<Unrecorded> {
        if self.prefers_other_cluster {
            return Some(Unrecorded::unknown_cluster());
        }
        self.part.is_none().then(|| {
            Unrecorded::overlap(format_args!(
                "a node that spins could be waiting for it and leaves it little room, or its graph has over {MOST_PARTS} kernels to record at once"
            ))
        })
    }

    /// Why it has no facts, when its graph runs unrecorded for the reason `of_graph`.
    pub fn unrecorded(&self, of_graph: &Unrecorded) -> Unrecorded {
        (self.prefers_other_cluster.then(Unrecorded::unknown_cluster))
            .unwrap_or_else(|| of_graph.clone())
    }
}

#[derive(Clone, Default)]
pub struct Contents {
    pub sync_nodes: Vec<SyncNode>,
    /// Of the other nodes. In `pairs` they come after `sync_nodes`.
    pub pieces: Vec<Piece>,
    pub pairs: Pairs,
    pub kernel_count: u64,
    pub work: Work,
    /// Among its other nodes than `sync_nodes`.
    pub blocker: Option<Blocker>,
    /// The kernel with the furthest-reaching spin.
    pub poller: Option<Poller>,
    /// Those that its nodes record.
    pub events: Vec<usize>,
    /// The key of the one context of all its kernels.
    pub context: Option<u64>,
    /// One for each dependent launch, until its graph is first launched.
    pub chains: Vec<Chain>,
}

/// A kernel node's launch and kernel. `None` if the driver does not know its context.
///
/// # Safety
/// The argument pointers stay valid while the launch lives.
pub unsafe fn launch_of(
    kernels: &'static Kernels,
    node: Node,
    parameters: &KernelNode,
) -> Option<(Arc<ContextState>, Launch<'static>, Arc<LoadedKernel>)> {
    let program = kernels.program;
    let context = program.context_or_current(parameters.ctx as usize)?;
    let is_known = |handle| program.modules.knows(handle);
    // SAFETY: the caller's promise.
    let launch = unsafe { Launch::of_node(parameters, node.cluster(), is_known) };
    let loaded = kernels.get_for_graph(&context, launch.handle);
    Some((context, launch, loaded))
}

/// The graph must not change meanwhile.
fn chains(kernels: &'static Kernels, listing: &Listing) -> Vec<Chain> {
    let keep = |node: Node| {
        // SAFETY: the graph does not change.
        let (_, launch, loaded) = unsafe { launch_of(kernels, node, &node.kernel().ok()?) }?;
        loaded.signature.as_ref()?.keep(&launch)
    };
    let (mut kept, before) = (FxHashMap::default(), &listing.starts_beside);
    let nodes = listing.vertices.iter().flatten().map(|it| it.node);
    let chain = |last| {
        let nodes = std::iter::successors(Some(last), |it| before.get(it).copied());
        let nodes = nodes.take(1 + LONGEST_CHAIN);
        Chain::from_iter(nodes.map_while(|it| kept.entry(it).or_insert_with(|| keep(it)).clone()))
    };
    Vec::from_iter(nodes.filter(|it| before.contains_key(it)).map(chain))
}

impl Contents {
    /// Adds a kernel node before it goes into an executable. Returns the key of its context, and how it spins.
    ///
    /// # Safety
    /// The argument pointers are valid.
    pub unsafe fn add_kernel(
        &mut self,
        kernels: &'static Kernels,
        node: Node,
        parameters: &KernelNode,
    ) -> Option<(u64, Option<Spin>)> {
        // SAFETY: the caller's promise.
        let (context, launch, loaded) = unsafe { launch_of(kernels, node, parameters) }?;
        let (program, context) = (kernels.program, &*context);
        let waiter = Waiter::new(program, context);
        pin_module(&waiter, &loaded.original);
        match &loaded.sync {
            Some(kernel) => {
                let not_yet = Some(Unrecorded::Busy);
                let prepared =
                    PreparedLaunch::new(&waiter, &loaded.original, kernel, &launch, not_yet, None);
                let (grid, reach) = (prepared.grid, prepared.footprint.reach);
                self.sync_nodes.push(SyncNode {
                    kernel: kernel.clone(),
                    shape: launch.shape,
                    queued: kernel.queued(grid.blocks_per_cluster(), reach),
                    prefers_other_cluster: node.prefers_other_cluster(),
                    part: None,
                    stands_apart: false,
                });
            }
            None => {
                self.pieces.extend(loaded.piece());
                self.add_blocker(loaded.traits.may_poll.then(|| program.polling_blocker()));
            }
        }
        let poller = loaded.poller(None);
        let blocks = launch
            .shape
            .blocks
            .map(u64::from)
            .into_iter()
            .fold(1, u64::saturating_mul);
        let headroom = |wait| Headroom::of(wait, true, blocks, context.device.multiprocessors);
        let spin = poller.as_ref().map(|it| Spin {
            triggers_dependents: it.triggers_dependents,
            crowds_the_gpu: headroom(it.wait) == Headroom::None,
        });
        self.add_poller(poller);
        Some((context.key, spin))
    }

    /// Whether our work behind it could hold up work that one of its nodes waits for.
    pub fn may_hold_up(&self, program: &Program) -> bool {
        (self.poller.as_ref()).is_some_and(|it| program.streams.may_hold_up(it.wait))
    }

    fn add_poller(&mut self, poller: Option<Poller>) {
        let both = self.poller.take().into_iter().chain(poller);
        self.poller = both.max_by_key(|it| it.wait);
    }

    fn add_blocker(&mut self, blocker: Option<Blocker>) {
        self.blocker = self.blocker.max(blocker);
    }

    /// For a node that is no kernel.
    fn add_other(&mut self, Place { node, kind, .. }: Place, bodies: &Bodies) -> Work {
        self.add_blocker(node_type::may_wait_for_host(kind).then_some(Blocker::OnHost));
        let piece = match kind {
            node_type::CONDITIONAL if !bodies.contains_key(&node) => {
                self.pieces.push(Piece::hidden());
                return Work::ANY;
            }
            node_type::CHILD | node_type::CONDITIONAL => return Work::WAIT,
            kind if node_type::moves_no_data(kind) => return Work::WAIT,
            node_type::COPY => transfers::copy_3d(node.copy().ok().as_ref()),
            node_type::FILL => node
                .fill()
                .map_or_else(|_| transfers::unknown_copy(), transfers::fill),
            node_type::MEMORY_OPERATIONS => transfers::unknown_memory_operations(),
            _ => transfers::unknown_copy(),
        };
        self.pieces.push(piece);
        Work::COPY
    }

    /// With the place of each of its `sync_nodes`. The graph is ours, or the program is handing it to the driver.
    pub fn read(
        kernels: &'static Kernels,
        graph: Graph,
        bodies: &Bodies,
    ) -> driver::Result<(Contents, Vec<Place>)> {
        let program = kernels.program;
        let may_overtake = |node: Node| {
            // SAFETY: the graph does not change meanwhile.
            let found = node
                .kernel()
                .ok()
                .and_then(|it| unsafe { launch_of(kernels, node, &it) });
            found.is_none_or(|(.., loaded)| loaded.traits.may_overtake)
        };
        let listing = Listing::of(graph, bodies, &may_overtake)?;
        let (mut contents, mut contexts, mut places) =
            (Contents::default(), Vec::new(), Vec::new());
        contents.chains = chains(kernels, &listing);
        let mut vertices = vec![Vertex::default(); listing.vertices.len()];
        for (vertex, listed) in vertices.iter_mut().zip(listing.vertices) {
            let Some(listed) = listed else { continue };
            let (node, pieces) = (listed.node, contents.pieces.len());
            if listed.kind == node_type::KERNEL {
                // SAFETY: the graph does not change meanwhile.
                let read = unsafe { contents.add_kernel(kernels, node, &node.kernel()?) };
                (vertex.work, vertex.spin) = (Work::KERNEL, read.and_then(|it| it.1));
                contexts.push(read.map(|it| it.0));
                contents.kernel_count += 1;
            } else if listed.kind == node_type::EVENT_RECORD {
                contents.events.push(node.recorded_event()?);
            } else {
                vertex.work = contents.add_other(listed, bodies);
            }
            contents.work.kernels |= vertex.work.kernels;
            contents.work.copies |= vertex.work.copies;
            vertex.is_recorded = contents.sync_nodes.len() > places.len();
            vertex.piece = (contents.pieces.len() > pieces).then_some(pieces);
            if vertex.is_recorded {
                vertex.piece = Some(places.len());
                places.push(listed);
            }
        }
        if listing.hides_kernels || contexts.contains(&None) {
            let reason = "a graph has kernels that the driver does not list";
            program.journal.add_gap_to_all(GapEffect::Untypical, reason);
            contents.add_blocker(Some(program.polling_blocker()));
        }
        contexts.dedup();
        contents.context = contexts.pop().flatten().filter(|_| contexts.is_empty());
        contents.pairs = Some(Arc::default());
        if !places.is_empty() {
            let others = vertices.iter_mut().filter(|it| !it.is_recorded);
            others
                .filter_map(|it| it.piece.as_mut())
                .for_each(|piece| *piece += places.len());
            let order = Order::of(&vertices, &listing.edges, contents.may_hold_up(program));
            let placements = vertices.iter().zip(order.placements);
            let placements = placements.filter(|it| it.0.is_recorded);
            for (node, (_, placement)) in contents.sync_nodes.iter_mut().zip(placements) {
                node.queued.overlap = placement.overlap;
                node.part = placement.part;
                node.stands_apart = placement.stands_apart;
                if placement.overlap.is_some() {
                    program.streams.note_graph_branches();
                }
            }
            contents.pairs = order.pairs;
        }
        Ok((contents, places))
    }

    /// We no longer know which of these and the `added` nodes it holds, nor what they are given.
    pub fn lose_track(&mut self, added: Vec<Contents>) {
        self.chains.clear();
        let has_pairs = self.pairs.as_ref().is_none_or(|it| !it.is_empty());
        self.pairs = (!has_pairs).then(Arc::default);
        let overlaps = self.sync_nodes.iter().filter_map(|it| it.queued.overlap);
        let overlap = overlaps.max();
        for added in added {
            self.sync_nodes.extend(added.sync_nodes);
            self.pieces.extend(added.pieces);
            self.events.extend(added.events);
            self.add_poller(added.poller);
            self.add_blocker(added.blocker);
        }
        self.events.sort_unstable();
        self.events.dedup();
        self.sync_nodes.sort_by_key(|it| it.kernel.info.id);
        self.sync_nodes.dedup_by(|other, known| {
            let is_same = other.kernel.info.id == known.kernel.info.id;
            if is_same {
                let blocks = &mut known.queued.blocks_per_cluster;
                *blocks = other.queued.blocks_per_cluster.max(*blocks);
                known.prefers_other_cluster |= other.prefers_other_cluster;
            }
            is_same
        });
        for node in &mut self.sync_nodes {
            node.queued.reach = Scope::Sys;
            node.queued.overlap = overlap;
        }
        self.pieces.sort_by(|a, b| a.party.cmp(&b.party));
        self.pieces.dedup_by(|a, b| a.party == b.party);
        for piece in &mut self.pieces {
            piece.touched = Touched::unknown();
        }
    }
}
