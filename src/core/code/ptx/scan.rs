//! Quick answers about a whole module, most from a scan of its words. Each errs towards finding more.

use super::dataflow::{Program, Traces};
use super::syntax::{Function, Module, text};
use super::{Error, graph, isa};
use crate::code::traits::{Traits, launches_child};
use crate::model::{Scope, SiteGraph, SiteKind};
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

impl Module {
    /// The files of its line information.
    pub fn source_files(&self) -> impl Iterator<Item = &Arc<str>> {
        self.files.values()
    }

    /// False only if neither the kernel nor anything that it may call has an operation that gets
    /// advice, or one in the async proxy. It scans words and parses nothing.
    pub fn may_synchronize(&self, name: &str) -> bool {
        self.may_reach(name, |opcode, goes_on| {
            isa::may_be_scoped(opcode, goes_on)
                || isa::hoppers_kind(opcode).is_some()
                || isa::may_be_async(opcode)
        })
    }

    pub fn traits(&self, name: &str) -> Traits {
        let has_strong = |kinds: &[&str]| {
            self.may_reach(name, |opcode, goes_on| {
                let mut parts = opcode.split('.');
                let passes_cache = |part| matches!(part, "volatile" | "cv" | "cg" | "wt");
                isa::may_be_scoped(opcode, goes_on)
                    || (parts.next().is_some_and(|it| kinds.contains(&it))
                        && !opcode.contains(".shared")
                        && parts.any(passes_cache))
            })
        };
        let has = |wanted: &str| self.may_reach(name, |opcode, _| opcode == wanted);
        let has_hidden_code = self.may_reach(name, |_, _| false);
        Traits {
            may_poll: has_strong(&["ld"]),
            has_strong_access: has_strong(&["ld", "st"]),
            triggers_dependents: has("griddepcontrol.launch_dependents"),
            may_overtake: has_hidden_code || !has("griddepcontrol.wait"),
            may_launch: self.functions.iter().any(|it| launches_child(&it.name)) && has_hidden_code,
        }
    }

    fn may_reach(&self, name: &str, is_sought: impl Fn(&str, bool) -> bool) -> bool {
        let mut pending = Vec::from_iter(self.kernel(name));
        let mut seen: HashSet<usize> = pending.iter().copied().collect();
        while let Some(index) = pending.pop() {
            let function = &self.functions[index];
            let Some(body) = function.body.clone() else {
                if isa::is_system_call(&function.name) {
                    continue;
                }
                return true;
            };
            let body = &self.text[body];
            if body.contains(".callprototype") || body.contains(".calltargets") {
                return true;
            }
            for (word, goes_on) in words(body) {
                if is_sought(word, goes_on) {
                    return true;
                }
                pending.extend(self.function(word).filter(|callee| seen.insert(*callee)));
            }
        }
        false
    }

    /// The kinds of synchronizing operation in it, each with its scope if the opcode shows that.
    pub fn operations(&self) -> BTreeSet<(SiteKind, Option<Scope>)> {
        let mut found = BTreeSet::new();
        for body in self.functions.iter().map(|it| self.body_of(it)) {
            for (word, goes_on) in words(body) {
                found.extend(isa::hoppers_kind(word).map(|kind| (kind, None)));
                let kind = match word.split('.').next() {
                    _ if !isa::may_be_scoped(word, goes_on) => continue,
                    Some("fence" | "membar") => SiteKind::Fence,
                    Some("ld") => SiteKind::Load,
                    Some("st") => SiteKind::Store,
                    _ => SiteKind::Atomic,
                };
                let scope = word.split('.').find_map(isa::scope_named);
                found.insert((kind, scope.or((!goes_on).then_some(Scope::Gpu))));
            }
        }
        found
    }

    /// The device functions whose address is taken.
    pub fn pointer_targets(&self) -> BTreeSet<&str> {
        let statements = (self.functions.iter()).flat_map(|it| self.body_of(it).split(';'));
        let is_call = |word: &str| word.split('.').next() == Some("call");
        let statements = statements.filter(|it| !text::words(it).any(is_call));
        let texts = statements.chain(self.initializers());
        let named = (texts.flat_map(text::words)).filter(|word| !word.starts_with('%'));
        let functions = named.filter_map(|word| Some(&self.functions[self.function(word)?]));
        (functions.filter(|it| !it.is_kernel).map(|it| &*it.name)).collect()
    }

    /// The functions that it expects from another unit.
    pub fn imports(&self) -> impl Iterator<Item = &str> {
        let declared = self.functions.iter().filter(|it| it.body.is_none());
        let names = declared.filter(|it| !it.is_kernel).map(|it| &*it.name);
        names.filter(|name| !isa::is_system_call(name))
    }

    /// The sites of a device function and its callees. `None` if the module does not define it.
    pub fn read_callee(&self, name: &str) -> Option<Result<SiteGraph, Error>> {
        let index = self.defined_function(name)?;
        let read = |program| Ok(graph::build(&Traces::new(self, &program)?)?.0);
        Some(Program::expand(self, index).and_then(read))
    }

    /// Whether a function whose address is taken may synchronize.
    pub fn may_synchronize_by_pointer(&self) -> bool {
        self.pointer_targets().into_iter().any(|name| {
            let graph = self.read_callee(name).and_then(Result::ok);
            graph.is_none_or(|graph| graph.has_scoped_sites())
        })
    }

    fn body_of(&self, function: &Function) -> &str {
        (function.body.as_ref()).map_or("", |range| self.slice(range))
    }
}

/// The words that are no registers, each with whether a qualifier follows it after a space.
fn words(body: &str) -> impl Iterator<Item = (&str, bool)> {
    let words = text::words(body).filter(|word| !word.starts_with('%'));
    words.map(move |word| {
        let after = &body[word.as_ptr().addr() - body.as_ptr().addr() + word.len()..];
        (word, after.trim_start().starts_with('.'))
    })
}
