//! Which write of a register an instruction reads. The compiler often reuses the register of
//! `threadIdx.x` as a later loop's counter.

use crate::code::ptx::dataflow::{Point, Traces, def_use};
use crate::code::ptx::isa::Effect;
use fixedbitset::FixedBitSet;
use std::collections::HashMap;

/// Past this many statements, a register with several writes is not followed.
const MOST_STEPS: usize = 2_000_000;

#[derive(Default)]
pub struct Reaching {
    /// For a register and one of its definitions: the statements that may read what it wrote.
    readers: HashMap<(def_use::Node, usize), FixedBitSet>,
    steps: usize,
}

impl Reaching {
    /// The definition, if only one can reach the point.
    pub fn only_writer(
        &mut self,
        traces: &Traces,
        value: def_use::Node,
        at: Point,
    ) -> Option<usize> {
        let writers = &traces.def_use.writers[value];
        if let [only] = writers[..] {
            return Some(only);
        }
        let is_bound = |&it: &usize| traces.def_use.definitions[it].is_binding;
        (self.steps < MOST_STEPS && !writers.iter().any(is_bound)).then_some(())?;
        let mut found = None;
        for &writer in writers {
            let definition = &traces.def_use.definitions[writer];
            (self.steps < MOST_STEPS).then_some(())?;
            self.steps += 1;
            let readers = self.readers.entry((value, writer)).or_insert_with(|| {
                let readers = readers(traces, definition.point, writers);
                self.steps += readers.len();
                readers
            });
            if readers[at.statement] && found.replace(writer).is_some() {
                return None;
            }
        }
        found
    }
}

fn readers(traces: &Traces, write: Point, writers: &[usize]) -> FixedBitSet {
    let routine = traces.program.routine(write.frame);
    let none = || FixedBitSet::with_capacity(routine.effects.len());
    let (mut readers, mut writes) = (none(), none());
    let definitions = &traces.def_use.definitions;
    writes.extend(writers.iter().map(|&it| definitions[it].point.statement));
    let mut pending = vec![write.statement + 1];
    while let Some(at) = pending.pop() {
        if at >= routine.effects.len() || readers.put(at) {
            continue;
        }
        if let Effect::Branch(targets) = &routine.effects[at] {
            pending.extend(targets);
        }
        let goes_on = routine.effects[at].goes_on() && !writes[at];
        let is_guarded = (routine.body.instruction(at)).is_some_and(|it| it.guard.is_some());
        pending.extend((goes_on || is_guarded).then_some(at + 1));
    }
    readers
}
