//! The programs of the property test: short lists of statements that are easy to mutate and shrink.

use crate::checker::{Seat, Update};
use scope_advice_core::model::{AccessKind, Order, ProxySpace, Scope, Semantics, Strength};

#[derive(Clone, Debug, PartialEq)]
pub struct Program {
    pub threads: Vec<Thread>,
    pub knowledge: Knowledge,
    /// Statements of one line in different threads are one site, not copies.
    pub shared_code: bool,
    /// Accesses use generic addresses.
    pub generic: bool,
    /// A thread may go round a spin once more, instead of stalling at its first failure.
    pub retry: bool,
    /// A block's exit overwrites its distributed shared memory.
    pub exits: bool,
    /// As [`crate::checker::Code::strict_proxies`].
    pub strict_proxies: bool,
    /// Each global word is in an allocation of its own.
    pub allocations: bool,
}

/// What the recording tells the analysis.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Knowledge {
    Recorded,
    /// Words shared cells of the shadow.
    Coarse,
    /// Each cluster is a kernel in a stream of its own.
    Streams,
    /// The same, and only the first launch is recorded.
    FirstStream,
    /// The recorder does not see the words of every other plain class.
    UnseenCopies,
    /// The code alone.
    Inspected,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Thread {
    pub seat: Seat,
    pub statements: Vec<Statement>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Statement {
    /// `None` gives it a source line of its own.
    pub line: Option<u32>,
    pub action: Action,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Access(Access),
    Fence(Semantics),
    Barrier(Barrier),
    Hopper(Hopper),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hopper {
    ProxyFence(ProxySpace),
    /// A bulk copy. It arrives at the mbarrier if it has one, and else joins the thread's group.
    Copy {
        to: Variable,
        from: Variable,
        barrier: Option<Variable>,
    },
    WaitForCopies {
        source_only: bool,
    },
    /// `if (threadIdx.x == 0)`. Where threads share code and part here, the first of them is thread 0.
    Fork,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Access {
    pub kind: AccessKind,
    pub variable: Variable,
    pub strength: Strength,
    pub update: Update,
    pub operand: i32,
    pub usage: Usage,
}

/// What becomes of the value that an access reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Usage {
    Unused,
    /// It is part of the outcome, as it is in the next two.
    Kept,
    /// Unless it is `value`, go back to `repeats` statements before the access.
    Until {
        value: i32,
        repeats: usize,
    },
    /// Unless it is `value`, skip `guards` statements. To skip all is to exit early.
    If {
        value: i32,
        guards: usize,
    },
    /// Spin until it is not zero.
    UntilSet(Then),
    /// It serves only the thread's next wait for a ticket, and is no part of the outcome.
    Ticket,
    UntilTicket,
}

/// What becomes of the value that ended a spin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Then {
    Unused,
    Kept,
    If { value: i32, guards: usize },
}

impl Usage {
    /// Whether it is one of the forms that only kernels with protocols have.
    pub fn is_of_a_protocol(self) -> bool {
        matches!(
            self,
            Usage::UntilSet(_) | Usage::Ticket | Usage::UntilTicket
        )
    }

    /// Whether it spins on this access alone, with no value of its own to wait for.
    pub fn spins_openly(self) -> bool {
        matches!(self, Usage::UntilSet(_) | Usage::UntilTicket)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Barrier {
    /// `__syncthreads()`.
    Block,
    /// For the threads of the block that use this id.
    Named {
        id: u32,
        waits: bool,
    },
    /// For the threads of the block that use it.
    Warp,
    ClusterArrive {
        releases: bool,
    },
    ClusterWait,
}

/// The letter tells where it lives: see [`Variable::home`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Variable(pub char);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Home {
    Global,
    /// One half of a global word.
    GlobalHalf,
    /// Each block has its own.
    Shared,
    /// In the shared memory of the cluster's first block, or for a capital letter of its second.
    Distributed,
}

impl Variable {
    pub fn home(self) -> Home {
        match self.0 {
            'p' | 'q' => Home::GlobalHalf,
            's' | 't' | 'm' => Home::Shared,
            'd' | 'e' | 'n' | 'D' | 'N' => Home::Distributed,
            _ => Home::Global,
        }
    }

    pub fn first_value(self) -> i32 {
        (self.0 == 'u').into()
    }

    pub fn is_global(self) -> bool {
        matches!(self.home(), Home::Global | Home::GlobalHalf)
    }

    /// A reduction on it is an arrival, a load a wait.
    pub fn is_mbarrier(self) -> bool {
        matches!(self.0, 'm' | 'n' | 'N')
    }

    /// Threads for which this is equal name the same location.
    pub fn instance(self, seat: Seat) -> (Variable, Seat) {
        let owner = match self.home() {
            Home::Global | Home::GlobalHalf => Seat::default(),
            Home::Shared => seat,
            Home::Distributed => Seat {
                block: self.0.is_uppercase().into(),
                ..seat
            },
        };
        (self, owner)
    }
}

impl Access {
    /// Whether PTX has such an instruction.
    fn is_valid(&self) -> bool {
        let order = match self.strength {
            Strength::Scoped(semantics) => Some(semantics.order),
            Strength::Plain | Strength::Volatile => None,
        };
        let is_update = matches!(self.kind, AccessKind::Atomic | AccessKind::Reduction);
        let fits_mbarrier = matches!(self.strength, Strength::Scoped(own) if own.scope <= Scope::Cluster)
            && match self.kind {
                AccessKind::Load => self.usage != Usage::Unused,
                AccessKind::Reduction => self.update == Update::Add,
                AccessKind::Store | AccessKind::Atomic => false,
            };
        order.is_none_or(|order| orders_for(Some(self.kind)).contains(&order))
            && (order.is_some() || !is_update)
            && (self.kind.reads() || self.usage == Usage::Unused)
            && (self.kind != AccessKind::Reduction || self.update == Update::Add)
            && (fits_mbarrier || !self.variable.is_mbarrier())
    }
}

/// The orders that PTX has for a kind of access, or for a fence.
pub fn orders_for(kind: Option<AccessKind>) -> &'static [Order] {
    use Order::*;
    match kind {
        None => &[Acquire, Release, AcqRel, Sc],
        Some(AccessKind::Load) => &[Relaxed, Acquire],
        Some(AccessKind::Store | AccessKind::Reduction) => &[Relaxed, Release],
        Some(AccessKind::Atomic) => &[Relaxed, Acquire, Release, AcqRel],
    }
}

impl From<Action> for Statement {
    fn from(action: Action) -> Statement {
        Statement { line: None, action }
    }
}

impl Action {
    pub fn access(&self) -> Option<&Access> {
        match self {
            Action::Access(access) => Some(access),
            _ => None,
        }
    }

    /// Of a fence, a scoped access or an mbarrier's operation.
    pub fn semantics(mut self) -> Option<Semantics> {
        self.semantics_mut().copied()
    }

    pub fn semantics_mut(&mut self) -> Option<&mut Semantics> {
        match self {
            Action::Fence(semantics) => Some(semantics),
            Action::Access(Access {
                strength: Strength::Scoped(semantics),
                ..
            }) => Some(semantics),
            _ => None,
        }
    }

    pub fn orders(&self) -> &'static [Order] {
        orders_for(self.access().map(|access| access.kind))
    }
}

impl Thread {
    /// Where the thread goes if the value read by this statement is not the one it wants.
    pub fn branch(&self, index: usize) -> Option<(i32, usize)> {
        match self.statements[index].action.access()?.usage {
            Usage::Until { value, repeats } => Some((value, index.saturating_sub(repeats))),
            Usage::If { value, guards } | Usage::UntilSet(Then::If { value, guards }) => {
                Some((value, self.statements.len().min(index + 1 + guards)))
            }
            _ => None,
        }
    }

    /// Removes a statement, and keeps each branch and loop around the same others.
    pub fn remove(&mut self, removed: usize) {
        for (index, statement) in self.statements.iter_mut().enumerate() {
            let Action::Access(Access { usage, .. }) = &mut statement.action else {
                continue;
            };
            match usage {
                Usage::Until { repeats, .. } if removed < index && index - removed <= *repeats => {
                    *repeats -= 1
                }
                Usage::If { guards, .. } | Usage::UntilSet(Then::If { guards, .. })
                    if index < removed && removed - index <= *guards =>
                {
                    *guards -= 1
                }
                _ => {}
            }
        }
        self.statements.remove(removed);
    }

    /// Puts a statement before another, within the branches and loops that hold that one.
    pub fn insert(&mut self, at: usize, action: Action) {
        for (index, statement) in self.statements.iter_mut().enumerate() {
            match &mut statement.action {
                Action::Access(Access {
                    usage: Usage::Until { repeats, .. },
                    ..
                }) if at <= index && index - at <= *repeats => *repeats += 1,
                Action::Access(Access {
                    usage: Usage::If { guards, .. } | Usage::UntilSet(Then::If { guards, .. }),
                    ..
                }) if index < at && at - index <= *guards => *guards += 1,
                _ => {}
            }
        }
        self.statements.insert(at, action.into());
    }

    /// No loop has a copy in it.
    fn issues_once(&self) -> bool {
        (0..self.statements.len()).all(|index| {
            let first = self.branch(index).map_or(index, |it| it.1.min(index));
            !self.statements[first..index]
                .iter()
                .any(|it| matches!(it.action, Action::Hopper(_)))
        })
    }

    /// Each ticket is drawn just before its wait.
    fn pairs_tickets(&self) -> bool {
        let usage = |index: usize| Some(self.statements.get(index)?.action.access()?.usage);
        (0..=self.statements.len()).all(|index| {
            (usage(index.wrapping_sub(1)) == Some(Usage::Ticket))
                == (usage(index) == Some(Usage::UntilTicket))
        })
    }

    /// Each arrival at the cluster barrier is waited for before the next, on every path.
    fn pairs_cluster_barriers(&self) -> bool {
        let mut is_pending = vec![false];
        for statement in &self.statements {
            let pending = is_pending[is_pending.len() - 1];
            is_pending.push(match statement.action {
                Action::Barrier(Barrier::ClusterArrive { .. }) if pending => return false,
                Action::Barrier(Barrier::ClusterWait) if !pending => return false,
                Action::Barrier(Barrier::ClusterArrive { .. } | Barrier::ClusterWait) => !pending,
                _ => pending,
            });
        }
        let end = self.statements.len();
        (0..end).all(|index| {
            let target = self.branch(index).map(|(_, target)| target);
            target.is_none_or(|target| target == end || is_pending[target] == is_pending[index])
        })
    }
}

/// A statement: its thread, and its index there.
pub type Spot = (usize, usize);

impl Program {
    pub fn new(threads: Vec<Thread>) -> Program {
        Program {
            threads,
            knowledge: Knowledge::Recorded,
            shared_code: false,
            generic: false,
            retry: false,
            exits: false,
            strict_proxies: false,
            allocations: false,
        }
    }

    pub fn spots(&self) -> Vec<Spot> {
        let threads = self.threads.iter().enumerate();
        threads
            .flat_map(|(id, thread)| (0..thread.statements.len()).map(move |index| (id, index)))
            .collect()
    }

    pub fn at(&self, (thread, index): Spot) -> &Statement {
        &self.threads[thread].statements[index]
    }

    pub fn at_mut(&mut self, (thread, index): Spot) -> &mut Statement {
        &mut self.threads[thread].statements[index]
    }

    /// Lines that are not named count from 100 in the first thread, from 200 in the second, and so on.
    pub fn line(&self, (thread, index): Spot) -> u32 {
        self.at((thread, index))
            .line
            .unwrap_or(((thread + 1) * 100 + index) as u32)
    }

    pub fn is_valid(&self) -> bool {
        let is_valid = |statement: &Statement| match statement.action {
            Action::Access(access) => access.is_valid(),
            Action::Fence(semantics) => semantics.order != Order::Relaxed,
            Action::Hopper(Hopper::Copy { to, from, barrier }) => {
                let is_data = |it: Variable| !it.is_mbarrier() && it.home() != Home::GlobalHalf;
                let owner = |it: Variable| {
                    it.instance(Seat {
                        block: 2,
                        ..Seat::default()
                    })
                    .1
                };
                let ends = barrier.map_or(to.is_global(), |it| {
                    it.is_mbarrier() && owner(it) == owner(to) && !to.is_global()
                });
                is_data(to)
                    && is_data(from)
                    && ends
                    && (from.home() == Home::Shared || (from.is_global() && barrier.is_some()))
                    && to != from
            }
            Action::Barrier(_) | Action::Hopper(_) => true,
        };
        let mut threads = self.threads.iter();
        threads.all(|thread| {
            thread.statements.iter().all(is_valid)
                && thread.pairs_cluster_barriers()
                && thread.pairs_tickets()
                && thread.issues_once()
        })
    }
}
