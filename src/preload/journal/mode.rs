//! What the library does with a kernel that synchronizes: record it, trace it, or run it with advice applied.

use super::trace_files::TraceFiles;
use super::tuner::Tuner;
use super::verifier::{PlanError, Verifier};
use scope_advice_core::code::image::PtxasOptions;
use scope_advice_core::code::ptx::instrument::{self, Hooks};
use scope_advice_core::code::ptx::{self, KernelCode, Module, Replacement, rewrite};
use scope_advice_core::config::{self, DEFAULT_BUFFER_BYTES, Level, RecorderKind};
use scope_advice_core::recording::KernelId;
use scope_advice_core::shadow::layout::{SA_TRACE_AND_SHADOW, SA_TRACE_DROP, SA_TRACE_SAMPLE};
use scope_advice_core::verify::Edit;
use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;

type ParsedHooks = LazyLock<Result<Hooks, ptx::Error>>;

static SHADOW_HOOKS: ParsedHooks =
    LazyLock::new(|| Hooks::parse(include_str!("../../../device/generated/shadow_hooks.ptx")));
static TRACE_HOOKS: ParsedHooks =
    LazyLock::new(|| Hooks::parse(include_str!("../../../device/generated/trace_hooks.ptx")));

pub enum Mode {
    /// Hooks mark the shadow on the GPU.
    Record,
    /// Hooks send each event to the host, which makes a kernel a hundred times slower.
    Trace(Box<Tracing>),
    /// Kernels run with no hooks, with or without advice applied, and only their times are kept.
    Verify(Verifier),
    /// The same, but a kernel can have several versions in one run. `apply` has one, and times nothing.
    Tune(Box<Tuner>),
}

pub struct Tracing {
    pub level: Level,
    pub buffer_bytes: u64,
    /// The shadow watches the same launches, and a note compares the two.
    pub cross_check: bool,
    drops_when_full: bool,
    pub files: TraceFiles,
}

impl Tracing {
    /// As `SaSetup` has them.
    pub fn device_flags(&self) -> u32 {
        u32::from(self.drops_when_full) * SA_TRACE_DROP
            + u32::from(self.level == Level::Sampling) * SA_TRACE_SAMPLE
            + u32::from(self.cross_check) * SA_TRACE_AND_SHADOW
    }
}

/// What to build in place of a kernel.
pub struct Build<'a> {
    pub id: KernelId,
    /// For `tune`.
    pub version: usize,
    pub module: &'a Module,
    pub code: &'a KernelCode,
    pub original_registers: u32,
    pub max_registers: Option<u32>,
    pub own_variables: &'a [String],
    pub newest_version: u32,
}

impl Build<'_> {
    fn edited(&self, edits: &[Edit]) -> Result<Replacement, ptx::Error> {
        let (own, newest) = (self.own_variables, self.newest_version);
        rewrite::build(
            self.module,
            self.code,
            edits,
            own,
            newest,
            self.max_registers,
        )
    }
}

impl Mode {
    pub fn new(options: &config::Recorder) -> Result<Mode, PlanError> {
        let trace = options.trace.as_ref();
        if let Some(trials) = &options.trials {
            return Ok(Mode::Tune(Tuner::read(trials)?.into()));
        }
        Ok(match &options.verify_plan {
            Some(plan) => Mode::Verify(Verifier::read(plan)?),
            None if trace.is_none() && options.level == Level::Full => Mode::Record,
            None => Mode::Trace(Box::new(Tracing {
                level: options.level,
                buffer_bytes: trace.map_or(DEFAULT_BUFFER_BYTES, |it| it.buffer_bytes),
                cross_check: options.cross_check,
                drops_when_full: trace.is_some_and(|it| it.drop_when_full),
                files: TraceFiles::new(trace.map(|it| it.folder.clone())),
            })),
        })
    }

    pub fn tracing(&self) -> Option<&Tracing> {
        match self {
            Mode::Trace(tracing) => Some(tracing),
            _ => None,
        }
    }

    pub fn verifier(&self) -> Option<&Verifier> {
        match self {
            Mode::Verify(verifier) => Some(verifier),
            _ => None,
        }
    }

    pub fn tuner(&self) -> Option<&Tuner> {
        match self {
            Mode::Tune(tuner) => Some(tuner),
            _ => None,
        }
    }

    /// For the modes that leave times, and no recording.
    pub fn write_times(&self, spool: Option<&Path>) -> std::io::Result<()> {
        match (self, spool) {
            (Mode::Verify(verifier), Some(spool)) => verifier.write(spool),
            (Mode::Tune(tuner), Some(spool)) => tuner.write(spool),
            _ => Ok(()),
        }
    }

    /// Whether kernels get hooks, and the process leaves a recording.
    pub fn observes_memory(&self) -> bool {
        !matches!(self, Mode::Verify(_) | Mode::Tune(_))
    }

    /// Whether hooks may pass over loads of read-only memory, and leave TMA copies to be resolved later.
    pub fn takes_shortcuts(&self) -> bool {
        !matches!(self, Mode::Trace(_))
    }

    /// The Sanitizer's patches mark the shadow also while PTX kernels are traced.
    pub fn marks_shadow(&self, has_ptx: bool) -> bool {
        match self {
            Mode::Record => true,
            Mode::Trace(tracing) => tracing.cross_check || !has_ptx,
            Mode::Verify(_) | Mode::Tune(_) => false,
        }
    }

    pub fn recorder(&self, asked: RecorderKind) -> RecorderKind {
        match self {
            Mode::Verify(_) | Mode::Tune(_) => RecorderKind::Ptx,
            _ => asked,
        }
    }

    /// The longest that one of the program's calls waits for the GPU on our account.
    pub fn timeout(&self) -> Duration {
        match self {
            Mode::Trace(_) => Duration::from_secs(20),
            _ => Duration::from_secs(3),
        }
    }

    /// For each result at the end. A program need not wait for its kernels, and one of them may never end.
    pub fn last_result_timeout(&self) -> Duration {
        match self {
            Mode::Trace(_) => self.timeout(),
            _ => Duration::from_millis(500),
        }
    }

    /// Whether recorded launches may run side by side. A trace has one stream of events, and times would suffer.
    pub fn records_side_by_side(&self) -> bool {
        matches!(self, Mode::Record)
    }

    /// Whether kernels stay fast enough for the program's own timeouts and watchdogs to hold.
    pub fn keeps_pace(&self) -> bool {
        !matches!(self, Mode::Trace(_))
    }

    pub fn build(&self, it: Build) -> Result<Replacement, ptx::Error> {
        let hooks = match self {
            Mode::Record => &SHADOW_HOOKS,
            Mode::Trace(_) => &TRACE_HOOKS,
            Mode::Verify(verifier) => return it.edited(verifier.edits(it.id)),
            Mode::Tune(tuner) => {
                return it.edited(tuner.edits(it.id, it.version).unwrap_or_default());
            }
        };
        let options = instrument::Options {
            hooks: hooks.as_ref().map_err(Clone::clone)?,
            original_registers: it.original_registers,
            max_registers: it.max_registers,
            skip_read_only: self.takes_shortcuts(),
            own_variables: it.own_variables,
            newest_version: it.newest_version,
        };
        instrument::build(it.module, it.code, &options)
    }

    /// `verify` times the program's own code. An instrumented kernel has its own limit on registers.
    pub fn ptxas_options(&self, original: &PtxasOptions) -> PtxasOptions {
        match self {
            Mode::Verify(_) | Mode::Tune(_) => original.clone(),
            _ => original.affecting_results(),
        }
    }
}
