//! Guesses at how an index differs between neighbouring lanes. They only size the shadow.

use super::value::Exact;

/// From the first lane to the last.
fn span(stride: i64) -> Option<i64> {
    stride.checked_mul(31).filter(|span| *span >= 0)
}

/// A value is the same in all lanes if all that it comes from is.
pub fn uniform(first: Exact, second: Exact) -> Exact {
    first.with(second, |a, b| (a == 0 && b == 0).then_some(0))
}

pub fn masked(stride: i64, mask: i64) -> Option<i64> {
    match span(stride)? & mask {
        0 => Some(0),
        kept => (kept == span(stride)?).then_some(stride),
    }
}

pub fn divided(stride: i64, divisor: i64) -> Option<i64> {
    match span(stride)? < divisor {
        true => Some(0),
        false => (stride.checked_rem(divisor)? == 0).then(|| stride / divisor),
    }
}

pub fn remainder(stride: i64, divisor: i64) -> Option<i64> {
    (stride == 0 || span(stride)? < divisor).then_some(stride)
}

/// The factor of a shift by a literal.
pub fn power_of_two(bits: Option<i64>) -> Exact {
    let bits = bits.filter(|bits| (0..63).contains(bits));
    bits.map_or(Exact::Varies, |bits| Exact::Is(1 << bits))
}
