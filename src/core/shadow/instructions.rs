//! The table by which the Sanitizer's callbacks find an instruction's class and counter from its address.

use super::layout::{SA_ABSENT, SA_INSTRUCTION_BYTES, SaInstruction};
use crate::model::{ClassId, Kernel, SiteId};
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

/// The table has an entry for all code between a kernel and its callees. One that lies further off is left out.
const MOST_DISTANCE: u64 = 256 << 20;
const ABSENT: SaInstruction = SaInstruction {
    class_id: SA_ABSENT as u16,
    counter: SA_ABSENT as u16,
};

/// One instruction's.
#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub offset: u32,
    pub class: Option<ClassId>,
    /// Instructions that name one site share a counter.
    pub counted: Option<SiteId>,
}

/// One function's, in the order of their offsets.
pub type Entries = Vec<Entry>;

pub struct InstructionTable {
    kernel: Arc<str>,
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
        let mut functions = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (id, site) in kernel.graph.iter() {
            let class = site.op.access().and_then(|it| it.class);
            let counted = counted.binary_search(&id).is_ok().then_some(id);
            if class.is_some() || counted.is_some() {
                let entries = functions.entry(site.origin.function.clone()).or_default();
                let offset = site.origin.offset;
                let entry = entries.entry(offset).or_insert(Entry {
                    offset,
                    class,
                    counted,
                });
                (entry.class, entry.counted) = (class.or(entry.class), counted.or(entry.counted));
            }
        }
        let listed = functions
            .into_iter()
            .map(|(name, it)| (name, it.into_values().collect()));
        let mut callees = BTreeMap::from_iter(listed);
        let own = callees.remove(kernel.name.as_str()).unwrap_or_default();
        InstructionTable::of_functions(&kernel.name, own, callees)
    }

    pub fn of_functions(
        kernel: &str,
        own: Entries,
        callees: BTreeMap<Arc<str>, Entries>,
    ) -> InstructionTable {
        let kernel = kernel.into();
        InstructionTable {
            kernel,
            own,
            callees,
        }
    }

    pub fn entry(&self, function: &str, offset: u32) -> Option<&Entry> {
        let entries = (*function == *self.kernel)
            .then_some(&self.own)
            .or(self.callees.get(function))?;
        Some(&entries[entries.binary_search_by_key(&offset, |it| it.offset).ok()?])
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
        let mut counter_of = HashMap::new();
        for ((start, bytes), entries) in functions {
            for entry in entries.iter().filter(|it| u64::from(it.offset) < bytes) {
                let slot = ((start - first + u64::from(entry.offset))
                    / u64::from(SA_INSTRUCTION_BYTES)) as usize;
                let counter = entry.counted.map(|site| {
                    *counter_of.entry(site).or_insert_with(|| {
                        counters.push(site);
                        counters.len() - 1
                    })
                });
                instructions.resize(instructions.len().max(slot + 1), ABSENT);
                // A kernel with more classes or counters than fit is never recorded.
                instructions[slot] = SaInstruction {
                    class_id: entry.class.map_or(ABSENT.class_id, |it| it.0 as u16),
                    counter: counter.map_or(ABSENT.counter, |it| it as u16),
                };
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
            let (class, counted) = (Some(ClassId(class)), site.map(SiteId));
            vec![Entry {
                offset,
                class,
                counted,
            }]
        };
        let callees = [
            ("before", entry(16, 1, Some(5))),
            ("far", entry(0, 2, Some(6))),
            ("lost", entry(0, 3, None)),
        ];
        let callees = callees.map(|(name, it)| (name.into(), it));
        let table = InstructionTable::of_functions("own", entry(32, 0, Some(4)), callees.into());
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
