//! What a thread is sure to have done before an access: taken a lock, passed a wait, or stored data.

use super::addresses::Relations;
use super::history::{Outcome, Sought, on_every_path};
use super::ssa::{Item, Ssa};
use super::values::{Id, Operation, Value, Values, zero_extend};
use super::waits::Spin;
use super::walk::{End, Path, to_next_effect};
use crate::model::{Access, AtomicOp, Earlier, Relation, Until, Written};
use std::collections::BTreeSet;

/// The most locks, or stores, that are tried for one access. Those nearest before it go first.
const MOST_CANDIDATES: usize = 8;

pub struct Links<'a> {
    pub ssa: &'a mut Ssa,
    /// For each access, with its wait filled in.
    pub ops: &'a [Access],
    pub spins: &'a [Spin],
    pub relations: Relations,
}

fn earlier(ssa: &Ssa, accesses: BTreeSet<usize>, relation: Relation) -> Earlier {
    let sites = accesses.into_iter().map(|it| ssa.accesses[it].site);
    Earlier {
        sites: sites.collect(),
        relation,
    }
}

impl Links<'_> {
    /// The relations that some of the chosen accesses have to this one.
    fn candidates(
        &mut self,
        access: usize,
        is_chosen: impl Fn(&Access) -> bool,
        relate: impl Fn(&mut Relations, &mut Values, Id, Id) -> Option<Relation>,
    ) -> Vec<Relation> {
        let (address, mut found) = (self.ssa.accesses[access].address, Vec::new());
        for other in (0..access).rev().chain(access + 1..self.ops.len()) {
            let theirs = self.ssa.accesses[other].address;
            if found.len() < MOST_CANDIDATES
                && is_chosen(&self.ops[other])
                && let Some(relation) =
                    relate(&mut self.relations, &mut self.ssa.values, address, theirs)
                && !found.contains(&relation)
            {
                found.push(relation);
            }
        }
        // An address may reach its use through a phi, and then looks unrelated here.
        found.extend((!found.contains(&Relation::Same)).then_some(Relation::Same));
        found
    }

    pub fn held_locks(&mut self, access: usize) -> Vec<Earlier> {
        let ops = self.ops;
        let takes = |op: &Access| op.lock_values().is_some();
        if ops[access].wait().is_some() || !ops.iter().any(takes) {
            return Vec::new();
        }
        let candidates = self.candidates(access, takes, Relations::of_lock);
        let held = candidates.into_iter().filter_map(|relation| {
            let sought = Sought::at(self.ssa, access);
            let found = on_every_path(self.ssa, access, sought, |ssa, other, sought| {
                let address = ssa.accesses[other].address;
                let data = sought.values[0];
                let own = self.relations.of_lock(&mut ssa.values, data, address);
                let may_free = ops[other].kind.writes() && ops[other].operands.value.is_some();
                // A noted write frees the lock at its address, so that take is used up.
                match (takes(&ops[other]), own == Some(relation)) {
                    (true, is_ours) if sought.notes.remove(&address) && is_ours => Outcome::Fails,
                    (true, true) => Outcome::Found,
                    (false, true) if may_free => Outcome::Fails,
                    (false, false) if may_free && !ops[other].value_used => Outcome::Note(address),
                    _ => Outcome::Pass,
                }
            });
            Some(earlier(self.ssa, found?, relation))
        });
        held.collect()
    }

    pub fn passed_waits(&mut self, access: usize) -> Vec<Earlier> {
        let spins = self.spins.iter();
        let spins =
            spins.filter(|it| self.ops[it.tries[0]].only_reads() && !it.tries.contains(&access));
        let passed = spins.filter_map(|spin| {
            let (sought, mut relation) = (Sought::at(self.ssa, access), None);
            let found = on_every_path(self.ssa, access, sought, |ssa, other, sought| {
                if !spin.tries.contains(&other) {
                    return Outcome::Pass;
                }
                let flag = ssa.accesses[other].address;
                let data = sought.values[0];
                match self.relations.paired(&mut ssa.values, data, flag) {
                    Some(own) if *relation.get_or_insert(own) == own => Outcome::Found,
                    _ => Outcome::Fails,
                }
            });
            Some(earlier(self.ssa, found?, relation?))
        });
        passed.collect()
    }

    /// The constants that a store may write: one, or a choice of two.
    pub fn written(&mut self, access: usize) -> Option<Vec<Written>> {
        let stored = self.ssa.accesses[access].stored?;
        let bits = self.ops[access].width? * 8;
        let cases = match self.ssa.values.get(stored) {
            Value::Apply(Operation::Select, it) => {
                vec![(it[0], Some((it[2], true))), (it[1], Some((it[2], false)))]
            }
            _ => vec![(stored, None)],
        };
        let written = cases.into_iter().map(|(value, choice)| {
            let value = zero_extend(self.ssa.values.as_constant(value)?, bits);
            let mut sought = Sought::at(self.ssa, access);
            if let Some((predicate, holds)) = choice {
                self.ssa.values.assume(&mut sought.known, predicate, holds);
            }
            let after_stores = self.stores_before(access, &sought);
            Some(Written {
                value,
                after_stores,
            })
        });
        written.collect()
    }

    fn stores_before(&mut self, access: usize, sought: &Sought) -> Vec<Earlier> {
        let relate = |relations: &mut Relations, values: &mut Values, flag, data| {
            relations.paired(values, data, flag)
        };
        let candidates = self.candidates(access, Access::only_stores, relate);
        let stores = candidates.into_iter().filter_map(|relation| {
            let found = on_every_path(self.ssa, access, sought.clone(), |ssa, other, sought| {
                let data = ssa.accesses[other].address;
                match self.ops[other].only_stores()
                    && self
                        .relations
                        .paired(&mut ssa.values, data, sought.values[0])
                        == Some(relation)
                {
                    true => Outcome::Found,
                    false => Outcome::Pass,
                }
            });
            Some(earlier(self.ssa, found?, relation))
        });
        stores.collect()
    }

    /// Whether it stores one more than the thread has waited for there, for the first time since.
    pub fn is_successor(&mut self, access: usize) -> Option<()> {
        let mut sought = Sought::at(self.ssa, access);
        sought.values.push(self.ssa.accesses[access].stored?);
        let bits = self.ops[access].width? * 8;
        let found = on_every_path(self.ssa, access, sought, |ssa, other, sought| {
            if ssa.accesses[other].address != sought.values[0] {
                return Outcome::Pass;
            }
            let spin = self.spins.iter().find(|it| it.tries.contains(&other));
            let spin = spin.filter(|it| matches!(it.until, Until::Equals(_)));
            let values = &mut ssa.values;
            let one = values.constant(1);
            let next = spin.map(|it| match bits {
                64 => values.sum(&[(it.bound, 1)], 1),
                _ => values.apply(Operation::Add { bits }, vec![it.bound, one]),
            });
            match next == Some(sought.values[1]) {
                true => Outcome::Found,
                false => Outcome::Fails,
            }
        });
        found.map(drop)
    }

    /// The wait for which this access draws a number, if the number has no other use.
    pub fn ticket_for(&mut self, access: usize, successors: &[usize]) -> Option<Earlier> {
        let (op, draw) = (&self.ops[access], self.ssa.accesses[access]);
        (op.operation == Some(AtomicOp::Add) && op.operands.value == Some(1)).then_some(())?;
        let spin = self.spins.iter().find(|it| Some(it.bound) == draw.result)?;
        let paths = to_next_effect(self.ssa, Path::after(self.ssa, access))?;
        let waits = |end: &End| matches!(end, End::At(Item::Access(it)) if spin.tries.contains(it));
        paths.iter().all(|(_, end)| waits(end)).then_some(())?;
        let is_successor =
            |item: &Item| matches!(item, Item::Access(it) if successors.contains(it));
        for value in self.ssa.made_from(vec![spin.bound], &spin.tests) {
            let mut takers = self.ssa.takers.get(&value).into_iter().flatten();
            (!self.ssa.branches.contains_key(&value) && takers.all(is_successor)).then_some(())?;
        }
        let served = self.ssa.accesses[spin.tries[0]].address;
        let relation = self
            .relations
            .paired(&mut self.ssa.values, draw.address, served)?;
        let tries = spin.tries.iter().copied().collect();
        Some(earlier(self.ssa, tries, relation))
    }
}
