//! Follows a thread forwards from an access, with what it has learned on the way.

use super::ssa::{Item, Ssa};
use super::values::{Id, Substitution};
use std::collections::HashSet;

/// More paths than this to the next effect are no spin.
const MOST_PATHS: usize = 64;

/// A path that has no effect. Its expressions are in terms of the leaves at its start.
#[derive(Clone, Default)]
pub struct Path {
    /// The leaves that got new values.
    pub changed: Substitution,
    pub known: Substitution,
    /// The branches that could have gone either way: their blocks and conditions, and the way taken.
    pub choices: Vec<(usize, Id, bool)>,
    /// The blocks that it left by a branch.
    pub branched: Vec<usize>,
    entered: Vec<usize>,
    pub block: usize,
    position: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    At(Item),
    Exit,
    Trap,
}

impl Path {
    pub fn after(ssa: &Ssa, access: usize) -> Path {
        Path {
            block: ssa.accesses[access].block,
            position: ssa.accesses[access].position + 1,
            ..Path::default()
        }
    }

    pub fn value(&self, ssa: &mut Ssa, id: Id) -> Id {
        let id = ssa.values.substitute(id, &self.changed);
        ssa.values.substitute(id, &self.known)
    }

    /// False if it has been round a delay loop before, so that another round would show nothing new.
    fn enter(&mut self, ssa: &mut Ssa, to: usize) -> bool {
        let rounds = self.entered.iter().filter(|&&it| it == to).count();
        let inputs = phi_inputs(ssa, self.block, to).into_iter();
        let values = Vec::from_iter(inputs.map(|(phi, input)| match rounds {
            0 => (phi, self.value(ssa, input)),
            _ => (phi, ssa.values.leaf()),
        }));
        self.changed.extend(values);
        self.entered.push(to);
        (self.block, self.position) = (to, 0);
        rounds < 2
    }
}

/// Each phi of a block, with what it gets on this edge.
pub fn phi_inputs(ssa: &Ssa, from: usize, to: usize) -> Vec<(Id, Id)> {
    let block = &ssa.blocks[to];
    let edge = block.before.iter().position(|&it| it == from);
    let phis = block.phis.iter();
    (phis.filter_map(|(phi, inputs)| Some((*phi, inputs[edge?])))).collect()
}

/// Every way from here to the next access or effect.
pub fn to_next_effect(ssa: &mut Ssa, start: Path) -> Option<Vec<(Path, End)>> {
    let (mut open, mut ended) = (vec![start], Vec::new());
    'paths: while let Some(mut path) = open.pop() {
        ssa.take_step()?;
        (open.len() + ended.len() < MOST_PATHS).then_some(())?;
        while let Some(&item) = ssa.blocks[path.block].items.get(path.position) {
            let Item::Defines(leaf) = item else {
                ended.push((path, End::At(item)));
                continue 'paths;
            };
            // The access that the path starts from has its result already.
            if !path.entered.is_empty() || !is_result(ssa, path.block, path.position) {
                path.changed.insert(leaf, ssa.values.leaf());
            }
            path.position += 1;
        }
        let block = &ssa.blocks[path.block];
        let (next, condition) = (block.next.clone(), block.condition);
        if next.is_empty() {
            let end = if block.exits { End::Exit } else { End::Trap };
            ended.push((path, end));
            continue;
        }
        let condition = condition.map(|it| path.value(ssa, it));
        for (way, to) in next.into_iter().enumerate() {
            let mut path = path.clone();
            if let Some(condition) = condition {
                if !ssa.values.assume(&mut path.known, condition, way == 0) {
                    continue;
                }
                path.branched.push(path.block);
                if ssa.values.as_constant(condition).is_none() {
                    path.choices.push((path.block, condition, way == 0));
                }
            }
            if path.enter(ssa, to) {
                open.push(path);
            }
        }
    }
    Some(ended)
}

fn is_result(ssa: &Ssa, block: usize, position: usize) -> bool {
    position > 0 && matches!(ssa.blocks[block].items[position - 1], Item::Access(_))
}

/// All that a thread may reach after an access has read `value`, up to any of the accesses `ends`.
pub fn reached_after(
    ssa: &mut Ssa,
    access: usize,
    value: i64,
    ends: &[usize],
) -> Option<Vec<Item>> {
    let start = ssa.accesses[access];
    let known = Substitution::from([(start.result?, ssa.values.constant(value))]);
    let mut open = vec![(start.block, start.position + 1, known)];
    let (mut seen, mut reached) = (HashSet::new(), Vec::new());
    'paths: while let Some((block, position, known)) = open.pop() {
        ssa.take_step()?;
        for &item in &ssa.blocks[block].items[position..] {
            reached.push(item);
            if matches!(item, Item::Access(it) if ends.contains(&it)) {
                continue 'paths;
            }
        }
        let condition = ssa.blocks[block].condition;
        let condition = condition.map(|it| ssa.values.substitute(it, &known));
        let holds = condition.and_then(|it| ssa.values.as_constant(it));
        for (way, to) in ssa.blocks[block].next.clone().into_iter().enumerate() {
            if holds.is_some_and(|it| (it != 0) != (way == 0)) {
                continue;
            }
            let mut later = known.clone();
            // Counting loops would never end, so only what the value decides is kept, and flags.
            for (phi, input) in phi_inputs(ssa, block, to) {
                let new = ssa.values.substitute(input, &known);
                let is_counter = ssa.values.leaves(input).contains(&phi);
                match ssa.values.as_constant(new) {
                    Some(_) if !is_counter && ssa.branches_on(phi) => later.insert(phi, new),
                    _ => later.remove(&phi),
                };
            }
            if seen.insert((to, later.clone())) {
                open.push((to, 0, later));
            }
        }
    }
    Some(reached)
}
