//! A module that is launched in place of a kernel, and what its launch must supply.

use super::kernel::Parameter;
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
    /// Roots, each with a class that has loads which are not recorded inside that root's range.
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
    /// Roots, each with a bank in which it is marked. In the order of the added parameter.
    pub wanted: Vec<(usize, u32)>,
    /// The roots that also have accesses which only the tables take.
    pub in_tables: BTreeSet<usize>,
    /// How many sites use them.
    pub(super) sites: usize,
}
