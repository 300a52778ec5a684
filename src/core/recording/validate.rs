//! The invariants of the model that a file could break, and that other code indexes by.

use crate::model::{ClassId, Kernel, Op, Recording, RunId, Scope, SiteId};

/// Every class has a site. The slack is for small graphs whose unreachable sites were dropped.
const SPARE_CLASSES: usize = 4096;

#[derive(Debug, thiserror::Error)]
#[error("kernel {kernel:?} {fault}")]
pub struct Inconsistency {
    kernel: String,
    fault: Fault,
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("names {what} {index}, and there are {count}")]
    OutOfRange {
        what: &'static str,
        index: u32,
        count: usize,
    },
    #[error("has {classes} classes for {sites} sites")]
    TooManyClasses { classes: usize, sites: usize },
    #[error("has no entry")]
    NoEntry,
    #[error("has a group at sys level")]
    SystemGroup,
}

/// Checks every index, and sorts what the model promises sorted.
pub fn validate(recording: &mut Recording) -> Result<(), Inconsistency> {
    for kernel in &mut recording.kernels {
        check_kernel(kernel, recording.runs.len()).map_err(|fault| Inconsistency {
            kernel: kernel.name.clone(),
            fault,
        })?;
        for group in kernel.facts.iter_mut().flat_map(|facts| &mut facts.groups) {
            group.classes.sort_unstable();
            group.classes.dedup();
        }
    }
    Ok(())
}

fn check_kernel(kernel: &Kernel, runs: usize) -> Result<(), Fault> {
    let (sites, classes) = (&kernel.graph.sites, kernel.graph.class_count as usize);
    let within = |what, index: u32, count: usize| match (index as usize) < count {
        true => Ok(()),
        false => Err(Fault::OutOfRange { what, index, count }),
    };
    let site = |id: &SiteId| within("site", id.0, sites.len());
    let class = |id: &ClassId| within("class", id.0, classes);
    let run = |id: RunId| within("run", id.0, runs);

    if classes > sites.len() + SPARE_CLASSES {
        let sites = sites.len();
        return Err(Fault::TooManyClasses { classes, sites });
    }
    if sites.first().is_some_and(|entry| entry.op != Op::Flow) {
        return Err(Fault::NoEntry);
    }
    for each in sites {
        each.next.iter().try_for_each(site)?;
        if let Op::Access(access) = &each.op {
            access.steers.iter().try_for_each(site)?;
            access.address_from.flags.iter().try_for_each(site)?;
            (access.idiom.iter().flat_map(|it| it.sites())).try_for_each(site)?;
            access.class.iter().try_for_each(class)?;
        }
    }
    for facts in &kernel.facts {
        run(facts.run)?;
        let linked = facts.partners.iter().flat_map(|it| &it.classes);
        (facts.quiet.iter().chain(&facts.unseen).chain(linked)).try_for_each(class)?;
        facts.single_stores.keys().try_for_each(class)?;
        facts.executions.keys().try_for_each(site)?;
        facts.kept_by_threads.iter().flatten().try_for_each(site)?;
        for group in &facts.groups {
            group.classes.iter().try_for_each(class)?;
            if group.level == Scope::Sys {
                return Err(Fault::SystemGroup);
            }
        }
    }
    // What `inspect` cannot read has a gap, and no run.
    (kernel.gaps.iter()).try_for_each(|gap| within("run", gap.run.0, runs.max(1)))
}
