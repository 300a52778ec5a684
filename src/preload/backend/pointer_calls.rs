//! Kernels that call through pointers. Each is read again at the end, with the functions that it called.
//!
//! Until then it has no facts, and so no verdict.

use super::copies::Launched;
use super::disassembler::CachedDisassembler;
use crate::journal::Journal;
use crate::record::machine_code;
use parking_lot::Mutex;
use scope_advice_core::code::reader::{self, Reader, Unreadable};
use scope_advice_core::code::{sass, sass::Numbering, source};
use scope_advice_core::model::{CodeKind, Facts, GapCause, GapEffect, Kernel};
use scope_advice_core::recording::{GapReason, KernelId};
use std::collections::BTreeMap;
use std::sync::Arc;

pub struct Numbered {
    /// Mangled.
    pub name: String,
    pub numbering: Arc<Numbering>,
    pub reader: Arc<Reader>,
    /// If it has source lines, whose copies must then be sought.
    pub launched: Option<Launched>,
}

#[derive(Default)]
pub struct PointerCalls(Mutex<BTreeMap<KernelId, Arc<Numbered>>>);

fn not_followed() -> GapReason {
    let reason = Unreadable::Callee(CodeKind::Sass).to_string();
    GapReason::new(GapEffect::Unknown, GapCause::Pointers, reason)
}

/// What stands in the recording for a kernel that was read without its callees.
pub fn until_read(kernel: Kernel, cubin: &[u8]) -> Kernel {
    // Its numbers depend on the whole cubin.
    let build = source::sha256_hex(cubin)[..16].to_owned();
    let kernel = match kernel.graph.has_scoped_sites() {
        true => kernel,
        false => reader::kernel_without_sites(&kernel.name, kernel.code, kernel.arch),
    };
    Kernel { build, ..kernel }
}

impl PointerCalls {
    pub fn add(&self, journal: &Journal, id: KernelId, kernel: Numbered) {
        journal.add_gap(id, &not_followed(), 0, 1);
        self.0.lock().insert(id, kernel.into());
    }

    /// Gives each recorded kernel its graph and its facts. Returns those that have source lines.
    pub fn read(&self, journal: &Journal, disassembler: &CachedDisassembler) -> Vec<Launched> {
        let mut with_lines = Vec::new();
        for (id, numbered) in self.0.lock().clone() {
            let launches = journal.builder.lock().numbered_facts(id);
            if launches.is_empty() {
                continue;
            }
            match numbered.read(disassembler, &launches) {
                Ok((kernel, facts)) => {
                    // With shared memory, any number may stand for an access that went there.
                    let has_shared_memory = launches.iter().any(|it| !it.quiet.is_empty());
                    enter(journal, (id, kernel), has_shared_memory, facts);
                    with_lines.extend(numbered.launched.clone());
                }
                Err(why) => journal.add_gap(id, &why, 0, 1),
            }
        }
        with_lines
    }
}

impl Numbered {
    fn read(
        &self,
        disassembler: &CachedDisassembler,
        launches: &[Facts],
    ) -> Result<(Kernel, Vec<Facts>), GapReason> {
        let cubin = self.reader.code.cubin_of(&self.name).unwrap_or_default();
        let read = |callees: &[_]| disassembler.read(cubin, &self.name, Some(callees));
        let called = self.numbering.called(launches);
        let callable = self.numbering.with_callable(&called);
        let kernel = match read(&callable) {
            Ok(kernel) if kernel.graph.is_understood() => Ok(kernel),
            // What never ran must not cost the rest its verdicts.
            _ if callable != called => read(&called),
            read => read,
        };
        let kernel = kernel.map_err(|why| GapReason::unknown(Unreadable::Sass(why).to_string()))?;
        let unseen =
            || GapReason::unknown("code that it was not seen to call touched global memory");
        let renumber = |it| {
            self.numbering
                .renumber(&kernel.graph, it)
                .ok_or_else(unseen)
        };
        let facts = launches.iter().map(renumber).collect::<Result<_, _>>()?;
        Ok((kernel, facts))
    }
}

fn enter(
    journal: &Journal,
    (id, kernel): (KernelId, Kernel),
    has_shared_memory: bool,
    mut launches: Vec<Facts>,
) {
    let mut generic = machine_code::generic_classes(&kernel.graph);
    generic.retain(|_| has_shared_memory);
    let unseen = sass::unseen_classes(&kernel.graph);
    for facts in &mut launches {
        facts.unseen.clone_from(&unseen);
        machine_code::complete(journal, (id, &kernel.graph), &generic, facts);
    }
    let sources = source::collect(std::slice::from_ref(&kernel));
    let reason = "its calls through pointers could reach other functions in another launch";
    let other_callees = GapReason::new(GapEffect::Untypical, GapCause::Pointers, reason);
    let mut builder = journal.builder.lock();
    builder.add_sources(sources);
    builder.replace_code(id, kernel, &not_followed());
    builder.add_gap(id, &other_callees, 0, 1);
    (launches.into_iter()).for_each(|facts| builder.add_facts(id, facts));
}
