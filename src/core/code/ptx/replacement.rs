//! A module that is launched in place of a kernel, and what its launch must supply.

use super::kernel::Parameter;
use super::roots::RootSet;
use super::syntax::text;
use super::variables::Variable;
use crate::model::{ClassId, SiteId};
use std::collections::BTreeSet;

/// Its one entry has the kernel's name.
#[derive(Clone, Debug)]
pub struct Replacement {
    pub ptx: String,
    /// Its `.version`, as major * 10 + minor.
    pub version: u32,
    /// In the order of [`super::VARIABLE_TABLE`], which is absent if there are none.
    pub variables: Vec<Variable>,
    /// The site that each execution counter belongs to. [`super::instrument::executions`] gives the rest.
    pub counters: Vec<SiteId>,
    /// Read-only sets of roots, each with a class that has loads which are not recorded inside that set's range.
    pub skippable: Vec<(usize, ClassId)>,
    pub direct_ranges: Targets,
    pub added_parameter: Option<Parameter>,
}

impl Replacement {
    /// For a kernel that does not use `setmaxnreg`.
    pub fn limit_registers(&mut self, most: u32) {
        let directives = || {
            let entry = self.ptx.rfind(".visible .entry ")?;
            let start = entry + self.ptx[entry..].find(")\n")? + 2;
            Some(start..start + self.ptx[start..].find("\n{")?)
        };
        if let Some(span) = directives() {
            let limited = with_register_limit(&self.ptx[span.clone()], most);
            self.ptx.replace_range(span, &limited);
        }
    }
}

pub(super) fn with_register_limit(directives: &str, most: u32) -> String {
    let Some((before, rest)) = directives.split_once(".maxnreg") else {
        return format!("{directives}\n.maxnreg {most}");
    };
    let (own, after) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
    let least = text::integer(own).map_or(most.into(), |own| own.min(most.into()));
    format!("{before}.maxnreg {least}\n{after}")
}

/// What an instrumented kernel wants of the shadow's direct ranges.
#[derive(Clone, Debug, Default)]
pub struct Targets {
    /// Roots, each with a bank in which it is marked.
    pub wanted: BTreeSet<(usize, u32)>,
    /// Those that its own code tries with no search. In the order of the added parameter.
    pub tried: Vec<Target>,
    /// How many sites try them.
    pub(super) sites: usize,
}

/// The direct range of one of the allocations that some roots point to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub(super) roots: RootSet,
    pub(super) nth: usize,
    pub bank: u32,
}

impl Target {
    /// `allocations` has, for each root, the start of the allocation that it points to.
    pub fn allocation(&self, allocations: &[Option<u64>]) -> Option<u64> {
        let found = self.roots.iter().filter_map(|&it| *allocations.get(it)?);
        BTreeSet::from_iter(found).into_iter().nth(self.nth)
    }
}
