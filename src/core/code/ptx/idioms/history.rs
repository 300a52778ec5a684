//! Follows a thread backwards from an access, to show that it has made another one on every path.

use super::ssa::{Item, Ssa};
use super::values::{Id, Substitution};
use super::walk::phi_inputs;
use std::collections::{BTreeSet, HashSet};

/// An address that moves in a loop has a new form in each round.
const MOST_VISITS: usize = 200;
const MOST_NOTES: usize = 8;

pub enum Outcome {
    Found,
    Fails,
    Pass,
    /// Pass, and follow this address too.
    Note(Id),
}

/// What the search carries, in terms of the leaves where it stands.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Sought {
    /// The later access's address, and whatever else the caller follows.
    pub values: Vec<Id>,
    pub notes: BTreeSet<Id>,
    /// What must hold for the thread to get to the later access.
    pub known: Substitution,
}

impl Sought {
    /// For the address of an access, under the branches that lead to it.
    pub fn at(ssa: &mut Ssa, access: usize) -> Sought {
        let mut known = Substitution::new();
        for block in Vec::from_iter(ssa.dominators(ssa.accesses[access].block)) {
            if let [from] = ssa.blocks[block].before[..]
                && let Some(condition) = ssa.blocks[from].condition
            {
                let holds = ssa.blocks[from].next[0] == block;
                ssa.values.assume(&mut known, condition, holds);
            }
        }
        Sought {
            values: vec![ssa.accesses[access].address],
            notes: BTreeSet::new(),
            known,
        }
    }

    /// False if a followed value cannot be named before the leaf is defined.
    fn forget(&mut self, ssa: &Ssa, leaf: Id) -> bool {
        let is_free = |id: &Id| !ssa.values.leaves(*id).contains(&leaf);
        self.notes.retain(is_free);
        self.known.retain(|id, _| is_free(id));
        self.values.iter().all(is_free)
    }

    /// `None` if no thread takes this edge on its way to the later access.
    fn across(&self, ssa: &mut Ssa, from: usize, to: usize) -> Option<Sought> {
        let inputs = Substitution::from_iter(phi_inputs(ssa, from, to));
        let values = &mut ssa.values;
        let mut known = Substitution::new();
        for (&predicate, &truth) in &self.known {
            let earlier = values.substitute(predicate, &inputs);
            let holds = values.as_constant(truth) != Some(0);
            // A test of a loop's counter would have a new form in each round.
            let is_fixed = |leaf| !inputs.contains_key(leaf);
            if earlier == predicate || values.leaves(earlier).iter().all(is_fixed) {
                values.assume(&mut known, earlier, holds).then_some(())?;
            }
        }
        if let Some(condition) = ssa.blocks[from].condition {
            let holds = ssa.blocks[from].next[0] == to;
            let condition = values.substitute(condition, &known);
            if !values.assume(&mut known.clone(), condition, holds) {
                return None;
            }
        }
        let mut earlier = |&id: &Id| values.substitute(id, &inputs);
        Some(Sought {
            values: self.values.iter().map(&mut earlier).collect(),
            notes: self.notes.iter().map(&mut earlier).collect(),
            known,
        })
    }
}

/// The accesses that `check` found, if every path has one.
pub fn on_every_path(
    ssa: &mut Ssa,
    access: usize,
    sought: Sought,
    mut check: impl FnMut(&mut Ssa, usize, &mut Sought) -> Outcome,
) -> Option<BTreeSet<usize>> {
    let start = ssa.accesses[access];
    let mut open = vec![(start.block, start.position, sought)];
    let (mut seen, mut found) = (HashSet::new(), BTreeSet::new());
    'paths: while let Some((block, end, mut sought)) = open.pop() {
        ssa.take_step()?;
        (seen.len() < MOST_VISITS + 2 * ssa.blocks.len()).then_some(())?;
        for position in (0..end).rev() {
            match ssa.blocks[block].items[position] {
                Item::Defines(leaf) => sought.forget(ssa, leaf).then_some(())?,
                Item::Effect(_) => {}
                Item::Access(earlier) => match check(ssa, earlier, &mut sought) {
                    Outcome::Found => {
                        found.insert(earlier);
                        continue 'paths;
                    }
                    Outcome::Fails => return None,
                    Outcome::Pass => {}
                    Outcome::Note(address) => _ = sought.notes.insert(address),
                },
            }
        }
        let mut followed = sought.values.iter().chain(&sought.notes);
        let is_small = followed.all(|&it| !ssa.values.is_too_large(it));
        (block != 0 && is_small && sought.notes.len() <= MOST_NOTES).then_some(())?;
        for from in ssa.blocks[block].before.clone() {
            if let Some(earlier) = sought.across(ssa, from, block)
                && seen.insert((from, earlier.clone()))
            {
                open.push((from, ssa.blocks[from].items.len(), earlier));
            }
        }
    }
    Some(found).filter(|it| !it.is_empty())
}
