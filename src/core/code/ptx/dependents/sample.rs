//! Follows some of a launch's threads, and notes the bytes that they are sure to touch.
//!
//! Only arguments and indices are known. At a branch on anything else a thread goes on where the paths meet
//! again, forgets what they may have written, and notes none of their accesses. A long loop ends in the same way.

use super::arithmetic::Value;
use super::flow::{Flow, Waited};
use super::grid::{Grid, volume};
use super::script::{
    Action, LANE, Location, Node, PARAMETERS, SPECIAL, Script, Slot, Target, VARIABLE_SHIFT,
    VARIABLES,
};
use crate::model::{Access, AccessKind, SiteGraph, SiteId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Range;

/// A thread takes each branch at least this often, and more often in a small grid.
const FEWEST_ROUNDS: u64 = 16;
/// What it costs to set a thread's special registers.
const STEPS_TO_START: u64 = 16;

/// What one site touches.
#[derive(Default)]
pub struct Bytes {
    /// In the end they are sorted, and no two adjoin.
    pub ranges: Vec<Range<u64>>,
    /// An argument or a variable, to which it adds an index that is not known.
    pub indexed: Option<u64>,
}

pub type Sample = BTreeMap<(SiteId, Waited), Bytes>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Sought {
    /// The reads before a wait for the grid.
    EarlyReads,
    /// The writes that no fence releases to a dependent launch.
    Writes,
}

/// All that may happen between a branch and its join.
#[derive(Default)]
struct Detour {
    results: Vec<Slot>,
    waited: Waited,
}

pub struct Sampler<'a> {
    script: &'a Script,
    flow: &'a Flow,
    graph: &'a SiteGraph,
    arguments: &'a [u8],
    grid: Grid,
    sought: Sought,
    values: Vec<Value>,
    /// For each node: the last thread that came there, and how often it did.
    visits: Vec<(u64, u64)>,
    most_rounds: u64,
    detours: FxHashMap<usize, Detour>,
    threads: u64,
    steps: u64,
    found: Sample,
}

/// The numbers below `count`: the first, the last, the second, and so on.
fn from_both_ends(count: u64) -> impl Iterator<Item = u64> {
    (0..count).map(move |it| match it % 2 {
        0 => it / 2,
        _ => count - 1 - it / 2,
    })
}

/// Sorts ranges, and joins those that adjoin.
pub fn join(ranges: &mut Vec<Range<u64>>) {
    ranges.sort_unstable_by_key(|it| it.start);
    ranges.dedup_by(|next, last| {
        let adjoins = next.start <= last.end;
        last.end = last.end.max(if adjoins { next.end } else { 0 });
        adjoins
    });
}

impl<'a> Sampler<'a> {
    pub fn new(
        script: &'a Script,
        flow: &'a Flow,
        graph: &'a SiteGraph,
        arguments: &'a [u8],
        grid: Grid,
        sought: Sought,
    ) -> Self {
        Sampler {
            script,
            flow,
            graph,
            arguments,
            grid,
            sought,
            values: script.values.clone(),
            visits: vec![(0, 0); script.nodes.len()],
            most_rounds: FEWEST_ROUNDS,
            detours: FxHashMap::default(),
            threads: 0,
            steps: 0,
            found: Sample::new(),
        }
    }

    /// Takes threads from both ends of the grid for half of `steps`, and any that are left at random.
    pub fn sample(mut self, steps: u64) -> Sample {
        let [blocks, threads] = [self.grid.blocks, self.grid.threads].map(volume);
        let count = blocks.saturating_mul(threads);
        self.most_rounds = (steps / count.max(1) / FEWEST_ROUNDS).max(FEWEST_ROUNDS);
        let mut numbers = from_both_ends(count);
        while self.steps < steps / 2
            && let Some(number) = numbers.next()
        {
            self.follow(number, steps);
        }
        if self.threads >= count / 2 {
            while self.steps < steps
                && let Some(number) = numbers.next()
            {
                self.follow(number, steps);
            }
        } else {
            // The two launches get different threads, so that a few of their words meet whatever the indices.
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            while self.steps < steps {
                self.follow(hasher.hash_one((self.sought, self.threads)) % count, steps);
            }
        }
        self.found.values_mut().for_each(|it| join(&mut it.ranges));
        self.found
    }

    /// Whether its first and last block let a dependent launch start before they wait for anything.
    pub fn triggers_early(mut self, steps: u64) -> bool {
        let [blocks, threads] = [self.grid.blocks, self.grid.threads].map(volume);
        let mut firsts = from_both_ends(blocks).take(2);
        threads > 0 && firsts.all(|it| self.follow(it.saturating_mul(threads), steps))
    }

    /// Returns whether the thread came to a trigger before any wait.
    fn follow(&mut self, number: u64, most_steps: u64) -> bool {
        (self.grid).set_registers(number, &mut self.values[SPECIAL..]);
        (self.threads, self.steps) = (self.threads + 1, self.steps + STEPS_TO_START);
        let (mut at, mut waited, mut has_triggered) = (0, Waited::Nothing, false);
        while let Some(node) = self.script.nodes.get(at)
            && self.steps < most_steps
            && (waited < Waited::Grid || self.sought == Sought::Writes)
        {
            self.steps += 1;
            let next = match self.runs(at, node) {
                Some(false) => Some(at + 1),
                Some(true) => {
                    waited = waited.max(self.flow.waits[at]);
                    has_triggered |=
                        waited == Waited::Nothing && self.flow.triggers.binary_search(&at).is_ok();
                    (node.target.iter()).for_each(|it| _ = self.note(at, it, waited));
                    self.run(at, node)
                }
                None => self.pass_over(at, &mut waited),
            };
            at = next.unwrap_or(usize::MAX);
        }
        has_triggered
    }

    /// `None` if that, or where it leads, is not known.
    fn runs(&mut self, at: usize, node: &Node) -> Option<bool> {
        if matches!(node.action, Action::Switch(_)) {
            return None;
        }
        let Some((slot, wanted)) = node.guard else {
            return Some(true);
        };
        if matches!(node.action, Action::Jump(..)) {
            let (thread, rounds) = &mut self.visits[at];
            *rounds = 1 + *rounds * u64::from(*thread == self.threads);
            *thread = self.threads;
            (*rounds <= self.most_rounds).then_some(())?;
        }
        Some((self.values[slot].known()? & 1 == 1) == wanted)
    }

    /// Returns the next node.
    fn run(&mut self, at: usize, node: &Node) -> Option<usize> {
        for (index, &result) in node.results.iter().enumerate() {
            let value = match &node.action {
                Action::Compute(operation, inputs) if index == 0 => {
                    Some(operation.apply(inputs.map(|it| self.values[it])))
                }
                Action::Load(of, location) => {
                    let bytes = of.bits as usize / 8;
                    let value = self.argument(*location, index * bytes, bytes);
                    value.map(|it| Value::Known(of.extend(it) as u64))
                }
                Action::Elect if index == 1 => {
                    let is_first = self.values[LANE] == Value::Known(0);
                    Some(Value::Known(is_first.into()))
                }
                Action::Jump(_, copied) => copied.get(index).map(|&it| self.values[it]),
                _ => None,
            };
            self.values[result] = value.unwrap_or(Value::Unknown);
        }
        match node.action {
            Action::Jump(to, _) => Some(to),
            Action::Trap => None,
            _ => Some(at + 1),
        }
    }

    /// Returns the node at which the paths from this one meet.
    fn pass_over(&mut self, at: usize, waited: &mut Waited) -> Option<usize> {
        let join = self.flow.joins[at].filter(|&it| it < self.script.nodes.len())?;
        let detour = self.detours.entry(at).or_insert_with(|| {
            let (mut detour, mut seen) = (Detour::default(), FxHashSet::from_iter([join]));
            let mut pending = vec![at];
            while let Some(index) = pending.pop() {
                if let Some(node) = self.script.nodes.get(index).filter(|_| seen.insert(index)) {
                    detour.results.extend(&node.results);
                    detour.waited = detour.waited.max(self.flow.waits[index]);
                    pending.extend(self.script.successors(index));
                }
            }
            self.steps += seen.len() as u64;
            detour
        });
        self.steps += detour.results.len() as u64 / 8;
        (detour.results.iter()).for_each(|&it| self.values[it] = Value::Unknown);
        *waited = detour.waited.max(*waited);
        Some(join)
    }

    /// The number that stands `skipped` bytes after a location, if that is among the parameters.
    fn argument(&self, at: Location, skipped: usize, bytes: usize) -> Option<u64> {
        let address = self.values[at.base].known()?.wrapping_add(at.offset);
        let start = usize::try_from(address.checked_sub(PARAMETERS)?).ok()?;
        let own = self.arguments.get(start..)?.get(skipped..skipped + bytes)?;
        Some(own.iter().rfold(0, |all, &it| all << 8 | u64::from(it)))
    }

    fn is_sought(&self, at: usize, access: &Access, waited: Waited) -> bool {
        match self.sought {
            Sought::Writes => access.kind.writes() && !self.flow.released[at],
            // An atomic reads its word, even if it returns nothing.
            Sought::EarlyReads => {
                let updates = matches!(access.kind, AccessKind::Atomic | AccessKind::Reduction);
                waited < Waited::Grid && (access.value_used || updates)
            }
        }
    }

    fn note(&mut self, at: usize, target: &Target, waited: Waited) -> Option<()> {
        let access = self.graph.access(target.site)?;
        let is_zero = |&slot: &Slot| self.values[slot].known().is_some_and(|it| it as u32 == 0);
        (self.is_sought(at, access, waited) && target.zeros.iter().all(is_zero)).then_some(())?;
        let bytes = u64::from(self.values[target.bytes].known()? as u32);
        let address = match target.is_tensor {
            true => Value::Known(self.argument(target.at, 0, 8)?),
            false => self.values[target.at.base].plus(Value::Known(target.at.offset)),
        };
        let waited = match self.sought {
            Sought::EarlyReads => waited,
            Sought::Writes => Waited::Nothing,
        };
        let own = self.found.entry((target.site, waited)).or_default();
        match address {
            Value::Known(start) if bytes > 0 && !(PARAMETERS..VARIABLES).contains(&start) => {
                let whole = (access.surplus_words == 0).then_some(0..bytes);
                let words = (0..bytes.min(32) / 4).filter(|_| whole.is_none());
                let words = words.filter(|it| access.surplus_words >> it & 1 == 0);
                let parts = words.map(|it| 4 * it..4 * it + 4).chain(whole.clone());
                let from_start =
                    |it: Range<u64>| Some(start.checked_add(it.start)?..start.checked_add(it.end)?);
                own.ranges.extend(parts.filter_map(from_start));
            }
            Value::Indexed(base) if access.surplus_words == 0 && own.indexed.is_none() => {
                // Any other address may lie outside the array that it leads to.
                let is_variable = base >= VARIABLES && base.trailing_zeros() >= VARIABLE_SHIFT;
                let is_given = (self.arguments.as_chunks().0).contains(&base.to_le_bytes());
                own.indexed = (is_variable || is_given).then_some(base);
            }
            _ => {}
        }
        Some(())
    }
}
