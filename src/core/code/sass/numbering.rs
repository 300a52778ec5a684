//! Records a kernel that calls through pointers, before it is known what it calls.
//!
//! Its cubin may have far too much code to disassemble. So every instruction that could run gets a class
//! and a counter by its position alone. The counters then tell which functions to read, and the facts are
//! renumbered for their graph. Instructions that share a number look more shared than they were, or
//! seem to have run; never the opposite.

use super::graph::POINTER_CALL;
use super::{Error, INSTRUCTION_BYTES, counted_sites, parse};
use crate::code::image::{Callee, Function};
use crate::model::{ClassId, Facts, Group, Op, Site, SiteGraph, SiteId};
use crate::shadow::{Entries, Entry, InstructionTable, merge_groups};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

/// Counters come in three ranges of this size: for the callees' starts, for the kernel's instructions, and
/// for those of all other functions. The last two wrap round.
const COUNTERS_OF_A_KIND: u32 = 8192;

const MOST_CALLABLE_BYTES: usize = 1 << 20;

pub struct Numbering {
    /// Its `SiteId`s only name counters: there is no graph yet.
    pub table: Arc<InstructionTable>,
    /// In the order of their counters, which come first.
    callees: Vec<Callee>,
    /// The kernel's section, if it calls its own subroutines through pointers, as without `-rdc`. The
    /// Sanitizer does not give the targets of those calls, so all count as called.
    all_called: Option<usize>,
    /// The functions whose addresses are taken, unless they are too much to read.
    callable: Vec<Callee>,
}

fn is_relative_pointer_call(bits: u128) -> bool {
    bits & 0xfff == 0x344
}

enum Callback {
    /// `sa_call` tells a call through a pointer from a direct one by its class.
    AccessOrCall,
    Barrier,
}

/// Which callback the Sanitizer may make for this instruction. It errs towards too many.
fn callback(bits: u128) -> Option<Callback> {
    match bits & 0x1ff {
        0x11d => Some(Callback::Barrier),
        // A call, unless its target is an immediate.
        0x143 | 0x144 if bits >> 9 & 7 != 4 => Some(Callback::AccessOrCall),
        // Constant, local and shared memory, shuffles and fences.
        0x182..=0x184 | 0x187..=0x189 | 0x18c | 0x18d | 0x18f | 0x192 | 0x1ab => None,
        0x180.. => Some(Callback::AccessOrCall),
        _ => None,
    }
}

impl Numbering {
    pub const CLASSES: u32 = 256;

    /// Whether calls through pointers are all that the graph lacks.
    pub fn suits(graph: &SiteGraph) -> bool {
        let ops = || graph.sites.iter().map(|site| &site.op);
        ops().any(|op| matches!(op, Op::Opaque(_)))
            && !ops().any(|op| matches!(op, Op::Opaque(what) if what != POINTER_CALL))
    }

    pub fn new(cubin: &[u8], kernel: &str) -> Result<Numbering, Error> {
        let cubin = parse(cubin)?;
        let kernel = cubin.kernel(kernel)?;
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for function in cubin.functions().filter(|it| !it.is_kernel) {
            by_name.entry(function.name).or_default().push(function);
        }
        // The Sanitizer finds code by its name. To run what has no numbers leaves a launch unrecorded.
        let alone = by_name.into_values().filter(|it| it.len() == 1).flatten();
        let others = BTreeMap::from_iter(alone.map(|it| (it.section, it)));
        let is_here =
            |it: &Callee| it.section == kernel.section || others.contains_key(&it.section);
        let callees = BTreeSet::from_iter(cubin.callees().filter(is_here));
        let callees = Vec::from_iter(callees.into_iter().take(COUNTERS_OF_A_KIND as usize));

        let calls_own = kernel.encodings().any(is_relative_pointer_call);
        let all_called = calls_own.then_some(kernel.section);

        let (mut classes, mut counters) = (0.., 0..);
        let mut number = |function: &Function<'_>, first_counter: u32| -> Entries {
            let mut entries = Entries::new();
            for (at, bits) in function.encodings().enumerate() {
                let (section, offset) = (function.section, (at * INSTRUCTION_BYTES) as u32);
                let is_known = function.is_kernel && is_relative_pointer_call(bits);
                let callback = callback(bits).filter(|_| !is_known);
                let as_callee = callees.binary_search(&Callee { section, offset }).ok();
                if callback.is_none() && as_callee.is_none() {
                    continue;
                }
                let in_turn = first_counter + counters.next().unwrap_or(0) % COUNTERS_OF_A_KIND;
                let has_class = matches!(callback, Some(Callback::AccessOrCall));
                let class = has_class.then(|| classes.next()).flatten();
                entries.push(Entry {
                    offset,
                    class: class.map(|it| ClassId(it % Numbering::CLASSES)),
                    counted: Some(SiteId(as_callee.map_or(in_turn, |it| it as u32))),
                });
            }
            entries
        };
        let own = number(&kernel, COUNTERS_OF_A_KIND);
        let others = others
            .values()
            .map(|it| (it.name.into(), number(it, 2 * COUNTERS_OF_A_KIND)));
        let table = InstructionTable::of_functions(kernel.name, own, others.collect());
        let taken = cubin.with_address_taken().filter(|it| !it.is_kernel);
        let mut taken = BTreeMap::from_iter(taken.map(|it| (it.section, it.code.len())));
        if taken.values().sum::<usize>() > MOST_CALLABLE_BYTES {
            taken.clear();
        }
        let callable = taken
            .into_keys()
            .map(|section| Callee { section, offset: 0 })
            .collect();
        Ok(Numbering {
            table: table.into(),
            callees,
            callable,
            all_called,
        })
    }

    /// What these launches may have called through pointers.
    pub fn called(&self, launches: &[Facts]) -> Vec<Callee> {
        let ran = |counter| {
            launches
                .iter()
                .any(|it| it.executions.get(&SiteId(counter)) > Some(&0))
        };
        let callees = (0..).zip(&self.callees);
        let called =
            callees.filter(|(counter, it)| ran(*counter) || Some(it.section) == self.all_called);
        called.map(|(_, callee)| *callee).collect()
    }

    /// `called`, and the functions that other launches could call.
    pub fn with_callable(&self, called: &[Callee]) -> Vec<Callee> {
        let all = BTreeSet::from_iter(called.iter().chain(&self.callable));
        all.into_iter().copied().collect()
    }

    /// The same facts in the graph's classes, and with the counts that [`super::infer_executions`] takes.
    /// `None` if an access was made that the graph lacks.
    pub fn renumber(&self, graph: &SiteGraph, facts: &Facts) -> Option<Facts> {
        let entry = |site: &Site| self.table.entry(&site.origin.function, site.origin.offset);
        let count = |entry: &Entry| facts.executions.get(&entry.counted?).copied();
        let mut classes = BTreeMap::<_, BTreeSet<_>>::new();
        for site in &graph.sites {
            let numbered = entry(site).filter(|it| count(it) != Some(0));
            let own = site.op.access().and_then(|it| it.class);
            if let Some((number, class)) = numbered.and_then(|it| it.class).zip(own) {
                classes.entry(number).or_default().insert(class);
            }
        }
        let mut coarse = facts.coarse;
        let mut groups = Vec::new();
        for group in &facts.groups {
            let mut own = BTreeSet::new();
            for number in &group.classes {
                let candidates = classes.get(number)?;
                coarse |= candidates.len() > 1;
                own.extend(candidates);
            }
            groups.push(Group {
                classes: own.into_iter().collect(),
                ..group.clone()
            });
        }
        let counted = counted_sites(graph).into_iter();
        let counts = counted.filter_map(|id| Some((id, count(entry(graph.site(id))?)?)));
        Some(Facts {
            coarse,
            groups: merge_groups(groups),
            quiet: BTreeSet::new(),
            executions: counts.collect(),
            ..facts.clone()
        })
    }
}
