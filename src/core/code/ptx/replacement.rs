//! A module that is launched in place of a kernel, and what its launch must supply.

use super::kernel::Parameter;
use super::roots::RootSet;
use super::variables::Variable;
use crate::model::{ClassId, SiteId};
use std::collections::BTreeSet;

/// Its one entry has the kernel's name.
#[derive(Clone, Debug, Default)]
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
