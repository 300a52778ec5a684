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
