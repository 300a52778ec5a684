//! Finds what the address of each global access is computed from. It may name too much, never too little.

use super::dependences::{Dependences, Marks, Vertex, touches};
use super::node::Node;
use crate::code::ptx::dataflow::{Base, Definition, Point, Traces};
use crate::code::ptx::idioms::Loads;
use crate::code::ptx::isa::Touch;
use crate::code::ptx::syntax::{StateSpace, SymbolKind};
use crate::code::ptx::{Error, limits};
use crate::model::{AddressInputs, Op, SiteId, Space, Strength};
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
    nodes: &mut [Node],
) -> Result<(), Error> {
    let indices = dependences.to_users(index_seeds(traces, dependences));
    let marks = dependences.to_users(data_seeds(traces, dependences, &indices));
    let mut base_bits = HashMap::new();
    // The reads that can be inputs, by class. Those of shared memory have none, and are one.
    let mut reads: BTreeMap<_, (SiteId, Vec<Vertex>)> = BTreeMap::new();
    let mut addresses = Vec::new();
    for (index, node) in nodes.iter_mut().enumerate() {
        let Op::Access(access) = &mut node.op else {
            continue;
        };
        let global = || touches(traces, node.point).filter(|it| is_global(traces, node.point, it));
        let address = Vec::from_iter(global().flat_map(|it| registers(traces, node.point, it)));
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
            let exact = loads
                .of_address
                .get(&node.point)
                .map(|it| dependences.results(it));
            addresses.push((index, exact.unwrap_or(address)));
        }
    }

    let mut reads = Vec::from_iter(reads.into_values());
    reads.sort_unstable();
    let mut steps = 0;
    for batch in reads.chunks(u64::BITS as usize) {
        let seeds = batch.iter().enumerate();
        let seeds = seeds.flat_map(|(bit, (_, all))| all.iter().map(move |&it| (it, 1 << bit)));
        let users = dependences.to_users(seeds);
        for (index, address) in &addresses {
            if let Op::Access(access) = &mut nodes[*index].op
                && let bits @ 1.. = users.on(address.iter().copied())
            {
                let own = (0..batch.len()).filter(|bit| bits >> bit & 1 == 1);
                (access.address_from.flags).extend(own.map(|bit| batch[bit].0));
                steps += bits.count_ones() as usize;
            }
        }
        steps += dependences.size();
        limits::DEPENDENCES.check(steps)?;
    }
    Ok(())
}

fn is_global(traces: &Traces, point: Point, touch: &Touch) -> bool {
    let space = traces.space(point, touch);
    matches!(space, Some(Space::Global | Space::Generic))
}

/// `-G` code reads constant memory through generic addresses.
fn is_constant(traces: &Traces, point: Point, touch: &Touch) -> bool {
    let is_variable = |base: &Base| matches!(*base, Base::ModuleVariable(index) if traces.module.variables[index].declaration.space == StateSpace::Const);
    touch.space.map_or_else(
        || {
            traces
                .operand(point, touch.address)
                .bases()
                .iter()
                .any(is_variable)
        },
        |space| space == StateSpace::Const,
    )
}

/// Those of the address, a tensor's coordinates included.
fn registers(traces: &Traces, point: Point, touch: &Touch) -> Vec<Vertex> {
    let operand = (traces.program.instruction(point)).and_then(|it| it.operands.get(touch.address));
    operand.map_or(Vec::new(), |it| {
        traces.def_use.nodes(point.frame, &it.symbols).into_vec()
    })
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
    touches(traces, point).find(|touch| {
        (is_global(traces, point, touch) || is_constant(traces, point, touch))
            && touch.kind.reads()
            && touch.strength == Strength::Plain
    })
}

/// Special registers, the results of reads, and registers with several writes.
fn index_seeds(traces: &Traces, dependences: &Dependences) -> Vec<(Vertex, u64)> {
    let (def_use, program) = (&traces.def_use, traces.program);
    let mut seeds = Vec::new();
    for frame in 0..program.frames.len() {
        for (id, symbol) in program.routine(frame).body.symbols.iter().enumerate() {
            let node = def_use.node(frame, id);
            let marks = match symbol.kind {
                SymbolKind::Other => special_register(&symbol.name),
                _ if def_use.writers[node].len() > 1 => IRREGULAR,
                _ => 0,
            };
            seeds.extend((marks != 0).then_some((node, marks)));
        }
    }
    for (point, instruction) in program.live() {
        let reads_constant = touches(traces, point).any(|it| is_constant(traces, point, it));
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

fn special_register(name: &str) -> u64 {
    let is = |stems: &[&str]| stems.iter().any(|stem| name.starts_with(stem));
    if is(&["%ctaid"]) {
        BLOCK
    } else if is(&["%tid", "%lane", "%clusterid", "%cluster_cta"]) {
        THREAD
    } else if is(&["%smid", "%warpid", "%clock", "%globaltimer", "%pm"]) {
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
            let varies = indices.on(registers(traces, point, touch)) & (BLOCK | THREAD) != 0;
            if varies || instruction.last_type().is_none_or(|(_, bits)| bits != 64) {
                seeds.extend(dependences.receivers(point).map(|it| (it, DATA)));
            }
        }
    }
    for definition in &traces.def_use.definitions {
        let sources = indices.on(definition.sources.iter().copied());
        let mut marks = 0;
        if sources & BLOCK != 0 && !is_linear(traces, definition) {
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
    let instruction = traces.program.instruction(definition.point);
    instruction.is_some_and(|it| match it.name() {
        "mov" | "add" | "cvta" | "call" | "ld" | "ldu" | "st" | "atom" => true,
        "mad" => (it.operands.iter().take(3).skip(1)).all(|factor| {
            let values = traces
                .def_use
                .nodes(definition.point.frame, &factor.symbols);
            indices.on(values) & POINTER == 0
        }),
        _ => false,
    })
}

fn is_linear(traces: &Traces, definition: &Definition) -> bool {
    let instruction = traces.program.instruction(definition.point);
    instruction.is_some_and(|it| match it.name() {
        "mov" | "add" | "sub" | "shl" | "cvt" | "cvta" | "call" => true,
        "mul" | "mad" => !it.has("hi"),
        "or" => it.operands.iter().any(|own| own.integer().is_some()),
        name => it.moves_parameter(name),
    })
}
