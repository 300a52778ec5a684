//! The lines on the way to an operation, other than its place: where a library writes it, and where
//! the user calls the function that holds it.

use super::data::Report;
use crate::code::source;
use crate::model::{Location, Place, SiteRef};
use std::collections::BTreeSet;

#[derive(Default)]
pub struct CallSites {
    /// In libraries. Empty if the place itself has the intrinsic, the `asm` or the atomic's member.
    pub written_at: BTreeSet<Place>,
    /// The user's lines, out to the kernel.
    pub called_from: BTreeSet<Place>,
}

impl CallSites {
    pub fn add(&mut self, report: &Report, place: &Place, site: SiteRef) {
        for frames in source::call_chains(site.origin(report.recording)) {
            let Some(own) = frames.iter().position(|it| it.place() == *place) else {
                continue;
            };
            let (inner, outer) = frames.split_at(own);
            let is_primitive = |it: &&Location| {
                source::is_intrinsic_header(&it.file) || source::is_atomic_header(&it.file)
            };
            let written = inner.iter().rposition(is_primitive).map_or(0, |at| at + 1);
            (self.written_at).extend(inner.get(written).map(|it| it.place()));
            let users = outer.iter().filter(|it| !source::is_library(&it.file));
            (self.called_from).extend(users.map(|it| it.place()).filter(|it| it != place));
        }
    }

    pub fn of(report: &Report, place: &Place, sites: &[SiteRef]) -> CallSites {
        let mut found = CallSites::default();
        sites.iter().for_each(|&it| found.add(report, place, it));
        found
    }
}
