//! The executable graph that runs in place of the program's under `tune` and `apply`: a copy with other versions of
//! its kernels, and under `tune` with events around them.

use super::contents::{Contents, SyncNode, launch_of};
use super::listing::{Bodies, Place};
use super::replacement::surround;
use crate::backend::{Kernels, load_version};
use crate::journal::{Slot, Tuner, Unrecorded};
use crate::state::{Marks, Waiter};
use crate::sys::driver::{self, Exec, Graph, Stream};
use scope_advice_core::recording::KernelId;

/// In one launch. Each costs two nodes.
const MOST_TIMED_NODES: usize = 256;

pub struct EditedGraph {
    exec: Exec,
    /// For each node that has a trial: why it is as it was, if it is.
    outcomes: Vec<(KernelId, Result<(), Unrecorded>)>,
    pub timed: Vec<(Marks, Slot)>,
}

fn refused(error: driver::Error) -> Unrecorded {
    Unrecorded::launch(format_args!(
        "its graph could not be copied and edited ({error})"
    ))
}

fn time_node(place: &Place, marks: Marks) -> driver::Result<()> {
    surround(
        place,
        |after| place.graph.add_event(marks.start, after),
        |node| place.graph.add_event(marks.end, &[node]),
    )
}

impl EditedGraph {
    /// With `series`, one for each of the template's `sync_nodes`, each takes its turn and is timed.
    pub fn new(
        kernels: &'static Kernels,
        (waiter, tuner): (&Waiter, &Tuner),
        (template, flags): (Graph, u64),
        series: Option<&[usize]>,
    ) -> Result<EditedGraph, Unrecorded> {
        let copy = template.duplicate().map_err(refused)?;
        let (contents, places) =
            Contents::read(kernels, copy.0, &Bodies::default()).map_err(refused)?;
        let edit = |node: &SyncNode, place: &Place, version| {
            node.obstacle().map_or(Ok(()), Err)?;
            let parameters = place.node.kernel().map_err(refused)?;
            // SAFETY: the copy is ours, and the node does not change until the launch has been used.
            let (_, mut launch, loaded) =
                unsafe { launch_of(kernels, place.node, &parameters) }.ok_or(Unrecorded::Busy)?;
            launch.cooperative = place.node.is_cooperative();
            let of = (&loaded.original, &*node.kernel);
            let built = load_version((waiter, tuner), of, &launch, version)?;
            built.map_or(Ok(()), |it| {
                place.node.set_same_kernel(it.function).map_err(refused)
            })
        };
        let (mut outcomes, mut timed) = (Vec::new(), Vec::new());
        for (index, (node, place)) in contents.sync_nodes.iter().zip(&places).enumerate() {
            let id = node.kernel.info.id;
            let Some(&series) = series.and_then(|all| all.get(index)) else {
                outcomes.push((id, edit(node, place, 0)));
                continue;
            };
            if node.stands_apart {
                outcomes.push((id, Err(Unrecorded::could_block())));
            } else if timed.len() < MOST_TIMED_NODES
                && let Some(marks) = waiter.context.stopwatch.marks()
            {
                let version = tuner.take_turn(series);
                let edited = edit(node, place, version);
                if let Err(why) = &edited {
                    tuner.give_back(series, version, why);
                }
                time_node(place, marks).map_err(refused)?;
                let version = edited.is_ok().then_some(version);
                timed.push((marks, Slot { series, version }));
                outcomes.push((id, edited));
            }
        }
        Ok(EditedGraph {
            exec: copy.0.instantiate(flags).map_err(refused)?,
            outcomes,
            timed,
        })
    }

    /// Whether a later copy could have more of its kernels edited.
    pub fn was_hurried(&self) -> bool {
        (self.outcomes.iter()).any(|it| matches!(it.1, Err(Unrecorded::Busy)))
    }

    pub fn launch(&self, tuner: &Tuner, stream: Stream) -> Result<(), Unrecorded> {
        self.exec.launch(stream).map_err(refused)?;
        for (kernel, outcome) in &self.outcomes {
            match outcome {
                Ok(()) => tuner.note_changed(*kernel),
                Err(why) => tuner.note_unchanged(*kernel, why),
            }
        }
        Ok(())
    }
}
