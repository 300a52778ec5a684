//! Gives a lowered program its waits and locks. They come from the product's reader, on the program
//! written as PTX, so that the search tries that too.

use super::program::{Access, Action, Home, Hopper, Program, Spot, Then, Usage, Variable};
use crate::checker::Update;
use scope_advice_core::code::ptx::Module;
use scope_advice_core::model::{AccessKind, Idiom, Op, Operands, SiteGraph, SiteId, Strength};
use std::collections::{BTreeMap, BTreeSet};

const HEADER: &str = "\
.version 8.8
.target sm_90
.address_size 64
.visible .entry kernel(.param .u64 words) {
.shared .b32 s; .shared .b32 t; .shared .b32 d; .shared .b32 e; .shared .b32 D;
.reg .pred %p; .reg .b32 %role, %r<64>; .reg .b64 %words;
ld.param.u64 %words, [words];
mov.u32 %role, %tid.x;
";

pub fn fill(
    program: &Program,
    sites: &BTreeMap<Spot, SiteId>,
    overtaken: &[Variable],
    graph: &mut SiteGraph,
) {
    let spots = Vec::from_iter(sites.keys().copied().filter(|&it| {
        !matches!(
            program.at(it).action,
            Action::Fence(_) | Action::Hopper(Hopper::ProxyFence(_) | Hopper::Fork)
        )
    }));
    let mut usages = spots
        .iter()
        .filter_map(|&it| program.at(it).action.access())
        .map(|it| it.usage);
    let read =
        (usages.any(|it| it.spins_openly() || matches!(it, Usage::Until { .. }))).then(|| {
            let text = ptx(program, &BTreeSet::from_iter(sites.keys().map(|it| it.0)));
            Module::parse(&text)
                .unwrap()
                .read_kernel("kernel")
                .unwrap()
                .graph
        });
    let read = read.unwrap_or_default();
    let theirs = read
        .iter()
        .filter(|(_, it)| matches!(it.op, Op::Access(_) | Op::Barrier(_)));
    let spot_of = BTreeMap::from_iter(theirs.map(|it| it.0).zip(spots.iter().copied()));
    let mut idioms = BTreeMap::new();
    for (&id, &spot) in &spot_of {
        let idiom = read.site(id).op.access().and_then(|it| it.idiom.clone());
        idioms.extend(idiom.map(|it| (spot, renumbered(*it, |site| sites[&spot_of[&site]]))));
    }
    // What threads with one site do not agree on is not known.
    let mut agreed = BTreeMap::<SiteId, (Operands, Option<Idiom>)>::new();
    for &spot in &spots {
        let Some(access) = program.at(spot).action.access() else {
            continue;
        };
        let is_overtaken =
            overtaken.contains(&access.variable) && is_counter(program, access.variable);
        let own = (
            operands(access),
            idioms.remove(&spot).filter(|_| !is_overtaken),
        );
        let (operands, idiom) = agreed.entry(sites[&spot]).or_insert(own.clone());
        if *operands != own.0 {
            *operands = Operands::default();
        }
        *idiom = idiom.take().zip(own.1).and_then(|(a, b)| {
            let field = a.field.filter(|_| a.field == b.field);
            Some(Idiom { field, ..a }).filter(|it| *it == Idiom { field, ..b })
        });
    }
    for (site, (operands, idiom)) in agreed {
        if let Op::Access(access) = &mut graph.sites[site.index()].op {
            (access.operands, access.idiom) = (operands, idiom.map(Box::new));
        }
    }
}

/// Whether it may look like one: it is added to, or stored to after a wait on it.
fn is_counter(program: &Program, variable: Variable) -> bool {
    program.threads.iter().any(|thread| {
        let accesses = thread.statements.iter().filter_map(|it| it.action.access());
        let own = Vec::from_iter(accesses.filter(|it| it.variable == variable));
        let follows = |pair: &[&Access]| matches!(pair[0].usage, Usage::Until { value, .. } if pair[1].operand == value + 1);
        own.iter().any(|it| it.kind.writes() && matches!(it.update, Update::Add | Update::Subtract)) || own.windows(2).any(follows)
    })
}

fn operands(access: &Access) -> Operands {
    let word = |value: i32| Some(u64::from(value as u32));
    match access.update {
        _ if !access.kind.writes()
            || access.strength == Strength::Plain
            || access.variable.home() == Home::GlobalHalf =>
        {
            Operands::default()
        }
        Update::SwapIf(expected) if access.kind == AccessKind::Atomic => Operands {
            value: word(access.operand),
            expected: word(expected),
        },
        Update::Subtract => Operands {
            value: word(-access.operand),
            expected: None,
        },
        _ => Operands {
            value: word(access.operand),
            expected: None,
        },
    }
}

fn renumbered(mut idiom: Idiom, site: impl Fn(SiteId) -> SiteId) -> Idiom {
    let stores = idiom.writes.iter_mut().flat_map(|it| &mut it.after_stores);
    let earlier = idiom
        .holds
        .iter_mut()
        .chain(&mut idiom.after_waits)
        .chain(&mut idiom.ticket_for)
        .chain(stores);
    let later = idiom
        .wait
        .iter_mut()
        .flat_map(|it| &mut it.after)
        .flat_map(|it| &mut it.1);
    earlier
        .flat_map(|it| &mut it.sites)
        .chain(later)
        .for_each(|it| *it = site(*it));
    idiom
}

/// The reader's idioms depend on no order or scope, so all are written alike.
fn ptx(program: &Program, threads: &BTreeSet<usize>) -> String {
    let mut text = format!("{HEADER}membar.gl;\n");
    for &id in threads {
        let thread = &program.threads[id];
        text += &format!("setp.ne.u32 %p, %role, {id};\n@%p bra other{id};\n");
        let mut kept = String::new();
        for (index, statement) in thread.statements.iter().enumerate() {
            text += &format!("at{id}_{index}:\n");
            let access = match statement.action {
                Action::Access(access) => access,
                Action::Fence(_) | Action::Hopper(Hopper::ProxyFence(_) | Hopper::Fork) => continue,
                Action::Barrier(_) | Action::Hopper(_) => {
                    text += "bar.sync 0;\n";
                    continue;
                }
            };
            text += &instruction(&access, index);
            let mut jump = |test: &str, value: String, target: usize| {
                text +=
                    &format!("setp.{test}.u32 %p, %r{index}, {value};\n@%p bra at{id}_{target};\n");
            };
            match access.usage {
                Usage::UntilSet(_) => jump("eq", "0".into(), index),
                Usage::UntilTicket => jump("ne", format!("%r{}", index - 1), index),
                _ => {}
            }
            thread
                .branch(index)
                .inspect(|it| jump("ne", it.0.to_string(), it.1));
            if matches!(
                access.usage,
                Usage::Kept | Usage::If { .. } | Usage::UntilSet(Then::Kept | Then::If { .. })
            ) {
                kept += &format!("st.local.u32 [0], %r{index};\n");
            }
        }
        text += &format!(
            "at{id}_{}:\n{kept}ret;\nother{id}:\n",
            thread.statements.len()
        );
    }
    text + "ret;\n}\n"
}

fn instruction(access: &Access, index: usize) -> String {
    let Access {
        variable, operand, ..
    } = *access;
    let (space, address) = match variable.home() {
        _ if variable.is_mbarrier() => return format!("ld.shared.u32 %r{index}, [s];\n"),
        Home::GlobalHalf => return format!("ld.global.u32 %r{index}, [%words];\n"),
        Home::Global => ("global", format!("[%words+{}]", 4 * u32::from(variable.0))),
        Home::Shared | Home::Distributed => ("shared", format!("[{}]", variable.0)),
    };
    let strength = if access.strength == Strength::Plain {
        ""
    } else {
        ".volatile"
    };
    match (access.kind, access.update) {
        (AccessKind::Load, _) => format!("ld{strength}.{space}.u32 %r{index}, {address};\n"),
        (AccessKind::Store, _) => format!("st{strength}.{space}.u32 {address}, {operand};\n"),
        (_, Update::Add) => format!("atom.{space}.add.u32 %r{index}, {address}, {operand};\n"),
        (_, Update::Subtract) => {
            format!("atom.{space}.add.u32 %r{index}, {address}, {};\n", -operand)
        }
        (_, Update::Exchange) => {
            format!("atom.{space}.exch.b32 %r{index}, {address}, {operand};\n")
        }
        (_, Update::SwapIf(old)) => {
            format!("atom.{space}.cas.b32 %r{index}, {address}, {old}, {operand};\n")
        }
    }
}
