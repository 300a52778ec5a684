//! How addresses stand to each other: fields of one array, and a flag to its data.

use super::ssa::Ssa;
use super::values::{Id, Value, Values};
use crate::model::{Field, Relation, gcd};
use std::collections::{BTreeSet, HashMap};

/// With a larger ratio of strides, two addresses might agree only by overflow.
const MOST_STRIDE: i64 = 1 << 14;

/// Numbers the relations of one kernel.
#[derive(Default)]
pub struct Relations(HashMap<(i64, i64, Id), u32>);

impl Relations {
    fn number(&mut self, rule: (i64, i64, Id)) -> u32 {
        let fresh = self.0.len() as u32;
        *self.0.entry(rule).or_insert(fresh)
    }

    /// The rule by which each word of data has its own flag, or all have this one.
    pub fn of_lock(&mut self, values: &mut Values, data: Id, lock: Id) -> Option<Relation> {
        match data != lock && values.is_uniform(lock) {
            true => Some(Relation::Fixed(self.number((0, 0, lock)))),
            false => self.paired(values, data, lock),
        }
    }

    /// `times * data - over * flag` must be the same in all threads.
    pub fn paired(&mut self, values: &mut Values, data: Id, flag: Id) -> Option<Relation> {
        if data == flag {
            return Some(Relation::Same);
        }
        let stride = |address| {
            let (terms, _) = values.terms(address);
            terms
                .iter()
                .find(|(term, _)| !values.is_uniform(*term))
                .map_or(1, |&(_, factor)| factor)
        };
        let (times, over) = (stride(flag), stride(data));
        let fits = |it: i64| (1..=MOST_STRIDE).contains(&it);
        let common = gcd(times.unsigned_abs(), over.unsigned_abs()) as i64;
        let (times, over) = (times.checked_div(common)?, over.checked_div(common)?);
        (fits(times) && fits(over)).then_some(())?;
        let rest = values.sum(&[(data, times), (flag, -over)], 0);
        (values.is_uniform(rest)).then(|| Relation::Paired(self.number((times, over, rest))))
    }
}

/// A pointer that steps through a loop is followed back to where it starts.
pub fn field(ssa: &Ssa, phis: &HashMap<Id, &[Id]>, address: Id) -> Option<Field> {
    let (mut pending, mut seen) = (vec![address], BTreeSet::new());
    let (mut start, mut stride, mut first_offset) = (None, 0, None);
    while let Some(value) = pending.pop() {
        let (terms, constant) = ssa.values.terms(value);
        let (bases, steps): (Vec<_>, Vec<_>) = terms.into_iter().partition(|it| it.1 == 1);
        let [(base, _)] = bases[..] else { return None };
        stride = steps
            .iter()
            .fold(stride, |all, it| gcd(all, it.1.unsigned_abs()));
        let offset = first_offset.map_or(0, |_| constant);
        first_offset.get_or_insert(constant);
        if let Some(inputs) = phis.get(&base) {
            stride = gcd(stride, offset.unsigned_abs());
            if seen.insert(base) {
                pending.extend(*inputs);
            }
        } else {
            let (origin, known) = *start.get_or_insert((base, offset));
            (origin == base && matches!(ssa.values.get(base), Value::Uniform(_))).then_some(())?;
            stride = gcd(stride, known.abs_diff(offset));
        }
    }
    let (origin, offset) = start?;
    Some(Field {
        origin: origin as u32,
        offset: offset.checked_add(first_offset?)?,
        stride,
    })
}
