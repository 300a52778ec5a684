//! All layers of one process. It starts at `cuInit`, so a program without CUDA never has one.

use crate::backend::Kernels;
use crate::intercept::graphs::Graphs;
use crate::intercept::waits::Waits;
use crate::journal::{Journal, StartError};
use crate::output::{Saver, Writer, unstarted};
use crate::state::Program;
use crate::sys::call::Call;
use crate::sys::symbols::Hooks;
use scope_advice_core::config::RecorderKind;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static SESSION: OnceLock<Option<Session>> = OnceLock::new();
/// In a forked child, which cannot use its parent's CUDA, and after the report.
static STOPPED: AtomicBool = AtomicBool::new(false);

pub struct Session {
    pub journal: &'static Journal,
    pub program: &'static Program,
    pub kernels: &'static Kernels,
    pub writer: &'static Writer,
    pub graphs: Graphs,
    pub waits: Waits,
}

pub extern "C" fn stop() {
    STOPPED.store(true, Relaxed);
}

/// The program's threads may call us until the process is gone.
fn for_ever<T>(layer: T) -> &'static T {
    Box::leak(Box::new(layer))
}

impl Session {
    fn new(hooks: Hooks) -> Result<Session, StartError> {
        let journal = for_ever(Journal::new()?);
        let program = for_ever(Program::new(journal));
        let kernels = for_ever(Kernels::new(program));
        // SAFETY: the handler only stores to an atomic.
        unsafe { libc::pthread_atfork(None, None, Some(stop)) };
        let writer = for_ever(Writer::new(Saver::new(kernels, hooks)));
        writer.start()?;
        Ok(Session {
            journal,
            program,
            kernels,
            writer,
            graphs: Graphs::new(kernels),
            waits: Waits { program, writer },
        })
    }

    pub fn running() -> Option<&'static Session> {
        SESSION.get()?.as_ref().filter(|_| !STOPPED.load(Relaxed))
    }

    /// A child of `vfork` shares our memory, but not our threads.
    pub fn of_this_process() -> Option<&'static Session> {
        Session::running().filter(|session| session.journal.pid == std::process::id())
    }

    pub fn start(hooks: Hooks) -> Option<&'static Session> {
        SESSION.get_or_init(|| Session::new(hooks).inspect_err(unstarted::report).ok());
        Session::running()
    }

    /// The program calls `cuInit`.
    pub fn initialize(call: &Call, hooks: Hooks) {
        let Some(session) = Session::start(hooks) else {
            return;
        };
        let (journal, program) = (session.journal, session.program);
        program.queues.initialize_driver(call, || {
            if journal.config.recording.recorder != RecorderKind::Ptx
                && let Err(problem) = program.sanitizer.library()
            {
                journal.log(format_args!(
                    "kernels without PTX will not be recorded: {problem}"
                ));
            }
        });
    }
}
