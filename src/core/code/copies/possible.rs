//! Code that may hold a copy of a line, and that the analysis cannot look at.

use crate::code::source;
use crate::model::{Kernel, Location, Scope, Site, SiteGraph, SiteKind};
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

/// Code that may hold a copy of some lines, and that cannot be judged.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suspect {
    pub(super) reach: Reach,
    /// `None` if it may hold any.
    pub(super) operations: Option<BTreeSet<Operation>>,
    /// It does not count if the recording has this kernel's machine code.
    pub(super) kernel: Option<String>,
    /// As [`crate::model::HiddenCopy::holder`].
    pub(super) holder: String,
}

/// With its scope, if that is known.
pub type Operation = (SiteKind, Option<Scope>);
pub type Line = (Arc<str>, u32);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    Lines(BTreeSet<Line>),
    Files(BTreeSet<Arc<str>>),
    /// The lines of this number in other files, if they are in a function that is called.
    InlinedElsewhere(Line),
    /// The lines of this number in other files, if they came from a line table.
    MisnamedElsewhere(Line),
    /// All lines of the kernels of this executable or library.
    Binary(String),
}

impl Suspect {
    pub(super) fn new(reach: Reach, holder: String) -> Suspect {
        Suspect {
            reach,
            operations: None,
            kernel: None,
            holder,
        }
    }

    /// For a kernel whose lines nobody has looked for elsewhere.
    pub fn not_sought(kernel: &Kernel) -> Suspect {
        let holder = "the program's other code, which was not searched before the process ended";
        Suspect::new(Reach::Lines(lines(&kernel.graph)), holder.into())
    }

    pub fn unloaded(files: BTreeSet<Arc<str>>) -> Suspect {
        let holder = "modules that the program unloaded, which were too many to keep and search";
        Suspect::new(Reach::Files(files), holder.into())
    }

    pub fn unreadable(binary: &str, cause: impl std::fmt::Display) -> Suspect {
        let holder = format!("GPU code in {binary} that cannot be read ({cause})");
        Suspect::new(Reach::Binary(binary.into()), holder)
    }

    pub(super) fn may_hold(&self, kernel: &Kernel, site: &Site, line: &Location) -> bool {
        let is_file = |file: &str| may_be_one_file(file, &line.file);
        let is_like = |&(kind, scope): &Operation| {
            operation(site).is_some_and(|own| own.0 == kind && scope.is_none_or(|it| it == own.1))
        };
        (self.operations.as_ref()).is_none_or(|all| all.iter().any(is_like))
            && match &self.reach {
                Reach::Lines(all) => (all.iter())
                    .any(|it| it.1 == line.line && (is_from_line_table(line) || is_file(&it.0))),
                Reach::MisnamedElsewhere((file, number)) => {
                    *number == line.line && *file != line.file && is_from_line_table(line)
                }
                Reach::InlinedElsewhere((file, number)) => {
                    *number == line.line && *file != line.file && is_inlined(site, line)
                }
                Reach::Files(all) => all.iter().any(|file| is_file(file)),
                Reach::Binary(binary) => kernel.module.as_ref() == Some(binary),
            }
    }
}

/// The user's own lines that hold something to advise on, or may.
pub fn lines(graph: &SiteGraph) -> BTreeSet<Line> {
    let all = graph
        .scoped_sites()
        .flat_map(|(_, site)| source::user_lines(&site.origin));
    all.map(|at| (at.file.clone(), at.line)).collect()
}

/// Machine code does not show the scopes of Hopper's operations, so they all count as one.
pub fn operation(site: &Site) -> Option<(SiteKind, Scope)> {
    let (kind, own) = site.op.as_written()?;
    match kind.is_hoppers() {
        true => Some((kind, Scope::Cluster)),
        false => Some((kind, own.scope)),
    }
}

/// Whether the site has this line by way of a call.
pub fn is_inlined(site: &Site, line: &Location) -> bool {
    site.origin.frames.last() != Some(line)
}

/// A line table has no columns.
pub fn is_from_line_table(line: &Location) -> bool {
    line.column == 0
}

/// False only if the names differ, and no link joins them.
pub fn may_be_one_file(a: &str, b: &str) -> bool {
    let real = |path| std::fs::canonicalize(path).ok();
    Path::new(a).file_name() == Path::new(b).file_name()
        || real(a).is_some_and(|a| Some(a) == real(b))
}
