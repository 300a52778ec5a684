//! What the analysis concludes. Every report renders these.

use super::{Address, Allocation, Location, MemoryKind, Order, Origin, Recording};
use super::{Edit, Landing, Rework, Scope, Semantics, SiteId, SiteKind};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::sync::Arc;
use strum::Display;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Findings {
    pub races: Vec<Race>,
    /// By estimated gain, then in source order.
    pub verdicts: Vec<Verdict>,
}

impl Findings {
    /// Of every verdict and every racing access.
    pub fn places(&self) -> BTreeSet<&Place> {
        let verdicts = self.verdicts.iter().map(|verdict| &verdict.place);
        verdicts
            .chain(self.races.iter().flat_map(Race::places))
            .collect()
    }

    pub fn unknown(&self) -> impl Iterator<Item = &Verdict> {
        self.verdicts
            .iter()
            .filter(|it| it.status == Status::Unknown)
    }
}

/// Where the user would look, and edit.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// The innermost line that is the user's own, or the outermost if none is.
    Line { file: Arc<str>, line: u32 },
    /// For code without line information. `kernel` is mangled; the rest is as in [`super::Origin`].
    Code {
        kernel: Arc<str>,
        function: Arc<str>,
        offset: u32,
    },
}

impl Location {
    /// Its line.
    pub fn place(&self) -> Place {
        Place::Line {
            file: self.file.clone(),
            line: self.line,
        }
    }
}

impl Place {
    pub fn line(&self) -> Option<(&str, u32)> {
        match self {
            Place::Line { file, line } => Some((file, *line)),
            Place::Code { .. } => None,
        }
    }

    pub fn file(&self) -> Option<&str> {
        self.line().map(|(file, _)| file)
    }
}

/// One site of one kernel of the recording.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SiteRef {
    /// An index into [`super::Recording::kernels`].
    pub kernel: usize,
    pub site: SiteId,
}

impl SiteRef {
    pub fn origin(self, recording: &Recording) -> &Origin {
        &recording.kernels[self.kernel].graph.site(self.site).origin
    }
}

/// One synchronizing operation of one source line, over all its copies, kernels and launches.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub place: Place,
    pub kind: SiteKind,
    pub semantics: Semantics,
    pub copies: Vec<SiteRef>,
    pub status: Status,
    /// The place is in a header that the user cannot change.
    pub in_library: bool,
    /// At most one for each confidence.
    pub advice: Vec<Advice>,
    /// Why the status is `unknown`, or what missing evidence cost in advice. Clauses for people.
    pub caveats: Vec<String>,
    /// Why the scope and order that safe advice leaves are needed: at most one for each [`Duty`].
    pub witnesses: Vec<Witness>,
    pub evidence: Evidence,
}

impl Verdict {
    /// Its part in the advice of this confidence. Safe advice stands in for missing review advice.
    pub fn advice_in(&self, set: Confidence) -> Option<&Advice> {
        let find = |wanted| self.advice.iter().find(|it| it.confidence == wanted);
        find(set).or_else(|| find(Confidence::Safe).filter(|_| set == Confidence::Review))
    }

    /// Without such advice, the edit that changes nothing.
    pub fn edit_in(&self, set: Confidence) -> Edit {
        self.advice_in(set)
            .map_or(Edit::Set(self.semantics), Advice::edit)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Needed,
    /// It has `safe` or `review` advice.
    Advice,
    Unreached,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Confidence {
    Safe,
    Review,
    Paper,
}

/// Safe advice is valid all together. So is the set that has each verdict's review advice, or its
/// safe advice where it has none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    pub confidence: Confidence,
    /// With `order` and `rework`, the flat form of [`Advice::edit`]. `None` means remove.
    pub scope: Option<Scope>,
    pub order: Order,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rework: Option<Rework>,
    /// Where a fence moves to, each with the number of its kernel.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub landings: Vec<(usize, Landing)>,
    /// The paper's number for this kind of finding, where it has one.
    pub variant: Option<u8>,
    /// A sentence for people.
    pub why: String,
    /// What the user must check. Safe advice has none, but for RDMA when it narrows `sys`.
    pub assumptions: Vec<Assumption>,
    /// It follows from the code alone, whatever the program's input.
    pub any_input: bool,
    /// Executions times the cycles that one warp saves on each. 0 if it gains nothing on this GPU.
    pub gain_cycles: u64,
}

impl Advice {
    /// For an operation that is `written` so. It has no reason or gain yet.
    pub fn new(confidence: Confidence, written: Semantics, edit: Edit) -> Advice {
        Advice {
            confidence,
            scope: edit.scope(),
            order: edit.semantics().unwrap_or(written).order,
            rework: edit.rework(),
            landings: Vec::new(),
            variant: None,
            why: String::new(),
            assumptions: Vec::new(),
            any_input: false,
            gain_cycles: 0,
        }
    }

    pub fn edit(&self) -> Edit {
        let order = self.order;
        match (
            self.scope.map(|scope| Semantics { scope, order }),
            self.rework,
        ) {
            (None, _) => Edit::Remove,
            (Some(to), None) => Edit::Set(to),
            (Some(to), Some(how)) => Edit::Rework(to, how),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assumption {
    /// A sentence for people.
    pub text: String,
    pub places: Vec<Place>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Evidence {
    /// Recorded launches of the kernels that hold the operation.
    pub launches: u64,
    pub unrecorded_launches: u64,
    /// How many runs reached it.
    pub inputs: u64,
    /// By warps.
    pub executions: u64,
}

/// The kind of ordering that is required of an operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Duty {
    Release,
    Acquire,
    /// The Fence-SC order.
    TotalOrder,
    /// An atomic or strong access whose own word is shared this widely.
    Atomicity,
    /// The order between the generic proxy and the async proxy.
    Proxy,
}

/// One communication that needs an operation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    pub duty: Duty,
    /// The scope that it needs.
    pub level: Scope,
    /// The run that showed it. `None` on the worst-case facts.
    pub run: Option<super::RunId>,
    /// Other runs reached the operation and did not need this scope.
    pub only_in_some_runs: bool,
    /// In happens-before order, from the first party's access to the data to the other party's.
    pub steps: Vec<Step>,
    /// The data that the flag protects.
    pub payload: Option<Word>,
    pub flag: Option<Word>,
    /// The other party, if it is other work: "kernel `consume`", or "a copy".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub partner: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub role: Role,
    /// Steps with the same number are one thread's, or joined by synchronizing edges. The verdict's own
    /// operation is in party 0.
    pub party: u8,
    pub site: SiteRef,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    PayloadWrite,
    PayloadRead,
    /// A synchronizing edge, such as a barrier.
    Hop,
    Fence,
    /// A flag write.
    Signal,
    /// A flag read.
    Wait,
    /// The start of an asynchronous operation on the data.
    AsyncAccess,
    /// The end of a block, whose shared memory another block uses.
    Exit,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Word {
    pub address: Address,
    pub memory: MemoryKind,
    pub allocation: Option<Allocation>,
}

/// Accesses to a shared word that no path orders.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Race {
    #[serde(default)]
    pub kind: RaceKind,
    /// The scope at which the word is shared.
    pub level: Scope,
    pub accesses: Vec<RacingAccess>,
    /// What is missing, as a sentence: an acquire, a release, a wide enough scope or a flag.
    pub why: String,
    /// Operations that the sentence speaks of.
    pub related: Vec<Place>,
    pub word: Word,
    pub run: super::RunId,
}

/// A lost update and a stale read are on volatile or atomic data, and no data races in PTX.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RaceKind {
    #[default]
    #[strum(to_string = "data race")]
    DataRace,
    /// A lock fails to order the data that it guards.
    #[strum(to_string = "lost update")]
    LostUpdate,
    /// A flag can arrive before the data that it announces.
    #[strum(to_string = "stale read")]
    StaleRead,
    /// No proxy fence lies between a generic access and an asynchronous one.
    #[strum(to_string = "missing proxy fence")]
    MissingProxyFence,
    /// Nothing waits for an asynchronous operation, or for the launch ahead, before its words are used.
    #[strum(to_string = "missing wait")]
    MissingWait,
}

impl Race {
    /// Of its accesses.
    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.accesses.iter().map(|access| &access.place)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RacingAccess {
    pub place: Place,
    pub site: SiteRef,
    pub writes: bool,
}
