//! ptxas compares line numbers without their files. So a cubin's line table lacks a helper's line
//! where its caller, or the code before it, has the same number. The operation then seems to be theirs.

use super::possible::{Line, Reach, Suspect, is_from_line_table, is_inlined, operation};
use crate::code::source;
use crate::model::{Location, Site, SiteGraph};
use std::collections::BTreeSet;

/// For each operation whose line came from a line table: it may be a helper's in another file.
pub fn misnamed(graph: &SiteGraph) -> Vec<Suspect> {
    let is_doubtful = |_: &Site, line: &Location| is_from_line_table(line);
    suspects(graph, is_doubtful, Reach::InlinedElsewhere)
}

/// Those, and for each operation of a helper: a line table elsewhere may give it to another file.
pub fn mixed_up(graph: &SiteGraph) -> Vec<Suspect> {
    let mut all = misnamed(graph);
    all.extend(suspects(graph, is_inlined, Reach::MisnamedElsewhere));
    all
}

fn suspects(
    graph: &SiteGraph,
    is_chosen: impl Fn(&Site, &Location) -> bool,
    reach: fn(Line) -> Reach,
) -> Vec<Suspect> {
    let mut all = BTreeSet::new();
    for (_, site) in graph.scoped_sites() {
        let lines = source::user_lines(&site.origin).into_iter();
        let lines = lines.filter(|at| is_chosen(site, at));
        all.extend(lines.filter_map(|at| Some((at.file.clone(), at.line, operation(site)?))));
    }
    let suspects = all.into_iter().map(|(file, line, (kind, scope))| {
        let holder = format!(
            "the code of {file}:{line}, as a cubin's line table can mix up lines of one number"
        );
        Suspect {
            operations: Some(BTreeSet::from([(kind, Some(scope))])),
            ..Suspect::new(reach((file, line)), holder)
        }
    });
    suspects.collect()
}
