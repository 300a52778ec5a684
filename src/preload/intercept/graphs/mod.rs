//! CUDA graphs. The program keeps its own graph and executable, untouched. We keep a copy of the graph,
//! follow the program's updates in it, and launch an instrumented replacement. Wherever we cannot follow,
//! the program's own executable runs, and its kernels are analysed on the worst case.

mod contents;
mod edited;
mod executable;
mod listing;
mod order;
mod replacement;
mod update;

pub use update::{AnyNode, Update};

use crate::backend::Kernels;
use crate::journal::Unrecorded;
use crate::sys::arguments::{In, Out};
use crate::sys::call::Call;
use crate::sys::driver::{self, BesideCapture, Graph, Node, Stream, node_type};
use contents::Contents;
use executable::Executable;
use listing::Bodies;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use scope_advice_core::model::GapEffect;
use std::sync::Arc;

pub struct Graphs {
    kernels: &'static Kernels,
    executables: Mutex<FxHashMap<usize, Arc<Mutex<Executable>>>>,
    bodies: Mutex<Bodies>,
}

impl Graphs {
    pub fn new(kernels: &'static Kernels) -> Graphs {
        Graphs {
            kernels,
            executables: Mutex::default(),
            bodies: Mutex::default(),
        }
    }

    fn get(&self, exec: usize) -> Option<Arc<Mutex<Executable>>> {
        self.executables.lock().get(&exec).cloned()
    }

    fn read(&self, graph: Graph) -> driver::Result<Contents> {
        let bodies = self.bodies.lock().clone();
        Contents::read(self.kernels, graph, &bodies).map(|it| it.0)
    }

    pub fn add_node(&self, call: &Call, node: Out, parameters: In<AnyNode>) {
        if let Some(node) = node.after(call)
            && let Some(bodies) = AnyNode::bodies(parameters, call)
        {
            self.bodies.lock().insert(Node(node), bodies);
        }
    }

    pub fn instantiate(&self, call: &Call, exec: Out, graph: usize, flags: u64) {
        let contents = self.read(Graph(graph));
        if let Some(exec) = exec.after(call) {
            let _beside_capture = BesideCapture::new();
            let executable = Executable::new(self.kernels, Graph(graph), contents, flags);
            let stale = (self.executables.lock()).insert(exec, Arc::new(Mutex::new(executable)));
            // It ended with its context, so its handles may by now be the program's.
            std::mem::forget(stale);
        }
    }

    pub fn update(&self, call: &Call, exec: usize, node: usize, update: Update) {
        let Some(executable) = self.get(exec) else {
            return;
        };
        let (mut executable, _beside_capture) = (executable.lock(), BesideCapture::new());
        if let Update::Whole(graph) = update {
            let contents = self.read(Graph(graph));
            if call.forward() {
                executable.set_graph(Graph(graph), contents);
            }
            return;
        }
        let mut added = update
            .child()
            .and_then(|child| self.read(child).ok())
            .unwrap_or_default();
        added
            .events
            .extend(update.handle_of(node_type::EVENT_RECORD));
        if let Some(kernel) = update.kernel() {
            // SAFETY: its argument pointers are the program's, and valid during its call.
            unsafe { added.add_kernel(self.kernels, Node(node), &kernel) };
        }
        if call.forward() {
            if let Update::Enabled = update {
                let why = Unrecorded::launch("nodes of its graph were switched on or off");
                executable.freeze(why);
            }
            executable.update_node(Node(node), added, |own| update.apply(own));
        }
    }

    pub fn launch(&self, call: &Call, exec: usize, stream: Stream) {
        let program = self.kernels.program;
        match (program.uncaptured_stream(stream), self.get(exec)) {
            (Some(stream), Some(executable)) => executable.lock().launch(call, &stream),
            _ if call.forward() => {
                let reason = "a graph was launched into a capture, or was not seen being made";
                program.journal.add_gap_to_all(GapEffect::Untypical, reason);
            }
            _ => {}
        }
    }

    pub fn destroy(&self, exec: usize) {
        let _beside_capture = BesideCapture::new();
        // Its driver calls come after the lock is free.
        let _gone = self.executables.lock().remove(&exec);
    }
}
