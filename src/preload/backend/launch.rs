//! A launch on its way to being recorded: the code that will run, and the memory that it may touch.

use super::kernel::{Method, SyncKernel};
use super::ptx::{LoadedReplacement, PtxKernel, Request};
use super::sass::Patched;
use crate::journal::{Touched, Unrecorded};
use crate::record::{Arena, Footprint, Inputs, Plan, Recorder};
use crate::state::modules::Original;
use crate::state::{Program, Waiter, make_ready};
use crate::sys::driver::{Function, KernelCall, Launch, Stream};
use scope_advice_core::shadow::Grid;
use std::sync::Arc;

pub enum Instrumented {
    /// Our kernel, with the program's arguments.
    Ptx(Arc<LoadedReplacement>, KernelCall),
    /// The original, with the Sanitizer's patches.
    Sass {
        patched: Arc<Patched>,
        has_shared_memory: bool,
    },
}

pub struct PreparedLaunch {
    pub kernel: Arc<SyncKernel>,
    /// As it runs, which for `__block_size__` is not as the launch gives it.
    pub grid: Grid,
    pub footprint: Footprint,
    pub instrumented: Result<Instrumented, Unrecorded>,
    /// Its sweep would wait for it, and so hold up work that it may be waiting for: that of any stream with the
    /// same queue, or a dependent launch.
    pub is_swept_later: bool,
    program: &'static Program,
    _arena_lease: Arc<()>,
}

/// All that goes into the stream or the graph.
pub struct Steps {
    pub plan: Arc<Plan>,
    pub before: KernelCall,
    pub code: Code,
    pub after: Vec<KernelCall>,
}

/// What runs for a recorded launch.
pub enum Code {
    Instrumented(KernelCall),
    PatchedOriginal,
    PatchedCopy(Function),
}

fn through_ptx(
    request: &Request,
    launch: &Launch,
    grid: &Grid,
    clear: Result<(), Unrecorded>,
) -> (Result<Instrumented, Unrecorded>, Footprint) {
    let (PtxKernel { code, .. }, journal) = (request.ptx, request.waiter.program.journal);
    let replacement = clear.and_then(|()| request.replacement(grid, launch));
    let arguments = launch.arguments(&code.parameters);
    let loaded = replacement.as_deref().ok();
    let inputs = arguments.as_deref().map(|arguments| Inputs {
        code,
        arguments,
        variables: loaded.map_or(&[], |it| &it.variables),
        direct_ranges: loaded.map(|it| &it.direct_ranges),
    });
    let device = request.waiter.context.device.ordinal;
    let footprint = Footprint::new(journal, device, request.kernel, grid, inputs);
    let instrumented = replacement.and_then(|replacement| {
        let mismatch = || Unrecorded::launch("its arguments do not match its parameters");
        let call = KernelCall {
            function: replacement.function,
            blocks: launch.blocks,
            threads: launch.threads,
            shared_bytes: launch.shared_bytes,
            arguments: arguments.ok_or_else(mismatch)?,
        };
        Ok(Instrumented::Ptx(replacement, call))
    });
    (instrumented, footprint)
}

impl PreparedLaunch {
    /// Loads and allocates what the launch needs, unless there is an `obstacle`. A graph's node has a `part` of the arena.
    pub fn new(
        waiter: &Waiter,
        original: &Original,
        kernel: &Arc<SyncKernel>,
        launch: &Launch,
        obstacle: Option<Unrecorded>,
        part: Option<usize>,
    ) -> PreparedLaunch {
        let (
            Waiter {
                program, context, ..
            },
            info,
        ) = (waiter, &*kernel.info);
        let (grid, _arena_lease) = (
            kernel.grid(program, original, launch),
            context.shadow.lease(),
        );
        let is_swept_later = info.may_spin
            && (program.streams.may_hold_up(kernel.wait()) || info.traits.triggers_dependents);
        let could_block = || {
            (is_swept_later && !program.journal.mode.observes_memory())
                .then(Unrecorded::could_block)
        };
        let clear = obstacle.or_else(could_block).map_or(Ok(()), Err);
        let anywhere =
            || Footprint::new(program.journal, context.device.ordinal, info, &grid, None);
        let (instrumented, footprint) = match &kernel.method {
            Method::None(why) => (Err(Unrecorded::Gap(why.clone())), anywhere()),
            Method::Sass(sass) => {
                let patch =
                    |()| sass.patch(waiter, original, info, (grid, launch.shared_bytes), part);
                let instrumented = clear.and_then(patch).map(|patched| Instrumented::Sass {
                    has_shared_memory: patched.static_shared_bytes + launch.shared_bytes > 0,
                    patched,
                });
                (instrumented, anywhere())
            }
            Method::Ptx(ptx) => {
                let request = Request {
                    waiter,
                    original,
                    kernel: info,
                    ptx,
                    version: 0,
                };
                through_ptx(&request, launch, &grid, clear)
            }
        };
        let with_arena = |it| make_ready(waiter, footprint.capacity.wanted.chunks()).map(|()| it);
        PreparedLaunch {
            kernel: kernel.clone(),
            instrumented: instrumented.and_then(with_arena),
            grid,
            footprint,
            is_swept_later,
            program,
            _arena_lease,
        }
    }

    pub fn into_graph_steps(
        self,
        recorder: &mut Recorder,
        arena: Arena,
    ) -> Result<Steps, Unrecorded> {
        recorder.arenas.serves_graph = true;
        self.into_steps(recorder, arena)
    }

    fn into_steps(self, recorder: &mut Recorder, arena: Arena) -> Result<Steps, Unrecorded> {
        let (kernel, grid, mut footprint) = (self.kernel.info.clone(), self.grid, self.footprint);
        let instrumented = self.instrumented?;
        let (counters, skipped, machine_code) = match &instrumented {
            Instrumented::Ptx(replacement, _) => {
                let skippable = replacement.skippable.iter();
                let skipped = skippable.filter(|(set, _)| footprint.read_only[*set].is_some());
                (
                    replacement.counters.clone(),
                    skipped.map(|(_, class)| *class).collect(),
                    None,
                )
            }
            Instrumented::Sass {
                patched,
                has_shared_memory,
            } => {
                let unseen = has_shared_memory.then(|| patched.generic_classes.clone());
                (
                    patched.counters.clone(),
                    unseen.unwrap_or_default(),
                    Some(patched.machine_code),
                )
            }
        };
        let plan = Plan {
            cluster_shape: Plan::check(&kernel, &grid, counters.len())?,
            ticket: recorder.next_ticket(),
            geometry: footprint.capacity.fit(arena.chunks),
            line_classes: machine_code.map_or(0, |_| kernel.line_classes()),
            kernel,
            grid,
            footprint,
            counters,
            skipped,
            machine_code,
            unseen: match &instrumented {
                Instrumented::Sass { patched, .. } => patched.unseen.clone(),
                Instrumented::Ptx(..) => Default::default(),
            },
            is_swept_later: self.is_swept_later,
        };
        let code = match instrumented {
            Instrumented::Sass { patched, .. } => patched
                .copy
                .map_or(Code::PatchedOriginal, Code::PatchedCopy),
            Instrumented::Ptx(replacement, mut call) => {
                if self.program.journal.mode.observes_memory() {
                    (call.arguments)
                        .push(plan.replacement_argument(arena, &replacement.direct_ranges));
                }
                Code::Instrumented(call)
            }
        };
        let (before, after) = recorder.pre_and_post_kernels(arena, &plan);
        Ok(Steps {
            plan: Arc::new(plan),
            before,
            code,
            after,
        })
    }

    /// On an error nothing has run.
    pub fn run(
        self,
        recorder: &mut Recorder,
        stream: Stream,
        start: impl FnOnce(&Code) -> Result<(), Unrecorded>,
    ) -> Result<Touched, Unrecorded> {
        let (sanitizer, arena) = (&self.program.sanitizer, recorder.clean_arena(stream)?);
        let Steps {
            plan,
            before,
            code,
            after,
        } = self.into_steps(recorder, arena)?;
        let touched = recorder
            .results
            .expect(std::slice::from_ref(&plan))
            .remove(0);
        let start = |()| match &code {
            Code::Instrumented(_) => start(&code),
            _ => (sanitizer.library().map_err(Unrecorded::code)?).feeding(
                arena.head(),
                plan.grid,
                || start(&code),
            ),
        };
        if let Err(why) = (before.launch(stream).map_err(Unrecorded::launch)).and_then(start) {
            recorder.results.cancel(1);
            recorder.arenas.dirty = true;
            return Err(why);
        }
        recorder.follow_with(after, 1, (!plan.is_swept_later).then_some(stream));
        Ok(touched)
    }
}
