//! What is known of a register that may hold an address. Joining two values only ever loses knowledge.

use crate::code::ptx::isa::Extent;
use crate::code::ptx::syntax::StateSpace;

/// The windows of the generic address space that a value may point into. This part is a proof: an
/// access whose address has one window is taken to be in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Windows(u8);

impl Windows {
    /// No generic address.
    pub const NUMBER: Windows = Windows(1);
    pub const GLOBAL: Windows = Windows(2);
    pub const SHARED: Windows = Windows(4);
    pub const CLUSTER: Windows = Windows(8);
    /// Local, constant or parameter memory.
    pub const PRIVATE: Windows = Windows(16);
    /// A kernel's argument: a global address or a number.
    pub const ARGUMENT: Windows = Windows(32);
    pub const ANY: Windows = Windows(64);

    pub fn of(space: StateSpace) -> Windows {
        match space {
            StateSpace::Global => Windows::GLOBAL,
            StateSpace::Shared => Windows::SHARED,
            StateSpace::ClusterShared => Windows::CLUSTER,
            _ => Windows::PRIVATE,
        }
    }

    pub fn or(self, other: Windows) -> Windows {
        Windows(self.0 | other.0)
    }

    pub fn is_within(self, other: Windows) -> bool {
        self.0 != 0 && self.0 & !other.0 == 0
    }

    fn each(self) -> impl Iterator<Item = Windows> {
        (0..7)
            .map(move |bit| Windows(self.0 & (1 << bit)))
            .filter(|one| one.0 != 0)
    }

    fn plus(self, other: Windows) -> Windows {
        let global = Windows::GLOBAL.or(Windows::ARGUMENT);
        let sum = |left: Windows, right: Windows| match (left, right) {
            (Windows::NUMBER, only) | (only, Windows::NUMBER) => only,
            (Windows::ARGUMENT, base) | (base, Windows::ARGUMENT) if base.is_within(global) => base,
            _ => Windows::ANY,
        };
        let sums = self
            .each()
            .flat_map(|left| other.each().map(move |right| sum(left, right)));
        sums.fold(Windows::default(), Windows::or)
    }
}

/// Where an address starts from. This part is a guess.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Base {
    /// The eight bytes at this offset of a kernel parameter.
    Argument {
        index: u32,
        offset: u32,
    },
    /// The address of the kernel parameter with this index.
    Parameter(u32),
    ModuleVariable(usize),
    /// A function's own variable, by routine and symbol.
    Variable(usize, usize),
    Function(usize),
    /// The driver's own memory, such as the barrier of a cooperative launch.
    Driver,
    /// Read from memory.
    Untraced,
}

/// More candidates than this say nothing.
const MOST_BASES: usize = 32;

fn merge(bases: &mut Vec<Base>, more: &[Base]) {
    for &base in more {
        let is_full = bases.len() >= MOST_BASES && !matches!(base, Base::Function(_));
        let base = if is_full && !bases.contains(&base) {
            Base::Untraced
        } else {
            base
        };
        if let Err(at) = bases.binary_search(&base) {
            bases.insert(at, base);
        }
    }
}

/// A number that is the same in every definition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Exact {
    #[default]
    Undefined,
    Is(i64),
    Varies,
}

impl Exact {
    fn join(self, other: Exact) -> Exact {
        match (self, other) {
            (Exact::Undefined, only) | (only, Exact::Undefined) => only,
            _ if self == other => self,
            _ => Exact::Varies,
        }
    }

    pub fn with(self, other: Exact, combine: impl Fn(i64, i64) -> Option<i64>) -> Exact {
        match (self, other) {
            (Exact::Undefined, _) | (_, Exact::Undefined) => Exact::Undefined,
            (Exact::Is(left), Exact::Is(right)) => {
                combine(left, right).map_or(Exact::Varies, Exact::Is)
            }
            _ => Exact::Varies,
        }
    }
}

/// How far data from memory may move a value off a multiple of a line's bytes: by how many bits
/// it falls short of that alignment. `None` if the value does not depend on such data.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Skew(Option<u32>);

impl Skew {
    pub const ANY: Skew = Skew(Some(Extent::LINE_BYTES.ilog2()));

    pub fn times(self, factor: Exact) -> Skew {
        match factor {
            Exact::Undefined => Skew::default(),
            Exact::Is(by) => Skew(self.0.map(|bits| bits.saturating_sub(by.trailing_zeros()))),
            Exact::Varies => self,
        }
    }

    pub fn is_from_data(self) -> bool {
        self.0.is_some()
    }

    pub fn keeps_lines_whole(self) -> bool {
        self.0.is_none_or(|bits| bits == 0)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Value {
    pub windows: Windows,
    /// Bases that the code has used as addresses, in `cvta` or by taking one.
    pub pointers: Vec<Base>,
    /// Bases that are mere offsets once they are added to a pointer.
    pub operands: Vec<Base>,
    /// Some definition has none of `pointers` in it.
    pub may_lack_pointer: bool,
    /// The number itself, or for an address the distance from its base.
    pub offset: Exact,
    /// The difference between neighbouring lanes. A guess.
    pub stride: Exact,
    pub skew: Skew,
}

impl Value {
    pub fn number(offset: Exact, stride: Exact) -> Value {
        Value {
            windows: Windows::NUMBER,
            may_lack_pointer: true,
            offset,
            stride,
            ..Value::default()
        }
    }

    /// A number that is not known.
    pub fn varying(stride: Exact) -> Value {
        Value::number(Exact::Varies, stride)
    }

    pub fn address(windows: Windows, base: Base) -> Value {
        Value {
            windows,
            pointers: vec![base],
            may_lack_pointer: false,
            ..Value::number(Exact::Is(0), Exact::Is(0))
        }
    }

    /// A value that is wide enough to be any address.
    pub fn untraced(stride: Exact) -> Value {
        Value {
            windows: Windows::ANY,
            operands: vec![Base::Untraced],
            ..Value::varying(stride)
        }
    }

    pub fn join(mut self, other: &Value) -> Value {
        self.windows = self.windows.or(other.windows);
        self.offset = self.offset.join(other.offset);
        self.stride = self.stride.join(other.stride);
        self.skew = self.skew.max(other.skew);
        self.may_lack_pointer |= other.may_lack_pointer;
        merge(&mut self.pointers, &other.pointers);
        merge(&mut self.operands, &other.operands);
        self
    }

    /// A value that is made of this one and another.
    pub fn with_bases_of(mut self, other: &Value) -> Value {
        if !other.may_lack_pointer {
            self.operands.clear();
        }
        if self.may_lack_pointer {
            merge(&mut self.operands, &other.operands);
        }
        merge(&mut self.pointers, &other.pointers);
        self.skew = self.skew.max(other.skew);
        self.may_lack_pointer &= other.may_lack_pointer;
        self
    }

    pub fn plus(mut self, other: &Value) -> Value {
        self.windows = self.windows.plus(other.windows);
        self.offset = self.offset.with(other.offset, i64::checked_add);
        self.stride = self.stride.with(other.stride, i64::checked_add);
        self.with_bases_of(other)
    }

    pub fn negated(&self) -> Value {
        let negate = |exact: Exact| exact.with(Exact::Is(-1), i64::checked_mul);
        let mut negative = Value::number(negate(self.offset), negate(self.stride));
        negative.skew = self.skew;
        // An address minus this one could lead anywhere.
        negative.windows = match self.windows {
            Windows(0) | Windows::NUMBER => self.windows,
            _ => Windows::ANY,
        };
        negative
    }

    pub fn times(&self, other: &Value) -> Value {
        let stride = match (self.stride, other.stride) {
            (Exact::Undefined, _) | (_, Exact::Undefined) => Exact::Undefined,
            (Exact::Is(0), Exact::Is(0)) => Exact::Is(0),
            (stride, Exact::Is(0)) => stride.with(other.offset, i64::checked_mul),
            (Exact::Is(0), stride) => stride.with(self.offset, i64::checked_mul),
            _ => Exact::Varies,
        };
        Value {
            skew: (self.skew.times(other.offset)).max(other.skew.times(self.offset)),
            ..Value::number(self.offset.with(other.offset, i64::checked_mul), stride)
        }
    }

    /// The same value, now known to be an address in `windows`.
    pub fn as_address(&self, windows: Windows) -> Value {
        Value {
            windows,
            pointers: self.bases(),
            operands: Vec::new(),
            may_lack_pointer: false,
            ..*self
        }
    }

    /// Where the value may start from, if it is used as an address.
    pub fn bases(&self) -> Vec<Base> {
        let mut bases = self.pointers.clone();
        merge(&mut bases, &self.operands);
        bases
    }
}
