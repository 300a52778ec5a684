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
    Barrier, CodeKind, HiddenCopy, Kernel, Op, Recording, Scope, SiteKind, Strength,
};
use paths::unify_paths;
use possible::{Reach, is_from_line_table, operation};
use std::collections::{BTreeMap, BTreeSet};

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
    let is_read = |name: &String| {
        all().any(|it| &it.name == name && it.code == CodeKind::Sass && is_whole(it))
    };
    let mut suspects = suspects.to_vec();
    suspects.retain(|it| !it.kernel.as_ref().is_some_and(is_read));
    suspects.extend(all().filter_map(without_lines));
    suspects.extend(all().flat_map(|it| line_tables::mixed_up(&it.graph)));
    suspects.extend(paths::namesakes(all(), &recording.sources));
    let advised = BTreeSet::from_iter(kernels.iter().flat_map(|it| lines(&it.graph)));
    note_hidden_copies(recording, &suspects);

    others.retain(|other| !lines(&other.graph).is_disjoint(&advised));
    recording.kernels.extend(others);
    paths::drop_unused_sources(recording);
}

/// One process may have read a line from PTX, and another the same line from a line table.
pub fn account_for_merge(recording: &mut Recording) {
    unify_paths(recording);
    let graphs = recording.kernels.iter().map(|kernel| &kernel.graph);
    let suspects = Vec::from_iter(graphs.flat_map(line_tables::mixed_up));
    note_hidden_copies(recording, &suspects);
}

fn note_hidden_copies(recording: &mut Recording, suspects: &[Suspect]) {
    let mut advised = BTreeMap::new();
    for kernel in &recording.kernels {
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
                let key = (&line.file, &suspect.holder);
                hidden.entry(key).or_default().insert(line.line);
            }
        }
    }
    for ((file, holder), lines) in hidden {
        let file = recording.sources.entry(file.to_string()).or_default();
        let (copies, holder) = (&mut file.hidden_copies, holder.clone());
        match copies.iter_mut().find(|copy| copy.holder == holder) {
            Some(known) => known.lines.extend(lines),
            None => copies.push(HiddenCopy { lines, holder }),
        }
    }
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
