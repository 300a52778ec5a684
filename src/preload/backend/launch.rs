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
            shape: launch.shape,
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
        let (program, context, info) = (waiter.program, waiter.context, &*kernel.info);
        let grid = kernel.grid(program, original, launch);
        let _arena_lease = context.shadow.lease();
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
                let patch = |()| {
                    sass.patch(
                        waiter,
                        original,
                        info,
                        (grid, launch.shape.shared_bytes),
                        part,
                    )
                };
                let instrumented = clear.and_then(patch).map(|patched| Instrumented::Sass {
                    has_shared_memory: patched.static_shared_bytes + launch.shape.shared_bytes > 0,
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

    pub fn into_steps(self, recorder: &mut Recorder, arena: Arena) -> Result<Steps, Unrecorded> {
        let (kernel, grid, mut footprint) = (self.kernel.info.clone(), self.grid, self.footprint);
        let instrumented = self.instrumented?;
        let counters = match &instrumented {
            Instrumented::Ptx(replacement, _) => replacement.counters.clone(),
            Instrumented::Sass { patched, .. } => patched.counters.clone(),
        };
        let mut plan = Plan {
            cluster_shape: Plan::check(&kernel, &grid, counters.len())?,
            ticket: recorder.next_ticket(),
            geometry: footprint.capacity.fit(arena.chunks),
            kernel,
            grid,
            footprint,
            counters,
            skipped: Vec::new(),
            line_classes: 0,
            machine_code: None,
            unseen: Default::default(),
            is_swept_later: self.is_swept_later,
        };
        let code = match instrumented {
            Instrumented::Sass {
                patched,
                has_shared_memory,
            } => {
                plan.line_classes = plan.kernel.line_classes();
                plan.machine_code = Some(patched.machine_code);
                plan.unseen = patched.unseen.clone();
                if has_shared_memory {
                    plan.skipped = patched.generic_classes.clone();
                }
                patched
                    .copy
                    .map_or(Code::PatchedOriginal, Code::PatchedCopy)
            }
            Instrumented::Ptx(replacement, mut call) => {
                let skippable = replacement.skippable.iter();
                let skipped = skippable.filter(|(set, _)| plan.footprint.read_only[*set].is_some());
                plan.skipped = skipped.map(|(_, class)| *class).collect();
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
        let steps = self.into_steps(recorder, arena)?;
        let (plan, code) = (&steps.plan, &steps.code);
        let mut touched = recorder.results.expect(std::slice::from_ref(plan));
        let start = |()| match code {
            Code::Instrumented(_) => start(code),
            _ => {
                let library = sanitizer.library().map_err(Unrecorded::code)?;
                library.feeding(arena.head(), plan.grid, || start(code))
            }
        };
        if let Err(why) = steps
            .before
            .launch(stream)
            .map_err(Unrecorded::launch)
            .and_then(start)
        {
            recorder.results.cancel(1);
            recorder.arenas.dirty = true;
            return Err(why);
        }
        recorder.follow_with(steps.after, 1, (!plan.is_swept_later).then_some(stream));
        Ok(touched.remove(0))
    }
}
