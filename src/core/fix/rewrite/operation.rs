//! What the compiled code tells about an operation that is to be rewritten.

use crate::code::source;
use crate::model::{
    Advice, Barrier, Confidence, Edit, Location, Op, Place, Recording, Rework, Semantics, Site,
    SiteId, SiteKind, SiteRef, Strength, Verdict,
};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Every operation of a file by line, also those that are to stay as they are.
pub type Operations = BTreeMap<u32, Vec<Operation>>;

/// A file's operations, each with its edit in this set of advice.
pub fn operations(
    recording: &Recording,
    verdicts: &[Verdict],
    file: &str,
    set: Confidence,
) -> Operations {
    let mut operations = Operations::new();
    for verdict in verdicts {
        if let Some((_, line)) = verdict.place.line().filter(|at| at.0 == file) {
            let mut operation = Operation::new(recording, verdict, verdict.edit_in(set));
            operation.route = verdict
                .advice_in(set)
                .and_then(|it| Route::of(recording, it));
            operations.entry(line).or_default().push(operation);
        }
    }
    operations
}

#[derive(Clone, Debug)]
pub struct Operation {
    pub kind: SiteKind,
    pub from: Semantics,
    pub edit: Edit,
    pub via: Via,
    /// The opcodes of its copies, in lower case.
    pub instructions: String,
    /// Every copy was compiled for a target that has clusters.
    pub has_clusters: bool,
    /// Every copy was compiled for a target that has `fence.acquire` and `fence.release`.
    pub has_one_way_fences: bool,
    /// Every copy came from a compiler that has the `__nv_atomic` builtins.
    pub has_builtins: bool,
    /// A fence that is to release only for the write on its own line, so that the write can release
    /// in its place.
    pub serves_own_line: bool,
    /// For a fence that moves. `None` if the line information does not say where to.
    pub route: Option<Route>,
}

/// The lines of the fence's own function that its move is about.
#[derive(Clone, Debug, Default)]
pub struct Route {
    /// Of the polling reads, or of the flag writes; each with its column, which may be 0.
    pub flags: BTreeSet<(u32, u32)>,
    /// Of the barriers that it passes.
    pub barriers: BTreeSet<u32>,
    /// Of all that a polling loop must not hold.
    pub work: BTreeSet<u32>,
}

impl Route {
    fn of(recording: &Recording, advice: &Advice) -> Option<Route> {
        let mut route = Route::default();
        for &(kernel, landing) in &advice.landings {
            let graph = &recording.kernels[kernel].graph;
            let fence = graph.site(landing.from);
            let path = source::call_path(&fence.origin.frames);
            let (own, callers) = path.split_first()?;
            let position = |site: SiteId| {
                let frames = &graph.site(site).origin.frames;
                let at = frames.strip_suffix(callers)?.last()?;
                (at.file == own.file).then_some((at.line, at.column))
            };
            match position(landing.flag) {
                // A later try of an unrolled loop may have lost its callers.
                None if advice.rework == Some(Rework::AfterLoop) => {}
                found => _ = route.flags.insert(found?),
            }
            let polls = source::call_path(&graph.site(landing.flag).origin.frames);
            let is_work = |site: &&Site| match &site.op {
                Op::Access(access) => {
                    !access.is_strong() || source::call_path(&site.origin.frames) != polls
                }
                // A vote orders no memory.
                Op::Barrier(Barrier::Warp(_)) => site.origin.instruction.contains("bar.warp"),
                Op::Fence(_) => source::call_path(&site.origin.frames) != path,
                Op::Barrier(_) | Op::ProxyFence(_) | Op::WaitForGrid | Op::Opaque(_) => true,
                _ => false,
            };
            let first = graph.site(landing.way);
            if is_work(&first) && first.origin.frames.is_empty() {
                return None;
            }
            let work = graph.sites.iter().filter(is_work);
            let frames = work.flat_map(|it| source::call_chains(&it.origin).flatten());
            let lines = frames.filter(|it| it.file == own.file).map(|it| it.line);
            route.work.extend(lines);
            for &next in &fence.next {
                if graph.op(next).is_barrier() {
                    route.barriers.insert(position(next)?.0);
                }
            }
        }
        (!route.flags.is_empty()).then_some(route)
    }
}

/// What the user's line calls to get the operation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Via {
    /// A builtin, inline PTX or Triton.
    Direct,
    Intrinsic,
    Libcu,
    /// A member of one of libcu++'s semaphores.
    Semaphore,
    /// A member of a `cuda::barrier`.
    Barrier,
    /// Some other function, in this file.
    Library(Arc<str>),
}

impl Via {
    pub fn of(recording: &Recording, place: &Place, at: SiteRef) -> Via {
        if matches!(place, Place::Code { .. }) {
            return Via::Direct;
        }
        let origin = at.origin(recording);
        let is_place = |frame: &&Location| place.line() == Some((&frame.file, frame.line));
        let chain = source::call_chains(origin).find(|chain| chain.iter().any(is_place));
        let chain = chain.unwrap_or_else(|| origin.frames.iter().collect());
        let Some(callee) = chain.into_iter().take_while(|it| !is_place(it)).last() else {
            return Via::Direct;
        };
        if source::is_intrinsic_header(&callee.file) {
            Via::Intrinsic
        } else if source::is_atomic_header(&callee.file) {
            Via::Libcu
        } else if source::is_semaphore_header(&callee.file) {
            Via::Semaphore
        } else if source::is_barrier_header(&callee.file) {
            Via::Barrier
        } else {
            let name = callee.file.rsplit('/').next().unwrap_or_default();
            Via::Library(name.into())
        }
    }
}

impl Operation {
    pub fn as_written(recording: &Recording, verdict: &Verdict) -> Operation {
        Operation::new(recording, verdict, Edit::Set(verdict.semantics))
    }

    pub fn new(recording: &Recording, verdict: &Verdict, edit: Edit) -> Operation {
        let copies = || verdict.copies.iter();
        let kernels = || copies().map(|at| &recording.kernels[at.kernel]);
        let via = |&at| Via::of(recording, &verdict.place, at);
        let opcodes = copies().map(|at| &*at.origin(recording).instruction);
        Operation {
            kind: verdict.kind,
            from: verdict.semantics,
            edit,
            via: copies().map(via).max().unwrap_or(Via::Direct),
            instructions: opcodes.collect::<Vec<_>>().join(" ").to_lowercase(),
            has_clusters: kernels().all(|it| it.arch >= 90),
            has_one_way_fences: kernels().all(|it| it.has_one_way_fences()),
            has_builtins: kernels().all(|it| it.ptx_version.is_none_or(|version| version >= 87)),
            serves_own_line: verdict.kind == SiteKind::Fence
                && edit.semantics().is_some_and(|to| !to.order.acquires())
                && copies().all(|at| serves_own_line(recording, verdict, *at)),
            route: None,
        }
    }

    pub fn changes(&self) -> bool {
        self.edit != Edit::Set(self.from)
    }

    pub fn keeps_order(&self) -> bool {
        (self.edit.semantics()).is_some_and(|to| to.order == self.from.order)
    }

    /// The new scope and order of an access, which is never removed.
    pub fn target(&self) -> Semantics {
        self.edit.semantics().unwrap_or(self.from)
    }
}

/// Whether every flag write that can follow the fence comes straight after a copy of it.
fn serves_own_line(recording: &Recording, verdict: &Verdict, at: SiteRef) -> bool {
    let (graph, fence) = (&recording.kernels[at.kernel].graph, at.site);
    let frames = &graph.site(fence).origin.frames;
    let copies = verdict.copies.iter().filter(|it| it.kernel == at.kernel);
    let own: Vec<_> = (copies.map(|it| graph.site(it.site)))
        .filter(|site| site.origin.frames == *frames)
        .filter(|site| site.op.is_fence() && site.next.len() == 1)
        .map(|site| site.next[0])
        .collect();
    let may_write_flag = |id: SiteId| match graph.op(id) {
        Op::Access(access) => {
            access.kind.writes() && access.strength != Strength::Plain && !own.contains(&id)
        }
        Op::Opaque(_) | Op::Barrier(Barrier::Mbarrier { .. } | Barrier::Cluster { .. }) => true,
        _ => false,
    };
    let mut seen = vec![false; graph.sites.len()];
    let mut pending = graph.site(fence).next.clone();
    while let Some(id) = pending.pop() {
        if std::mem::replace(&mut seen[id.index()], true) {
            continue;
        }
        // Past a barrier another thread can write a flag, from anywhere in the kernel.
        if graph.op(id).is_barrier() {
            return !graph.ids().any(may_write_flag);
        }
        if may_write_flag(id) {
            return false;
        }
        pending.extend(&graph.site(id).next);
    }
    true
}
