//! The table by which the Sanitizer's callbacks find an instruction's class and counter from its address.

use super::layout::{SA_ABSENT, SA_INSTRUCTION_BYTES, SaInstruction};
use crate::model::{Kernel, SiteId};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

/// The table has an entry for all code between a kernel and its callees. One that lies further off is left out.
const MOST_DISTANCE: u64 = 32 << 20;
const ABSENT: SaInstruction = SaInstruction {
    class_id: SA_ABSENT as u16,
    counter: SA_ABSENT as u16,
};

/// By offset: the class, and the site to count.
type Entries = BTreeMap<u32, (Option<u16>, Option<SiteId>)>;

pub struct InstructionTable {
    own: Entries,
    /// Those that have a section of their own, as in another translation unit.
    callees: BTreeMap<Arc<str>, Entries>,
}

/// For one load of the module.
pub struct PlacedTable {
    pub code: Range<u64>,
    pub instructions: Vec<SaInstruction>,
    pub counters: Vec<SiteId>,
    /// Of the functions in the table.
    pub starts: Vec<u64>,
}

impl InstructionTable {
    pub fn new(kernel: &Kernel, counted: &[SiteId]) -> InstructionTable {
        let mut functions = BTreeMap::<_, Entries>::new();
        for (id, site) in kernel.graph.iter() {
            let class = site.op.access().and_then(|it| it.class);
            let is_counted = counted.binary_search(&id).is_ok();
            if class.is_some() || is_counted {
                let entries = functions.entry(site.origin.function.clone()).or_default();
                let entry = entries.entry(site.origin.offset).or_default();
                // A kernel with more classes or counters than fit is never recorded.
                *entry = (
                    class.map(|it| it.0 as u16).or(entry.0),
                    is_counted.then_some(id).or(entry.1),
                );
            }
        }
        InstructionTable {
            own: functions.remove(kernel.name.as_str()).unwrap_or_default(),
            callees: functions,
        }
    }

    /// `own` and `locate` give a function's address and length.
    pub fn place(
        &self,
        own: (u64, u64),
        locate: impl Fn(&str) -> Option<(u64, u64)>,
    ) -> PlacedTable {
        let callees = self
            .callees
            .iter()
            .filter_map(|(name, entries)| Some((locate(name)?, entries)));
        let near = callees.filter(|((start, _), _)| start.abs_diff(own.0) <= MOST_DISTANCE);
        let functions = Vec::from_iter([(own, &self.own)].into_iter().chain(near));
        let starts = Vec::from_iter(functions.iter().map(|((start, _), _)| *start));
        let first = starts.iter().copied().fold(own.0, u64::min);
        let (mut instructions, mut counters) = (vec![ABSENT], Vec::new());
        for ((start, bytes), entries) in functions {
            for (&offset, &(class, site)) in entries.iter().filter(|it| u64::from(*it.0) < bytes) {
                let slot = ((start - first + u64::from(offset)) / u64::from(SA_INSTRUCTION_BYTES))
                    as usize;
                instructions.resize(instructions.len().max(slot + 1), ABSENT);
                instructions[slot] = SaInstruction {
                    class_id: class.unwrap_or(ABSENT.class_id),
                    counter: site.map_or(ABSENT.counter, |_| counters.len() as u16),
                };
                counters.extend(site);
            }
        }
        let code = first..first + instructions.len() as u64 * u64::from(SA_INSTRUCTION_BYTES);
        PlacedTable {
            code,
            instructions,
            counters,
            starts,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_callee_has_its_entries_where_it_lies_unless_that_is_far_off() {
        let entry = |offset, class, site: Option<u32>| {
            Entries::from([(offset, (Some(class), site.map(SiteId)))])
        };
        let callees = [
            ("before", entry(16, 1, Some(5))),
            ("far", entry(0, 2, Some(6))),
            ("lost", entry(0, 3, None)),
        ];
        let table = InstructionTable {
            own: entry(32, 0, Some(4)),
            callees: callees.map(|(name, it)| (name.into(), it)).into(),
        };
        let placed = table.place((0x1080, 64), |name| match name {
            "before" => Some((0x1000, 64)),
            "far" => Some((1 << 40, 64)),
            _ => None,
        });
        let slots = placed
            .instructions
            .iter()
            .enumerate()
            .filter(|it| it.1.class_id != ABSENT.class_id);
        assert_eq!(
            Vec::from_iter(slots.map(|(slot, it)| (slot, it.class_id, it.counter))),
            [(1, 1, 1), (10, 0, 0)]
        );
        assert_eq!(
            (placed.code, placed.counters),
            (0x1000..0x10b0, vec![SiteId(4), SiteId(5)])
        );
    }
}
