//! An edit changes a source line for all its uses, so safe advice needs an account of every copy.
//!
//! A copy in a kernel that can be read joins the recording, and is judged. Any other is a
//! [`Suspect`], and leaves the line only advice to review. This errs towards too many copies.

mod line_tables;
mod paths;
mod possible;
mod unit;

pub use possible::{Suspect, lines};
pub use unit::{Found, Unit};

use crate::code::source;
use crate::model::{
    Barrier, CodeKind, HiddenCopy, Kernel, Op, Recording, Scope, SiteKind, SourceFile, Strength,
};
use paths::unify_paths;
use possible::{Reach, is_from_line_table, operation};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Adds those of the `others` that share a line with the recording's kernels, and notes the hidden
/// copies. The recording's sources must cover the `others` too.
pub fn account(recording: &mut Recording, others: Vec<Kernel>, suspects: &[Suspect]) {
    let asked = recording.kernels.len();
    recording.kernels.extend(others);
    unify_paths(recording);
    let mut others = recording.kernels.split_off(asked);
    let kernels = &recording.kernels;
    others.retain(|other| !other.facts.is_empty() || !kernels.iter().any(|it| is_same(it, other)));

    let all = || kernels.iter().chain(&others);
    // A graph that cannot follow a call may lack much of its kernel's code.
    let is_whole = |it: &Kernel| it.graph.is_understood() && !it.calls_through_pointers();
    let is_read =
        |name| all().any(|it| &it.name == name && it.code == CodeKind::Sass && is_whole(it));
    let suspects = suspects.iter();
    let suspects = suspects.filter(|it| !it.kernel.as_ref().is_some_and(is_read));
    let own = all()
        .filter_map(without_lines)
        .chain(all().flat_map(|it| line_tables::misnamed(&it.graph)));
    let own = own.chain(all().flat_map(|it| line_tables::hidden_by_others(&it.graph)));
    let own = Vec::from_iter(own.chain(paths::namesakes(all(), &recording.sources)));
    note(
        hidden_copies(kernels, suspects.chain(&own)),
        &mut recording.sources,
    );

    let advised = BTreeSet::from_iter(kernels.iter().flat_map(|it| lines(&it.graph)));
    others.retain(|other| !lines(&other.graph).is_disjoint(&advised));
    recording.kernels.extend(others);
    paths::drop_unused_sources(recording);
}

/// One process may have read a line from PTX, and another the same line from a line table.
pub fn account_for_merge(recording: &mut Recording) {
    unify_paths(recording);
    let graphs = recording.kernels.iter().map(|kernel| &kernel.graph);
    let suspects = graphs
        .flat_map(|it| [line_tables::misnamed(it), line_tables::hidden_by_others(it)].concat());
    let suspects = Vec::from_iter(suspects);
    note(
        hidden_copies(&recording.kernels, suspects.iter()),
        &mut recording.sources,
    );
}

/// By file and holder.
type Hidden = BTreeMap<(Arc<str>, String), BTreeSet<u32>>;

fn note(hidden: Hidden, sources: &mut BTreeMap<String, SourceFile>) {
    for ((file, holder), lines) in hidden {
        let copies = &mut sources.entry(file.to_string()).or_default().hidden_copies;
        match copies.iter_mut().find(|copy| copy.holder == holder) {
            Some(known) => known.lines.extend(lines),
            None => copies.push(HiddenCopy { lines, holder }),
        }
    }
}

fn hidden_copies<'a>(kernels: &[Kernel], suspects: impl Iterator<Item = &'a Suspect>) -> Hidden {
    let mut advised = BTreeMap::new();
    for kernel in kernels {
        for (_, site) in kernel.graph.scoped_sites() {
            for line in source::user_lines(&site.origin) {
                let key = (
                    &kernel.module,
                    &line.file,
                    line.line,
                    is_from_line_table(line),
                    operation(site),
                );
                advised.insert(key, (kernel, site, line));
            }
        }
    }
    let mut hidden: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for suspect in suspects {
        for &(kernel, site, line) in advised.values() {
            if suspect.may_hold(kernel, site, line) {
                let key = (line.file.clone(), suspect.holder.clone());
                hidden.entry(key).or_default().insert(line.line);
            }
        }
    }
    hidden
}

/// One kernel can be in several units, as a template's instance is. Static kernels can share a name alone.
fn is_same(a: &Kernel, b: &Kernel) -> bool {
    (&a.name, &a.module, &a.graph) == (&b.name, &b.module, &b.graph)
        && b.gaps.iter().all(|gap| gap.launches == 0)
}

/// The kernel's operations that have no line, and so could be from any.
fn without_lines(kernel: &Kernel) -> Option<Suspect> {
    let sites = kernel.graph.sites.iter();
    let sites =
        sites.filter(|it| it.origin.frames.is_empty() && it.origin.possible_callers.is_empty());
    let mut operations = BTreeSet::new();
    for site in sites {
        operations.extend(operation(site).map(|(kind, scope)| (kind, Some(scope))));
        // Machine code does not tell cluster scope from gpu, nor a relaxed access from a volatile one.
        match (kernel.code, &site.op, operation(site)) {
            (CodeKind::Sass, _, Some((kind, Scope::Gpu))) => {
                operations.insert((kind, Some(Scope::Cluster)));
            }
            (CodeKind::Sass, Op::Barrier(Barrier::Mbarrier { .. }), _) => {
                operations.extend(
                    [SiteKind::MbarrierArrive, SiteKind::MbarrierWait].map(|it| (it, None)),
                );
            }
            (CodeKind::Sass, Op::Access(access), _)
                if access.strength == Strength::Volatile && access.class.is_some() =>
            {
                operations.insert((access.kind.into(), None));
            }
            _ => {}
        }
    }
    let files = lines(&kernel.graph).into_iter().map(|(file, _)| file);
    let reach =
        (kernel.module.clone()).map_or_else(|| Reach::Files(files.collect()), Reach::Binary);
    let name = source::demangle_short(&kernel.name);
    let holder = format!("the kernel `{name}`, which has such an operation with no source line");
    (!operations.is_empty()).then(|| Suspect {
        operations: Some(operations),
        ..Suspect::new(reach, holder)
    })
}
