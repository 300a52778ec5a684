//! Symbolic values. Equal expressions have one number, so comparing two addresses is comparing numbers.
//!
//! An expression is a function of its leaves' latest values. A leaf is a phi or an instruction's result.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// A deeper expression, or one with more leaves, becomes a leaf itself.
const MOST_DEPTH: u32 = 24;
const MOST_LEAVES: usize = 12;

pub type Id = usize;
pub type Substitution = BTreeMap<Id, Id>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    /// Sign-extended from its width, so a true predicate is -1.
    Constant(i64),
    /// A kernel argument, a variable's address or a dimension: the same in all threads.
    Uniform(String),
    /// Such as `%tid.x`.
    Index(String),
    Leaf(Id),
    /// In 64 bits: multiples of other values, sorted, and a constant.
    Sum(Vec<(Id, i64)>, i64),
    Apply(Operation, Vec<Id>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Equal,
    Less {
        is_signed: bool,
        bits: u32,
    },
    /// Of a predicate.
    Not,
    And,
    Or,
    /// In 32 bits.
    ShiftLeft,
    /// The inputs are the two choices, and then the predicate.
    Select,
    /// Of fewer than 64 bits.
    Add {
        bits: u32,
    },
    Convert(Conversion),
    /// Any other function of its inputs, by its opcode.
    Other(Arc<str>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Conversion {
    pub is_signed: bool,
    pub from: u32,
    pub to: u32,
}

struct Entry {
    value: Value,
    /// Sorted.
    leaves: Vec<Id>,
    is_uniform: bool,
    depth: u32,
    users: Vec<Id>,
}

#[derive(Default)]
pub struct Values {
    entries: Vec<Entry>,
    ids: HashMap<Value, Id>,
}

pub fn sign_extend(value: i64, bits: u32) -> i64 {
    value << (64 - bits) >> (64 - bits)
}

pub fn zero_extend(value: i64, bits: u32) -> u64 {
    value as u64 & (u64::MAX >> (64 - bits))
}

impl Values {
    pub fn get(&self, id: Id) -> &Value {
        &self.entries[id].value
    }

    pub fn leaves(&self, id: Id) -> &[Id] {
        &self.entries[id].leaves
    }

    pub fn is_uniform(&self, id: Id) -> bool {
        self.entries[id].is_uniform
    }

    pub fn users(&self, id: Id) -> &[Id] {
        &self.entries[id].users
    }

    pub fn is_too_large(&self, id: Id) -> bool {
        self.entries[id].depth > MOST_DEPTH || self.leaves(id).len() > MOST_LEAVES
    }

    pub fn as_constant(&self, id: Id) -> Option<i64> {
        match self.get(id) {
            Value::Constant(value) => Some(*value),
            _ => None,
        }
    }

    pub fn constant(&mut self, value: i64) -> Id {
        self.intern(Value::Constant(value))
    }

    pub fn truth(&mut self, holds: bool) -> Id {
        self.constant(-i64::from(holds))
    }

    pub fn leaf(&mut self) -> Id {
        self.intern(Value::Leaf(self.entries.len()))
    }

    /// Notes that a leaf is made from a value.
    pub fn feed(&mut self, source: Id, leaf: Id) {
        self.entries[source].users.push(leaf);
    }

    pub fn intern(&mut self, value: Value) -> Id {
        if let Some(&id) = self.ids.get(&value) {
            return id;
        }
        let id = self.entries.len();
        let mut entry = Entry {
            leaves: Vec::from_iter(matches!(value, Value::Leaf(_)).then_some(id)),
            is_uniform: !matches!(value, Value::Leaf(_) | Value::Index(_)),
            depth: 0,
            users: Vec::new(),
            value: value.clone(),
        };
        let inputs = match &value {
            Value::Sum(terms, _) => terms.iter().map(|term| term.0).collect(),
            Value::Apply(_, inputs) => inputs.clone(),
            _ => Vec::new(),
        };
        for input in inputs {
            let input = &mut self.entries[input];
            input.users.push(id);
            entry.leaves.extend(&input.leaves);
            entry.is_uniform &= input.is_uniform;
            entry.depth = entry.depth.max(input.depth + 1);
        }
        entry.leaves.sort_unstable();
        entry.leaves.dedup();
        self.entries.push(entry);
        self.ids.insert(value, id);
        id
    }

    /// The value as a sum, whatever it is.
    pub fn terms(&self, id: Id) -> (Vec<(Id, i64)>, i64) {
        match self.get(id) {
            Value::Constant(constant) => (Vec::new(), *constant),
            Value::Sum(terms, constant) => (terms.clone(), *constant),
            _ => (vec![(id, 1)], 0),
        }
    }

    pub fn sum(&mut self, parts: &[(Id, i64)], mut constant: i64) -> Id {
        let mut factors = BTreeMap::<Id, i64>::new();
        for &(part, times) in parts {
            let (terms, own) = self.terms(part);
            constant = constant.wrapping_add(own.wrapping_mul(times));
            for (term, factor) in terms {
                let total = factors.entry(term).or_default();
                *total = total.wrapping_add(factor.wrapping_mul(times));
            }
        }
        let terms = Vec::from_iter(factors.into_iter().filter(|term| term.1 != 0));
        match (&terms[..], constant) {
            ([], _) => self.constant(constant),
            ([(only, 1)], 0) => *only,
            _ => self.intern(Value::Sum(terms, constant)),
        }
    }

    pub fn not(&mut self, predicate: Id) -> Id {
        self.apply(Operation::Not, vec![predicate])
    }

    pub fn apply(&mut self, operation: Operation, mut inputs: Vec<Id>) -> Id {
        use Operation::*;
        if matches!(operation, Equal | And | Or | Add { .. }) {
            inputs.sort_by_key(|&input| (self.as_constant(input).is_some(), input));
        }
        let known = Vec::from_iter(inputs.iter().map(|&input| self.as_constant(input)));
        let extend = |value, is_signed, bits| match is_signed {
            true => i128::from(value),
            false => i128::from(zero_extend(value, bits)),
        };
        match (&operation, &known[..]) {
            (Equal, [Some(a), Some(b)]) => self.truth(a == b),
            (&Less { is_signed, bits }, &[Some(a), Some(b)]) => {
                self.truth(extend(a, is_signed, bits) < extend(b, is_signed, bits))
            }
            (Not, [Some(a)]) => self.truth(*a == 0),
            (Not, _) => match self.get(inputs[0]) {
                Value::Apply(Not, inner) => inner[0],
                _ => self.intern(Value::Apply(operation, inputs)),
            },
            (And, [Some(a), Some(b)]) => self.constant(a & b),
            (Or, [Some(a), Some(b)]) => self.constant(a | b),
            (And, [_, Some(-1)]) | (Or | Add { .. }, [_, Some(0)]) => inputs[0],
            (And, [_, Some(0)]) | (Or, [_, Some(-1)]) => inputs[1],
            (Select, [_, _, Some(choice)]) => inputs[usize::from(*choice == 0)],
            (&Add { bits }, [Some(a), Some(b)]) => {
                self.constant(sign_extend(a.wrapping_add(*b), bits))
            }
            (Convert(it), &[Some(a)]) => {
                let wide = extend(sign_extend(a, it.from), it.is_signed, it.from);
                self.constant(sign_extend(wide as i64, it.to))
            }
            _ => self.intern(Value::Apply(operation, inputs)),
        }
    }

    /// Replaces all at once, and simplifies.
    pub fn substitute(&mut self, id: Id, with: &Substitution) -> Id {
        match with.is_empty() {
            true => id,
            false => self.rebuild(id, with, &mut HashMap::new()),
        }
    }

    fn rebuild(&mut self, id: Id, with: &Substitution, done: &mut HashMap<Id, Id>) -> Id {
        if let Some(&new) = with.get(&id).or(done.get(&id)) {
            return new;
        }
        let new = match self.get(id).clone() {
            Value::Sum(mut terms, constant) => {
                (terms.iter_mut()).for_each(|term| term.0 = self.rebuild(term.0, with, done));
                self.sum(&terms, constant)
            }
            Value::Apply(operation, mut inputs) => {
                (inputs.iter_mut()).for_each(|input| *input = self.rebuild(*input, with, done));
                self.apply(operation, inputs)
            }
            _ => id,
        };
        done.insert(id, new);
        new
    }

    /// Adds what follows from a predicate's value. False if that contradicts what is known.
    pub fn assume(&mut self, known: &mut Substitution, predicate: Id, holds: bool) -> bool {
        match (self.get(predicate).clone(), holds) {
            (Value::Constant(value), _) => (value != 0) == holds,
            (Value::Apply(Operation::Not, inputs), _) => self.assume(known, inputs[0], !holds),
            (Value::Apply(Operation::And, inputs), true)
            | (Value::Apply(Operation::Or, inputs), false) => {
                inputs.iter().all(|&input| self.assume(known, input, holds))
            }
            _ => {
                let truth = self.truth(holds);
                let old = known.insert(predicate, truth);
                old.is_none_or(|old| old == truth)
            }
        }
    }
}
