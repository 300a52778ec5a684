//! What every format renders.

use super::suppress::{By, Suppressed};
use super::words;
use crate::config::Reporting;
use crate::fix::Sources;
use crate::fix::rewrite::{Fix, Hunk, Via};
use crate::model::{Advice, Confidence, Findings, Kernel, Outcome, Place, Race, Recording, Run};
use crate::model::{Measured, Measurements, SiteKind, SiteRef, Status, Verdict};
use crate::verify::Change;

pub struct Report<'a> {
    pub(super) recording: &'a Recording,
    pub(super) options: Reporting,
    #[doc(hidden)]
    pub sources: Sources<'a>,
    /// By kernel: whether `--kernel` selects it, as it does all if it is not given.
    pub(super) named: Vec<bool>,
    /// All that the analysis found in the kernels that are reported.
    pub(super) analyzed: Findings,
    /// The indices of its verdicts, in the order of their places.
    pub(super) by_place: Vec<usize>,
    pub(super) suppressed: Suppressed,
    /// With the verdicts of all kernels, since an edit of a type must suit its every use.
    pub(super) unsuppressed: Findings,

    /// By gain.
    #[doc(hidden)]
    pub suggestions: Vec<Suggestion>,
    pub(super) measurements: Option<Measurements>,
    /// The columns that text has, if there is a limit.
    pub(super) width: Option<usize>,
}

/// All advice of one confidence for one place.
pub struct Suggestion {
    pub place: Place,
    pub confidence: Confidence,
    /// Indices into the report's verdicts, each with its advice.
    pub changes: Vec<(usize, Advice)>,
    pub gain_cycles: u64,
    pub measured: Option<Measured>,
    pub fix: Fix,
    pub folded: Option<Folded>,
}

impl Suggestion {
    /// Whether it depends on the input, and gains nothing in return.
    pub fn is_risk_without_gain(&self) -> bool {
        self.gain_cycles == 0
            && !self.is_kept()
            && self.changes.iter().any(|change| !change.1.any_input)
    }

    pub fn is_suppressed(&self) -> bool {
        matches!(self.folded, Some(Folded::Suppressed(_)))
    }

    /// Whether the source has an edit for it.
    pub fn has_edit(&self) -> bool {
        !self.fix.edits.is_empty()
    }

    /// Whether `tune` chose it.
    pub fn is_kept(&self) -> bool {
        (self.measured.as_ref()).is_some_and(|it| it.kept.is_some())
    }
}

/// Why a suggestion is counted but not shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Folded {
    NoGain,
    Library,
    Suppressed(By),
}

impl Report<'_> {
    pub(super) fn shown(&self) -> impl Iterator<Item = &Suggestion> {
        self.suggestions.iter().filter(|s| s.folded.is_none())
    }

    pub(super) fn reports(&self, kernel: usize) -> bool {
        self.named[kernel] || !self.options.only_those_kernels
    }

    /// Those that are reported, with their indices.
    pub(super) fn kernels(&self) -> impl Iterator<Item = (usize, &Kernel)> {
        let all = self.recording.kernels.iter().enumerate();
        all.filter(|it| self.reports(it.0))
    }

    /// False for a proxy fence of a kind that the rules do not know, or in machine code.
    pub(super) fn is_analyzed(&self, verdict: &Verdict) -> bool {
        let is_scoped = |at: &SiteRef| self.recording.kernels[at.kernel].graph.is_scoped(at.site);
        verdict.kind != SiteKind::ProxyFence
            || (!verdict.copies.is_empty() && verdict.copies.iter().all(is_scoped))
    }

    /// The verdicts of the operations that are analyzed.
    pub(super) fn operations(&self) -> impl Iterator<Item = &Verdict> + Clone {
        (self.analyzed.verdicts.iter()).filter(|it| self.is_analyzed(it))
    }

    pub(super) fn unknown(&self) -> impl Iterator<Item = &Verdict> {
        self.operations().filter(|it| it.status == Status::Unknown)
    }

    /// Whether the user asked for the details of this kernel, should it be a library's.
    fn is_asked_for(&self, kernel: usize) -> bool {
        self.options.all || (self.named[kernel] && !self.options.kernels.is_empty())
    }

    /// Whether the kernel only counts towards its library's row. To inspect a library is to ask for more.
    pub(super) fn sums_up(&self, kernel: usize) -> bool {
        self.sources.library(kernel).is_some()
            && !self.is_asked_for(kernel)
            && !self.is_inspection()
    }

    pub(super) fn sums_up_verdict(&self, verdict: &Verdict) -> bool {
        !verdict.copies.is_empty() && verdict.copies.iter().all(|at| self.sums_up(at.kernel))
    }

    pub(super) fn sums_up_race(&self, race: &Race) -> bool {
        race.accesses.iter().all(|it| self.sums_up(it.site.kernel))
    }

    pub(super) fn sums_up_suggestion(&self, suggestion: &Suggestion) -> bool {
        (self.changes(suggestion).iter()).all(|it| self.sums_up_verdict(it.verdict))
    }

    /// Whether `--all` or `--kernel` asks for the verdict, though it is a library's.
    pub(super) fn unfolds(&self, verdict: &Verdict) -> bool {
        let unfolds = |kernel| self.sources.library(kernel).is_some() && self.is_asked_for(kernel);
        self.options.all || verdict.copies.iter().any(|at| unfolds(at.kernel))
    }

    /// Whether the verdict is library code that the user did not ask to see.
    pub(super) fn folds(&self, verdict: &Verdict) -> bool {
        // Those who use CUTLASS's barriers choose among its calls, or edit their copy of it.
        let is_fixed = self.is_in_library(verdict) && !verdict.kind.is_hoppers();
        self.sums_up_verdict(verdict) || (is_fixed && !self.unfolds(verdict))
    }

    /// A suggestion's verdicts, each with its advice.
    pub fn changes<'s>(&'s self, suggestion: &'s Suggestion) -> Vec<Change<'s>> {
        let change = |(index, advice): &'s (usize, Advice)| {
            let verdict = &self.analyzed.verdicts[*index];
            Change { verdict, advice }
        };
        suggestion.changes.iter().map(change).collect()
    }

    /// A suggestion's edits as a tool should apply them, which is with their `#if` guards.
    pub(super) fn guarded_hunks(&self, suggestion: &Suggestion) -> Vec<Hunk> {
        let code = self.sources.code_at(&suggestion.place);
        code.map_or(Vec::new(), |(code, _)| {
            Hunk::all(code, &suggestion.fix.guarded(code))
        })
    }

    /// Whether the operation is written in a library, even if its place is the user's call.
    pub fn is_in_library(&self, verdict: &Verdict) -> bool {
        let via = |&at| Via::of(self.recording, &verdict.place, at);
        let is_called = matches!(verdict.copies.iter().map(via).min(), Some(Via::Library(_)));
        verdict.in_library || (is_called && !verdict.kind.is_hoppers())
    }

    /// Whether the user could act on the place, or asked for it.
    pub(super) fn is_worth_naming(&self, verdict: &Verdict) -> bool {
        self.unfolds(verdict)
            || match verdict.place {
                Place::Line { .. } => {
                    !verdict.in_library
                        || (verdict.kind.is_hoppers() && !self.sums_up_verdict(verdict))
                }
                Place::Code { .. } => self.sources.lacks_lineinfo(&verdict.place),
            }
    }

    /// How many of a list to show: all with `--all`, else the usual number.
    pub(super) fn limit(&self, usual: usize) -> usize {
        if self.options.all { usize::MAX } else { usual }
    }

    /// Whether no kernel that may synchronize could be analyzed, or a program ran and showed no kernel at
    /// all. The lack of findings then means nothing.
    pub(super) fn checked_nothing(&self) -> bool {
        let (runs, Findings { races, verdicts }) = (&self.recording.runs, &self.analyzed);
        let has_gaps = self.kernels().any(|(_, kernel)| !kernel.gaps.is_empty());
        let is_recorded = self.kernels().any(|(_, kernel)| !kernel.facts.is_empty());
        let saw_none = !is_recorded
            && !runs.is_empty()
            && runs.iter().all(|run| run.kernels_without_sync == 0);
        let is_unchecked = |verdict: &Verdict| {
            let is_unrecorded = !runs.is_empty() && verdict.evidence.launches == 0;
            verdict.advice.is_empty() && (verdict.status == Status::Unknown || is_unrecorded)
        };
        (saw_none || has_gaps || !verdicts.is_empty())
            && races.is_empty()
            && verdicts.iter().all(is_unchecked)
    }

    /// The runs that count as evidence.
    pub(super) fn good_runs(&self) -> impl Iterator<Item = &Run> {
        self.recording
            .runs
            .iter()
            .filter(|run| !matches!(run.outcome, Outcome::Failed(_)))
    }

    pub(super) fn launches(&self) -> u64 {
        words::sum(self.good_runs().map(|run| run.launches))
    }

    /// Whether the code was only read, and never run.
    pub(super) fn is_inspection(&self) -> bool {
        self.recording.runs.is_empty()
    }
}
