//! What an instruction does to memory and to control flow, before addresses are traced.

use crate::code::ptx::syntax::StateSpace;
use crate::model::{AccessKind, Op, Strength};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Effect {
    /// In order. None for an instruction that only computes.
    Steps(Vec<Step>),
    /// To one of these statements.
    Branch(Vec<usize>),
    /// The operand that names the callee. The results come before it and the arguments after.
    Call {
        callee: usize,
    },
    Return,
    Exit,
    Trap,
}

impl Effect {
    pub fn steps(&self) -> &[Step] {
        match self {
            Effect::Steps(steps) => steps,
            _ => &[],
        }
    }

    pub fn touches(&self) -> impl Iterator<Item = &Touch> {
        self.steps().iter().filter_map(|step| match step {
            Step::Touch(touch) => Some(touch),
            _ => None,
        })
    }

    /// The first access whose state space is global or generic.
    pub fn global_touch(&self) -> Option<&Touch> {
        (self.touches()).find(|it| matches!(it.space, None | Some(StateSpace::Global)))
    }

    /// Whether the next statement follows once it has run.
    pub fn goes_on(&self) -> bool {
        matches!(self, Effect::Steps(_) | Effect::Call { .. })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Touch(Touch),
    /// Asynchronous copies may end here.
    Await(Completion),
    /// A fence, a barrier or something opaque.
    Other(Op),
}

pub const WARP: Step = Step::Other(Op::WARP_BARRIER);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    pub kind: AccessKind,
    /// `None` for a generic address.
    pub space: Option<StateSpace>,
    pub strength: Strength,
    /// The operand that holds the address.
    pub address: usize,
    pub extent: Extent,
    pub completion: Option<Completion>,
}

/// The bytes that an access covers. Numbers of type `usize` are operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Bytes(u32),
    /// No bytes if the predicate `ignore` is set.
    BytesUnless {
        bytes: u32,
        ignore: usize,
    },
    /// As many as the operand says.
    Sized {
        size: usize,
        at_most: Option<u32>,
    },
    /// A tensor map or a cache line.
    Line,
    Rows {
        rows: u32,
        row_bytes: u32,
        element_bits: u32,
        /// In elements. Without it the rows adjoin.
        stride: Option<usize>,
    },
    Tensor {
        whole: bool,
    },
    /// There is no address to record: a matrix in shared memory, tensor memory, or a signal to another grid.
    Unaddressed,
}

impl Extent {
    pub const LINE_BYTES: u32 = 128;

    /// The bytes for each thread, where threads have their own.
    pub fn width(self) -> Option<u32> {
        match self {
            Extent::Bytes(bytes) | Extent::BytesUnless { bytes, .. } => Some(bytes),
            Extent::Sized { at_most, .. } => at_most,
            _ => None,
        }
    }
}

/// How a thread learns that an asynchronous operation has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Completion {
    CopyGroup,
    BulkGroup,
    MatrixGroup,
    /// `tcgen05.wait::ld` and `tcgen05.wait::st`.
    TensorLoads,
    TensorStores,
    Mbarrier,
}

impl Touch {
    pub fn plain(
        kind: AccessKind,
        space: Option<StateSpace>,
        address: usize,
        extent: Extent,
    ) -> Touch {
        Touch {
            kind,
            space,
            strength: Strength::Plain,
            address,
            extent,
            completion: None,
        }
    }

    pub fn until(self, completion: Completion) -> Touch {
        Touch {
            completion: Some(completion),
            ..self
        }
    }

    pub fn with(self, strength: Strength) -> Touch {
        Touch { strength, ..self }
    }
}

impl Step {
    pub fn opaque(what: impl Into<String>) -> Step {
        Step::Other(Op::Opaque(what.into()))
    }

    /// A lane's part of a warp's access may follow or precede what any other lane does.
    pub fn by_warp(self) -> Vec<Step> {
        vec![WARP, self, WARP]
    }
}
