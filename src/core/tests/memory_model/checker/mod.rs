//! An exhaustive checker for the memory consistency model of the PTX ISA, with the generic and the async proxy.
//!
//! It tries every path of every thread, every write for each read, and every coherence and
//! Fence-SC order, and keeps what the axioms allow. Locations do not overlap. Loops are bounded: a
//! thread that would go round once more stalls there, and the execution counts as unfinished. If it only
//! polls, that is an outcome only where it has read the word's last value: else it would try again.

mod axioms;
mod events;
mod paths;
mod proxies;
mod relation;

use scope_advice_core::model::{AccessKind, ProxySpace, Scope, Semantics};
use std::collections::{BTreeMap, BTreeSet};

/// Where a thread runs. A block is numbered within its cluster, a cluster within its GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat {
    pub gpu: u8,
    pub cluster: u8,
    pub block: u8,
}

impl Seat {
    /// The narrowest scope that holds both.
    pub fn level_with(self, other: Seat) -> Scope {
        if self.gpu != other.gpu {
            Scope::Sys
        } else if self.cluster != other.cluster {
            Scope::Gpu
        } else if self.block != other.block {
            Scope::Cluster
        } else {
            Scope::Block
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Operand {
    Constant(i32),
    Register(usize),
}

/// How a write makes its value from its operand and the old value. A store is an exchange.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Update {
    Exchange,
    Add,
    Subtract,
    /// Writes the old value back if it is not this one.
    SwapIf(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Barrier {
    /// Block or cluster.
    pub scope: Scope,
    pub id: u32,
    /// It waits for each thread of its scope to arrive or exit, not only for those that use it.
    pub everyone: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Instruction {
    Add {
        result: usize,
        operand: Operand,
        constant: i32,
    },
    Access {
        kind: AccessKind,
        location: usize,
        /// `None` if it is weak.
        semantics: Option<Semantics>,
        update: Update,
        operand: Operand,
        result: Option<usize>,
    },
    Fence(Semantics),
    /// `bar.sync` is an arrival that releases, then a wait.
    Arrive {
        barrier: Barrier,
        releases: bool,
    },
    Wait(Barrier),
    ProxyFence(ProxySpace),
    /// Starts the bulk copy that names it.
    Issue,
    /// `wait_group 0`, for the thread's copies that have no mbarrier.
    WaitForCopies {
        source_only: bool,
    },
    /// Taken if `(left == right) == if_equal`.
    Jump {
        left: Operand,
        right: Operand,
        if_equal: bool,
        target: usize,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Thread {
    pub seat: Seat,
    /// The first value of each register.
    pub registers: Vec<i32>,
    pub instructions: Vec<Instruction>,
    pub start: Start,
}

/// What is not in any thread's program order runs as a thread of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Start {
    #[default]
    Launch,
    /// A bulk copy: a load and a store in the async proxy, and maybe an arrival at an mbarrier.
    Issue(Position),
    /// A block's exit, which overwrites its shared memory.
    BlockExit,
}

#[derive(Clone, Debug, Default)]
pub struct Code {
    pub threads: Vec<Thread>,
    /// The first value of each location.
    pub memory: Vec<i32>,
    /// The locations whose last value is part of the outcome.
    pub results: Vec<usize>,
    /// How many backward jumps a thread may take.
    pub retries: u32,
    /// The block that has each location, for those in shared memory.
    pub owners: BTreeMap<usize, Seat>,
    /// A proxy fence counts only in the block of the copy that it is for. The ISA does not say.
    pub strict_proxies: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Outcome {
    /// The threads that stalled in a loop or at a barrier.
    pub stalled: Vec<usize>,
    pub registers: Vec<Vec<i32>>,
    /// As in [`Code::results`]; empty if a thread stalled.
    pub memory: Vec<i32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub thread: usize,
    pub instruction: usize,
}

/// What a program can do, over all its executions.
#[derive(Debug, Default)]
pub struct Behaviour {
    pub outcomes: BTreeSet<Outcome>,
    /// Two accesses that are in a data race in some execution.
    pub race: Option<[Position; 2]>,
    /// The accesses, fences and barriers that some execution reaches.
    pub reached: BTreeSet<Position>,
}

#[derive(Clone, Copy)]
pub struct Limits {
    pub steps: u64,
    /// The outcomes of a racy program are then incomplete.
    pub stop_at_race: bool,
}

impl Limits {
    pub const NONE: Limits = Limits {
        steps: u64::MAX,
        stop_at_race: false,
    };
}

/// `None` if the program has too many events, or needs more steps than the limit.
pub fn explore(code: &Code, limits: Limits) -> Option<Behaviour> {
    let paths: Vec<_> = (0..code.threads.len())
        .map(|thread| paths::of_thread(code, thread))
        .collect();
    let mut search = axioms::Search::new(limits);
    let combinations: usize = paths.iter().map(Vec::len).product();
    for mut number in 0..combinations {
        let mut chosen = Vec::new();
        for choices in &paths {
            chosen.push(&choices[number % choices.len()]);
            number /= choices.len();
        }
        search.run(&events::Events::new(code, &chosen)?);
        if search.has_stopped() {
            break;
        }
    }
    search.finish()
}
