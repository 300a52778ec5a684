//! Fills in each strong access's [`Idiom`], from the kernel in static single assignment form.
//!
//! All of it is optional: where the work runs out, or a form is not known, less is filled in.

mod addresses;
mod blocks;
mod evaluate;
mod history;
mod links;
mod ssa;
mod values;
mod waits;
mod walk;

use super::dataflow::{Point, Traces};
use crate::model::{Access, Idiom, Op, Order, Shape, Site, SiteId, Wait};
use links::Links;
use ssa::{Item, Ssa};
use std::collections::{BTreeSet, HashMap};
use waits::Spin;

const MOST_ACCESSES: usize = 1000;
/// A status has few values.
const MOST_VALUES: usize = 8;

type SitesAt = HashMap<Point, Vec<SiteId>>;

/// For values that depend on nothing loaded but these reads. It is more exact than following registers,
/// as the compiler gives one register to several values.
#[derive(Default)]
pub struct Loads {
    pub of_address: HashMap<Point, Vec<Point>>,
    pub of_guard: HashMap<Point, Vec<Point>>,
}

/// `None` if the kernel has no spin, or is too large.
pub fn fill(traces: &Traces, sites_at: &SitesAt, sites: &mut [Site]) -> Option<Loads> {
    let scalar = |site: SiteId| {
        let access = sites[site.index()].op.access()?;
        let is_scalar = access.shape == Shape::Scalar && !access.asynchronous;
        (access.is_strong() && is_scalar && access.width? <= 8).then_some(access)
    };
    let strong = sites_at.iter().filter_map(|(&point, own)| match own[..] {
        [site] => scalar(site).map(|_| (point, site)),
        _ => None,
    });
    let strong = HashMap::from_iter(strong);
    let may_spin = strong
        .values()
        .filter_map(|&it| scalar(it))
        .any(|it| it.value_used);
    let mut orders = sites.iter().filter_map(|it| it.op.semantics());
    let has_fence = orders.any(|it| it.order != Order::Relaxed);
    if !may_spin || !has_fence || strong.len() > MOST_ACCESSES || traces.program.is_recursive {
        return None;
    }
    let mut ssa = ssa::build(traces, &strong)?;
    let accesses = ssa.accesses.iter().filter_map(|it| scalar(it.site));
    let mut accesses = Vec::from_iter(accesses.cloned());
    let spins = spins(&mut ssa, &accesses);
    if spins.is_empty() {
        return None;
    }
    let is_barrier = |site: &&SiteId| sites[site.index()].op.is_barrier();
    let barriers = |point| {
        let own = sites_at.get(&point).into_iter().flatten();
        own.filter(is_barrier).copied().collect()
    };
    add_waits(&mut ssa, &spins, &barriers, &mut accesses);
    let idioms = with_links(&mut ssa, &spins, &accesses);
    for (access, idiom) in ssa.accesses.iter().zip(idioms) {
        if let Op::Access(own) = &mut sites[access.site.index()].op {
            own.idiom = Some(Box::new(idiom));
        }
    }
    let reads = |(point, value)| {
        let leaves = ssa.values.leaves(value).iter();
        let reads = leaves.map(|it| ssa.reads.get(it).copied());
        Some((point, reads.collect::<Option<_>>()?))
    };
    let addresses = ssa.accesses.iter().map(|it| (it.point, it.address));
    Some(Loads {
        of_address: addresses.filter_map(reads).collect(),
        of_guard: ssa.guards.iter().copied().filter_map(reads).collect(),
    })
}

fn spins(ssa: &mut Ssa, ops: &[Access]) -> Vec<Spin> {
    let mut spins = Vec::<Spin>::new();
    let has = |spin: &Spin, access| spin.tries.contains(&access) || spin.peeks.contains(&access);
    for access in 0..ops.len() {
        if !spins.iter().any(|it| has(it, access))
            && let Some(spin) = waits::find(ssa, ops, access)
        {
            spins.retain(|smaller| !has(&spin, smaller.tries[0]));
            spins.push(spin);
        }
    }
    spins
}

fn add_waits(
    ssa: &mut Ssa,
    spins: &[Spin],
    barriers: &dyn Fn(Point) -> Vec<SiteId>,
    accesses: &mut [Access],
) {
    let stored = ssa.accesses.iter().filter_map(|it| it.stored);
    let stored = stored.flat_map(|it| match ssa.values.get(it) {
        values::Value::Apply(values::Operation::Select, choices) => choices[..2].to_vec(),
        _ => vec![it],
    });
    let statuses = stored.filter_map(|it| ssa.values.as_constant(it));
    let statuses = BTreeSet::from_iter(statuses.filter(|it| (1..=i8::MAX.into()).contains(it)));
    for spin in spins {
        for &access in spin.tries.iter().chain(&spin.peeks) {
            let statuses = statuses.iter().take(MOST_VALUES);
            let after = statuses
                .filter(|_| spin.is_value_used)
                .filter_map(|&value| {
                    let reached = walk::reached_after(ssa, access, value, &spin.tries)?;
                    let sites = reached.into_iter().flat_map(|item| match item {
                        Item::Access(it) => vec![ssa.accesses[it].site],
                        Item::Effect(point) => barriers(point),
                        Item::Defines(_) => Vec::new(),
                    });
                    Some((value as u64, Vec::from_iter(BTreeSet::from_iter(sites))))
                });
            accesses[access].idiom.get_or_insert_default().wait = Some(Wait {
                until: spin.until,
                is_peek: spin.peeks.contains(&access),
                is_value_used: spin.is_value_used,
                after: after.collect(),
            });
        }
    }
}

fn with_links(ssa: &mut Ssa, spins: &[Spin], ops: &[Access]) -> Vec<Idiom> {
    let phis = ssa.blocks.iter().flat_map(|it| &it.phis);
    let phis = HashMap::from_iter(phis.map(|(phi, inputs)| (*phi, &inputs[..])));
    let epoch = |index: usize| {
        let spin = spins.iter().find(|it| it.tries.contains(&index));
        let value = spin.map(|it| it.bound).or(ssa.accesses[index].stored)?;
        (ssa.values.is_uniform(value) && ssa.values.as_constant(value).is_none())
            .then_some(value as u32)
    };
    let idioms = ops.iter().enumerate().map(|(index, op)| Idiom {
        epoch: epoch(index),
        field: addresses::field(ssa, &phis, ssa.accesses[index].address),
        wait: op.wait().cloned(),
        ..Idiom::default()
    });
    let mut idioms = Vec::from_iter(idioms);
    let mut links = Links {
        ssa,
        ops,
        spins,
        relations: Default::default(),
    };
    for (access, (idiom, op)) in idioms.iter_mut().zip(ops).enumerate() {
        idiom.holds = links.held_locks(access);
        if op.only_stores() {
            idiom.writes = links.written(access).unwrap_or_default();
            idiom.is_successor = links.is_successor(access).is_some();
        }
        if idiom.wait.is_none() {
            idiom.after_waits = links.passed_waits(access);
        }
    }
    let successors = Vec::from_iter((0..ops.len()).filter(|&it| idioms[it].is_successor));
    for (access, idiom) in idioms.iter_mut().enumerate() {
        idiom.ticket_for = links.ticket_for(access, &successors);
    }
    idioms
}
