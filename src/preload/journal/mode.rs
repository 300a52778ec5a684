//! What the library does with a kernel that synchronizes: record it, trace it, or run it with advice applied.

use super::trace_files::TraceFiles;
use super::tuner::Tuner;
use super::verifier::{PlanError, Verifier};
use scope_advice_core::code::ptx::{self, instrument::Hooks};
use scope_advice_core::config::{self, DEFAULT_BUFFER_BYTES, Level};
use scope_advice_core::recording::KernelId;
use scope_advice_core::shadow::layout::{SA_TRACE_AND_SHADOW, SA_TRACE_DROP, SA_TRACE_SAMPLE};
use scope_advice_core::verify::Edit;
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
    /// As `SaSetup` has them.
    pub device_flags: u32,
    pub files: TraceFiles,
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
                device_flags: u32::from(trace.is_some_and(|it| it.drop_when_full)) * SA_TRACE_DROP
                    + u32::from(options.level == Level::Sampling) * SA_TRACE_SAMPLE
                    + u32::from(options.cross_check) * SA_TRACE_AND_SHADOW,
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

    /// The advice that a kernel runs with. `None` if it gets hooks instead.
    pub fn edits(&self, kernel: KernelId, version: usize) -> Option<&[Edit]> {
        match self {
            Mode::Record | Mode::Trace(_) => None,
            Mode::Verify(verifier) => Some(verifier.edits(kernel)),
            Mode::Tune(tuner) => Some(tuner.edits(kernel, version).unwrap_or_default()),
        }
    }

    pub fn hooks(&self) -> Result<&Hooks, ptx::Error> {
        let hooks = match self {
            Mode::Trace(_) => &TRACE_HOOKS,
            _ => &SHADOW_HOOKS,
        };
        hooks.as_ref().map_err(Clone::clone)
    }
}
