//! Which threads of a block take which branch, as far as the code says. Only the search for races
//! uses this.

use super::SiteId;
use serde::{Deserialize, Serialize};

/// Empty for machine code, where every thread seems to take every way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ThreadSelection {
    /// The branches' conditions and their parts. A term names only terms before it.
    pub terms: Vec<Term>,
    pub branches: Vec<ThreadBranch>,
    /// Branches that may single out threads in a way that their terms do not show. Sorted.
    pub unclear: Vec<SiteId>,
    /// Global accesses in which neighbouring lanes have words of their own. Sorted.
    pub per_lane: Vec<SiteId>,
    /// Those of them whose address also differs between blocks. Sorted.
    pub per_block: Vec<SiteId>,
    /// The kernel reads a thread's second or third index, so its blocks may not be one row.
    pub uses_rows: bool,
}

/// A branch on the thread's index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ThreadBranch {
    pub site: SiteId,
    /// An index into [`ThreadSelection::terms`].
    pub condition: u32,
    pub if_true: SiteId,
}

/// An integer, or a predicate as 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Term {
    Number(i64),
    /// `%tid`, by dimension.
    Thread(u8),
    /// `%ntid`, by dimension.
    BlockSize(u8),
    Lane,
    /// It needs more than the thread's index and the block's size.
    Open,
    Apply(Operator, u32, u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    Equal,
    Less,
    /// The left value's low bits, as many as the right one says, without a sign or with one.
    Unsigned,
    Signed,
}

impl Operator {
    /// `None` stands for a value that is not known.
    pub fn apply(self, left: Option<i64>, right: Option<i64>) -> Option<i64> {
        if self == Operator::And && (left == Some(0) || right == Some(0)) {
            return Some(0);
        }
        let (left, right) = (left?, right?);
        let bits = u32::try_from(right).ok().filter(|&bits| bits <= 64);
        let spare = bits.map(|bits| 64 - bits);
        match self {
            Operator::Add => Some(left.wrapping_add(right)),
            Operator::Subtract => Some(left.wrapping_sub(right)),
            Operator::Multiply => Some(left.wrapping_mul(right)),
            Operator::Divide => left.checked_div(right),
            Operator::Remainder => left.checked_rem(right),
            Operator::And => Some(left & right),
            Operator::Or => Some(left | right),
            Operator::Xor => Some(left ^ right),
            Operator::ShiftLeft => left.checked_shl(bits?),
            Operator::ShiftRight => left.checked_shr(bits?),
            Operator::Equal => Some((left == right).into()),
            Operator::Less => Some((left < right).into()),
            Operator::Unsigned => i64::try_from(left as u64 & u64::MAX.checked_shr(spare?)?).ok(),
            Operator::Signed => left.checked_shl(spare?)?.checked_shr(spare?),
        }
    }
}
