//! Finds what the address of each global access is computed from. It may name too much, never too little.

use super::dependences::{Dependences, Marks, Vertex};
use super::node::Node;
use crate::code::ptx::Error;
use crate::code::ptx::dataflow::{Base, Definition, Point, Traces};
use crate::code::ptx::idioms::Loads;
use crate::code::ptx::isa::Touch;
use crate::code::ptx::syntax::{Instruction, StateSpace, Symbol, SymbolKind};
use crate::model::{AddressInputs, Op, Site, SiteId, Strength};
use std::collections::{BTreeMap, HashMap};

/// It differs between blocks, as `%ctaid` does.
const BLOCK: u64 = 1;
/// It differs between threads or blocks in another way.
const THREAD: u64 = 2;
/// It is no fixed sum of products of the block's index.
const IRREGULAR: u64 = 4;
const DATA: u64 = 8;
/// It comes from constant memory or from the schedule, which no site reads.
const UNSEEN: u64 = 16;
/// It comes from a load that may be of a pointer.
const POINTER: u64 = 32;

pub fn fill(
    traces: &Traces,
    dependences: &Dependences,
    loads: &Loads,
    nodes: &[Node],
    sites: &mut [Site],
) -> Result<(), Error> {
    let indices = dependences.to_users(index_seeds(traces, dependences));
    let marks = dependences.to_users(data_seeds(traces, dependences, &indices));
    let mut base_bits = HashMap::new();
    // The reads that can be inputs, by class. Those of shared memory have none, and are one.
    let mut reads: BTreeMap<_, (SiteId, Vec<Vertex>)> = BTreeMap::new();
    let mut addresses = Vec::new();
    for (index, (node, site)) in nodes.iter().zip(&mut *sites).enumerate() {
        let Op::Access(access) = &mut site.op else {
            continue;
        };
        let touches = || traces.program.effect(node.point).touches();
        let global = || touches().filter(|it| traces.may_be_global(node.point, it));
        let address = Vec::from_iter(global().flat_map(|it| traces.names(node.point, it.address)));
        let found = indices.on(address.clone()) | marks.on(address.clone());
        let is_one_address = access.class.is_some() && found & (BLOCK | THREAD) == 0;
        if access.kind.reads() && (access.strength != Strength::Plain || is_one_address) {
            let first = (SiteId(index as u32), Vec::new());
            let (_, receivers) = reads.entry(access.class).or_insert(first);
            receivers.extend(dependences.receivers(node.point));
        }
        if access.class.is_some() {
            let bases = global().flat_map(|it| traces.operand(node.point, it.address).bases());
            access.address_from = AddressInputs {
                data: found & DATA != 0,
                flags: Vec::new(),
                follows_block: found & !(POINTER | UNSEEN) == BLOCK,
                unseen_condition: indices.on(dependences.deciders(traces, node.point)) & UNSEEN
                    != 0,
                // A bulk copy's address may be that of its tensor map.
                bases: access.width.map_or(0, |_| mask(bases, &mut base_bits)),
            };
            let exact = loads.of_address.get(&node.point);
            addresses.push((index, exact.map_or(address, |it| dependences.results(it))));
        }
    }

    let mut reads = Vec::from_iter(reads.into_values());
    reads.sort_unstable();
    dependences.relate(&reads, Dependences::to_users, &addresses, |index, read| {
        if let Op::Access(access) = &mut sites[index].op {
            access.address_from.flags.push(read);
        }
    })
}

/// `-G` code reads constant memory through generic addresses.
fn is_constant(traces: &Traces, point: Point, touch: &Touch) -> bool {
    let is_variable = |base: &Base| match *base {
        Base::ModuleVariable(index) => traces.module.variables[index].space == StateSpace::Const,
        _ => false,
    };
    let bases = || traces.operand(point, touch.address).bases();
    match touch.space {
        Some(space) => space == StateSpace::Const,
        None => bases().iter().any(is_variable),
    }
}

fn mask(bases: impl Iterator<Item = Base>, bits: &mut HashMap<Base, u32>) -> u64 {
    let mut mask = 0;
    for base in bases {
        if base == Base::Untraced {
            return 0;
        }
        let next = bits.len() as u32 % u64::BITS;
        mask |= 1 << *bits.entry(base).or_insert(next);
    }
    mask
}

/// The instruction's plain read of global or constant memory.
fn input<'a>(traces: &'a Traces, point: Point) -> Option<&'a Touch> {
    traces.program.effect(point).touches().find(|touch| {
        (traces.may_be_global(point, touch) || is_constant(traces, point, touch))
            && touch.kind.reads()
            && touch.strength == Strength::Plain
    })
}

/// Special registers, the results of reads, and registers with several writes.
fn index_seeds(traces: &Traces, dependences: &Dependences) -> Vec<(Vertex, u64)> {
    let (def_use, program) = (&traces.def_use, traces.program);
    let mut seeds = Vec::new();
    for (node, symbol) in traces.symbols() {
        let marks = match symbol.kind {
            SymbolKind::Other => special_register(symbol),
            _ if def_use.writers[node].len() > 1 => IRREGULAR,
            _ => 0,
        };
        seeds.extend((marks != 0).then_some((node, marks)));
    }
    for (point, instruction) in program.live() {
        let reads_constant =
            (program.effect(point).touches()).any(|it| is_constant(traces, point, it));
        let marks = [
            (instruction.name() == "atom", THREAD),
            (reads_constant, UNSEEN),
            (input(traces, point).is_some(), POINTER),
        ];
        let marks = marks.iter().filter(|it| it.0).map(|it| it.1).sum::<u64>();
        seeds.extend(dependences.receivers(point).map(|it| (it, marks)));
    }
    seeds
}

fn special_register(symbol: &Symbol) -> u64 {
    if symbol.is_special(&["%ctaid"]) {
        BLOCK
    } else if symbol.is_special(&["%tid", "%lane", "%clusterid", "%cluster_cta"]) {
        THREAD
    } else if symbol.is_special(&["%smid", "%warpid", "%clock", "%globaltimer", "%pm"]) {
        // The schedule decides these.
        THREAD | DATA | UNSEEN
    } else {
        0
    }
}

/// Loads that are no pointer for the whole grid, and what bends such a pointer or the block's index.
fn data_seeds(traces: &Traces, dependences: &Dependences, indices: &Marks) -> Vec<(Vertex, u64)> {
    let mut seeds = Vec::new();
    for (point, instruction) in traces.program.live() {
        if let Some(touch) = input(traces, point) {
            let varies = indices.on(traces.names(point, touch.address)) & (BLOCK | THREAD) != 0;
            if varies || instruction.last_type().is_none_or(|(_, bits)| bits != 64) {
                seeds.extend(dependences.receivers(point).map(|it| (it, DATA)));
            }
        }
    }
    for definition in &traces.def_use.definitions {
        let sources = indices.on(definition.sources.iter().copied());
        let mut marks = 0;
        if sources & BLOCK != 0 && !is_linear(definition.instruction) {
            marks |= IRREGULAR;
        }
        if sources & POINTER != 0 && !only_offsets(traces, definition, indices) {
            marks |= DATA;
        }
        seeds.extend(definition.targets.iter().map(|&target| (target, marks)));
    }
    seeds
}

/// Whether it uses a loaded value only as a pointer is used.
fn only_offsets(traces: &Traces, definition: &Definition, indices: &Marks) -> bool {
    let is_loaded = |factor| indices.on(traces.names(definition.point, factor)) & POINTER != 0;
    match definition.instruction.name() {
        "mov" | "add" | "cvta" | "call" | "ld" | "ldu" | "st" | "atom" => true,
        "mad" => !is_loaded(1) && !is_loaded(2),
        _ => false,
    }
}

fn is_linear(instruction: &Instruction) -> bool {
    match instruction.name() {
        "mov" | "add" | "sub" | "shl" | "cvt" | "cvta" | "call" => true,
        "mul" | "mad" => !instruction.has("hi"),
        "or" => instruction.operands.iter().any(|it| it.integer().is_some()),
        name => instruction.moves_parameter(name),
    }
}
