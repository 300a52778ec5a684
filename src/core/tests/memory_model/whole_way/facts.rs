//! Holds the reader's site graph against a kernel's executions, and makes the facts that they leave.

use super::paths::{Executed, Paths, Touch};
use super::source::{Kernel, Line};
use crate::checker::{Behaviour, Seat};
use crate::proof::program::{Action, Home};
use scope_advice_core::code::source;
use scope_advice_core::model::*;
use std::collections::{BTreeMap, BTreeSet};

/// A function that is called from several places has sites for each.
fn sites_of<'g>(graph: &'g SiteGraph, executed: &Executed) -> Vec<(SiteId, &'g Site)> {
    let is_it = |origin: &Origin| {
        (&*origin.function, origin.offset, &*origin.instruction)
            == (executed.function, executed.offset, executed.opcode)
    };
    graph
        .iter()
        .filter(|(_, site)| is_it(&site.origin))
        .collect()
}

fn possible_lines(origin: &Origin) -> Vec<Line> {
    let ways = origin
        .possible_callers
        .iter()
        .chain(origin.possible_callers.is_empty().then_some(&origin.frames));
    let lines = ways.filter_map(|way| source::user_frame(way));
    lines
        .map(|at| {
            (
                at.file.rsplit('/').next().unwrap_or_default().into(),
                at.line,
            )
        })
        .collect()
}

/// An operation that has no site, or whose site names lines but not its own.
pub fn misread(graph: &SiteGraph, kernel: &Kernel, paths: &Paths) -> Option<String> {
    let is_partial = graph
        .sites
        .iter()
        .any(|site| matches!(site.op, Op::Opaque(_)));
    for executed in &paths.executed {
        let (opcode, sites) = (executed.opcode, sites_of(graph, executed));
        // Warp barriers in a row are one site.
        if sites.is_empty() && !is_partial && opcode != "bar.warp.sync" {
            return Some(format!("`{opcode}` in {} has no site", executed.function));
        }
        let statements = &kernel.program.threads[executed.thread].statements;
        // A fence is one of those before the next access, or part of that access. The compiler may
        // move or drop a plain access.
        let indices = match executed.touch {
            Touch::Variable(_, (_, index)) => index..index + 1,
            Touch::Nothing { from_index } => {
                let is_strong = |action: Action| {
                    action
                        .access()
                        .is_some_and(|it| it.strength != Strength::Plain)
                };
                let strong = (from_index..statements.len())
                    .find(|&index| is_strong(statements[index].action));
                from_index.saturating_sub(1)..strong.map_or(statements.len(), |index| index + 1)
            }
            Touch::Private(_) | Touch::Constant => continue,
        };
        let own = Vec::from_iter(indices.map(|index| &kernel.lines[&(executed.thread, index)]));
        for (_, site) in sites
            .iter()
            .filter(|(_, site)| site.op.semantics().is_some())
        {
            let named = possible_lines(&site.origin);
            // A cubin's line table, which has no columns, can mix up two files' lines of one number.
            let is_from_cubin = site.origin.frames.iter().all(|frame| frame.column == 0);
            let is_own = |line: &Line| {
                own.iter()
                    .any(|own| own.1 == line.1 && (own.0 == line.0 || is_from_cubin))
            };
            if !named.is_empty() && !named.iter().any(is_own) {
                return Some(format!(
                    "`{opcode}` from one of {own:?} is read as from {named:?}"
                ));
            }
        }
    }
    None
}

/// They hold all that any execution touches.
pub fn facts(graph: &SiteGraph, paths: &Paths, behaviour: &Behaviour) -> Facts {
    let seats = Vec::from_iter(paths.code.threads.iter().map(|thread| thread.seat));
    let blocks_per_cluster = seats
        .iter()
        .map(|seat| u32::from(seat.block) + 1)
        .max()
        .unwrap_or(1);
    let mut facts = Facts {
        blocks_per_cluster,
        ..Facts::of_launch(u64::from(blocks_per_cluster) * 4, 128)
    };
    let mut words: BTreeMap<u64, Vec<(ClassId, Seat)>> = BTreeMap::new();
    let has_run = |executed: &&Executed| {
        executed
            .after
            .is_none_or(|at| behaviour.reached.contains(&at))
    };
    for executed in paths.executed.iter().filter(has_run) {
        let address = match executed.touch {
            Touch::Variable(id, _) if paths.variables[id].0.home() != Home::Shared => {
                Some(0x1000 + 4 * id as u64)
            }
            Touch::Private(address) => Some(address as u64),
            _ => None,
        };
        for (id, site) in sites_of(graph, executed) {
            if site.op.semantics().is_some() {
                // Uneven counts, so that lines are decided in all kinds of order.
                *facts.executions.entry(id).or_default() += 1 + u64::from(executed.offset) % 5;
            }
            if let Op::Access(Access {
                class: Some(class), ..
            }) = site.op
            {
                match address {
                    Some(address) => words
                        .entry(address)
                        .or_default()
                        .push((class, seats[executed.thread])),
                    None => drop(facts.quiet.insert(class)),
                }
            }
        }
    }
    for (address, touches) in words {
        let classes = Vec::from_iter(BTreeSet::from_iter(touches.iter().map(|&(class, _)| class)));
        let levels = touches
            .iter()
            .map(|(_, seat)| seat.level_with(touches[0].1));
        let level = levels.fold(Scope::Block, Scope::max);
        match (facts.groups.iter_mut())
            .find(|group| (group.level, &group.classes) == (level, &classes))
        {
            Some(group) => group.words += 1,
            None => facts.groups.push(Group {
                level,
                classes,
                memory: MemoryKind::Device,
                words: 1,
                address: Address(address),
                allocation: None,
            }),
        }
    }
    facts
}
