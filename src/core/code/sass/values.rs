//! What each value of a kernel is computed from, with calls expanded: through registers, predicates,
//! shuffles, local and shared memory, and the branches that choose among writes. Values are not
//! followed through global memory.
//!
//! A value may get sources that it does not have. Memory is followed by address where that is a
//! constant, in no order; any other store may reach every load of its space.

use super::control::Control;
use super::listing::Instruction;
use super::opcodes::{self, Step};
use super::operands::{Register, Uses};
use super::routine::Routine;
use super::stretches::{Blocks, Point, Stretches};
use super::sums::{self, Sum};
use super::{Error, MAX_DEPENDENCES};
use crate::model::{Access, Op, SiteId, Space, Strength};
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};
use std::collections::{HashMap, HashSet};

pub type Value = NodeIndex;

pub enum Kind {
    /// One of its sources.
    Choice,
    /// The same as its source, or one word of it.
    Copy,
    /// Other sums and products of integers.
    Arithmetic,
    /// A constant, and the sources each times a factor.
    Sum(i64, Vec<(Value, i64)>),
    ThreadIndex,
    BlockIndex,
    /// Another special register, or the result of a warp's vote.
    Special,
    /// Which block's shared memory is meant. It is no part of a variable's offset.
    SharedWindow,
    /// A plain load from global memory, with its address.
    Load(Value),
    /// The same from a `__constant__` variable. It has no site.
    Constant(Value),
    /// A source of each load that is too narrow for a pointer.
    Number,
    /// An atomic or a strong load.
    Flag,
    /// A copy from global memory, a clock, where the block was placed, or something that is not understood.
    Data,
    Other,
}

/// The values at an instruction that may have a site.
pub struct Operands {
    pub result: Value,
    pub address: Value,
    /// What decides whether it runs, or where it jumps.
    pub condition: Value,
    /// What decides whether its basic block runs.
    pub control: Value,
    /// For a plain load: a bit for each word that is unread, or only offered to a selection.
    pub surplus_words: u8,
}

pub struct Values {
    /// An edge leads from a value to one of its sources.
    pub graph: DiGraph<Kind, ()>,
    pub at: HashMap<Point, Operands>,
}

/// A predicate's value, and whether it is negated.
type Guard = (Value, bool);

struct Write {
    at: usize,
    value: Value,
    /// What a guarded write gives where it does run.
    under: Option<(Guard, Value)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Memory {
    Local,
    Shared,
}

struct Touch {
    memory: Memory,
    /// The address and the bytes, if the access is to one range of known size.
    range: Option<(Value, u32)>,
    point: Point,
    guard: Option<Guard>,
    value: Value,
    reads: bool,
    writes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell {
    Word(i64),
    /// What is stored at addresses that are not constants.
    Indexed,
    Whole,
}

#[derive(Default)]
struct Builder {
    graph: DiGraph<Kind, ()>,
    at: HashMap<Point, Operands>,
    writes: HashMap<(SiteId, Register), Vec<Write>>,
    /// What a register holds where a stretch starts.
    incoming: HashMap<(SiteId, Register), Value>,
    unlinked: Vec<(SiteId, Register)>,
    touches: Vec<Touch>,
    /// Where each register's value was written.
    written_at: HashMap<Value, Point>,
    /// What instructions other than selections read.
    consumed: Vec<Value>,
    loaded_words: Vec<(Point, Vec<Value>)>,
}

impl Values {
    pub fn new(routines: &[Routine<'_>], stretches: &Stretches) -> Result<Values, Error> {
        let mut builder = Builder::default();
        for (&start, stretch) in stretches {
            for at in stretch.instructions.clone() {
                builder.read_instruction(&routines[stretch.routine], (start, at));
                builder.check_size()?;
            }
        }
        while let Some((start, register)) = builder.unlinked.pop() {
            let value = builder.incoming[&(start, register)];
            for &(from, last) in &stretches[&start].entered_from {
                let source = builder.before((from, last + 1), register, None);
                builder.graph.add_edge(value, source, ());
            }
            builder.check_size()?;
        }
        builder.find_surplus_words();
        let (settled, blocks) = (settle(&builder.graph), Blocks::new(routines, stretches));
        // A thread that has left chooses among no registers, but others can see what it did not store.
        let [staying, running] = [false, true].map(|exits| builder.add_controls(&blocks, exits));
        builder.link_choices(&settled, |point| staying[blocks.holding(point)]);
        builder.link_memory(&settled, |point| running[blocks.holding(point)]);
        for (&point, operands) in &mut builder.at {
            operands.control = running[blocks.holding(point)];
        }
        builder.check_size()?;
        Ok(Values {
            graph: builder.graph,
            at: builder.at,
        })
    }
}

impl Builder {
    fn check_size(&self) -> Result<(), Error> {
        let fits = self.graph.edge_count() + self.graph.node_count() <= MAX_DEPENDENCES;
        fits.then_some(()).ok_or(Error::TooManyDependences)
    }

    fn add(&mut self, kind: Kind, sources: &[Value]) -> Value {
        let value = self.graph.add_node(kind);
        for &source in sources {
            self.graph.add_edge(value, source, ());
        }
        value
    }

    fn last_write(&self, (start, at): Point, register: Register) -> Option<&Write> {
        let writes = self.writes.get(&(start, register))?;
        writes[..writes.partition_point(|write| write.at < at)].last()
    }

    /// What the register holds for an instruction that runs under `guard`.
    fn before(&mut self, point: Point, register: Register, guard: Option<Guard>) -> Value {
        if let Some(write) = self.last_write(point, register) {
            let own = write.under.filter(|(under, _)| Some(*under) == guard);
            return own.map_or(write.value, |(_, value)| value);
        }
        let key = (point.0, register);
        *self.incoming.entry(key).or_insert_with(|| {
            self.unlinked.push(key);
            self.graph.add_node(Kind::Choice)
        })
    }

    fn write(&mut self, point: Point, register: Register, new: Value, guard: Option<Guard>) {
        let value = guard.map_or(new, |(predicate, negated)| {
            let old = self.before(point, register, Some((predicate, !negated)));
            self.add(Kind::Choice, &[new, old, predicate])
        });
        self.written_at.insert(value, point);
        let writes = self.writes.entry((point.0, register)).or_default();
        writes.push(Write {
            at: point.1,
            value,
            under: guard.map(|guard| (guard, new)),
        });
    }

    fn read_instruction(&mut self, routine: &Routine<'_>, point: Point) {
        let instruction = &routine.instructions[point.1];
        let (control, steps) = (&routine.flow.controls[point.1], &routine.steps[point.1]);
        if instruction.never_runs() {
            return;
        }
        let guard = instruction.guard.and_then(|guard| {
            let predicate = self.before(point, Register::named(guard)?, None);
            Some((predicate, guard.starts_with('!')))
        });
        let uses = Uses::of(instruction, control);
        let mut read = |register| self.before(point, register, guard);
        let mut inputs = Vec::from_iter(uses.inputs.iter().copied().map(&mut read));
        let address = Vec::from_iter(uses.address.iter().copied().map(&mut read));
        let mut as_kind = |sum: Sum| {
            let terms = sum.terms.into_iter().map(|(it, factor)| (read(it), factor));
            Kind::Sum(sum.constant, terms.collect())
        };
        let offset = Sum::of_address(instruction).map(&mut as_kind);
        let kind = match uses.results[..] {
            [result] => Sum::of_result(instruction, result).map(as_kind),
            _ => None,
        };
        if !matches!(instruction.name(), "SEL" | "FSEL") {
            self.consumed.extend(inputs.iter().chain(&address));
        }

        let is_local = matches!(instruction.name(), "LDL" | "STL");
        let may_have_site = !steps.is_empty() || *control != Control::Next;
        let mut conditions = Vec::from_iter(guard.map(|(predicate, _)| predicate));
        if matches!(control, Control::Jump(_) | Control::CallPointer)
            || instruction.second_guard().is_some()
        {
            conditions.extend(&inputs);
        }
        let address = if instruction.operands.contains("c[0x3]") {
            Some(self.add(Kind::Other, &inputs))
        } else {
            (may_have_site || is_local)
                .then(|| self.add(offset.unwrap_or(Kind::Arithmetic), &address))
        };
        inputs.extend(address);
        let kind = kind.unwrap_or_else(|| kind_of(instruction, steps, address));
        let is_load = matches!(kind, Kind::Load(_)) && may_have_site;
        let is_narrow = matches!(kind, Kind::Load(_) | Kind::Constant(_)) && uses.results.len() < 2;
        if is_narrow {
            inputs.push(self.add(Kind::Number, &[]));
        }
        let result = self.add(kind, &inputs);
        let mut words = Vec::new();
        for register in uses.results {
            let word = is_load.then(|| self.add(Kind::Copy, &[result]));
            words.extend(word);
            self.write(point, register, word.unwrap_or(result), guard);
        }
        self.loaded_words.extend(is_load.then_some((point, words)));
        let Some(address) = address else { return };
        let mut touch = |memory, bytes: Option<u32>, reads, writes| {
            self.touches.push(Touch {
                memory,
                range: bytes.map(|bytes| (address, bytes)),
                point,
                guard,
                value: result,
                reads,
                writes,
            })
        };
        if is_local {
            let (bytes, reads) = (opcodes::width(instruction), instruction.name() == "LDL");
            touch(Memory::Local, Some(bytes), reads, !reads);
        }
        for access in steps.iter().filter_map(access_of) {
            let (reads, writes) = (access.kind.reads(), access.kind.writes());
            let bytes = access.width.filter(|_| access.space == Space::Shared);
            if access.space != Space::Global {
                touch(Memory::Shared, bytes, reads, writes);
            }
            if access.space == Space::Generic {
                touch(Memory::Local, None, reads, writes);
            }
        }
        if may_have_site {
            let condition = self.add(Kind::Other, &conditions);
            let operands = Operands {
                result,
                address,
                condition,
                control: condition,
                surplus_words: 0,
            };
            self.at.insert(point, operands);
        }
    }

    fn find_surplus_words(&mut self) {
        let mut is_read = HashSet::new();
        while let Some(value) = self.consumed.pop() {
            if is_read.insert(value) && matches!(self.graph[value], Kind::Choice) {
                self.consumed.extend(self.graph.neighbors(value));
            }
        }
        for (point, words) in &self.loaded_words {
            let surplus = (0..u8::BITS)
                .zip(words)
                .filter(|it| !is_read.contains(it.1));
            let mask = surplus.fold(0, |mask, (word, _)| mask | 1 << word);
            self.at
                .entry(*point)
                .and_modify(|it| it.surplus_words = mask);
        }
    }

    /// For each block, a value that is made of all conditions under which it runs.
    fn add_controls(&mut self, blocks: &Blocks, with_exits: bool) -> Vec<Value> {
        let controls = Vec::from_iter(blocks.ends.iter().map(|_| self.add(Kind::Other, &[])));
        for (&control, controllers) in controls.iter().zip(&blocks.controllers) {
            for &branch in controllers {
                self.graph.add_edge(control, controls[branch], ());
                let end = self.at.get(&blocks.ends[branch]);
                if let Some(end) = end.filter(|_| with_exits || !blocks.may_exit[branch]) {
                    self.graph.add_edge(control, end.condition, ());
                }
            }
        }
        controls
    }

    /// A register with several writes depends on what decides whether each of them runs.
    fn link_choices(&mut self, settled: &[Settled], control: impl Fn(Point) -> Value) {
        for &choice in self.incoming.values() {
            if settled[choice.index()].stands_for != choice {
                self.graph[choice] = Kind::Copy;
                continue;
            }
            let sources = self.graph.neighbors(choice);
            let writes = sources.map(|source| settled[source.index()].stands_for);
            let writes = Vec::from_iter(writes.filter_map(|it| self.written_at.get(&it)));
            for &point in writes {
                self.graph.add_edge(choice, control(point), ());
            }
        }
    }

    fn link_memory(&mut self, settled: &[Settled], control: impl Fn(Point) -> Value) {
        let mut cells = HashMap::new();
        for touch in std::mem::take(&mut self.touches) {
            let words = touch.range.and_then(|(address, bytes)| {
                // An address in these spaces has 24 bits.
                let first = settled[address.index()].constant? & 0xff_ffff;
                Some(first / 4..=(first + i64::from(bytes) - 1) / 4)
            });
            let words = Vec::from_iter(words.into_iter().flatten().map(Cell::Word));
            let (read, written) = match words.is_empty() {
                true => (vec![Cell::Whole], vec![Cell::Indexed]),
                false => ([&words[..], &[Cell::Indexed]].concat(), words),
            };
            let mut cell = |graph: &mut DiGraph<Kind, ()>, cell| {
                let entry = cells.entry((touch.memory, cell));
                *entry.or_insert_with(|| graph.add_node(Kind::Choice))
            };
            for read in read.into_iter().filter(|_| touch.reads) {
                let read = cell(&mut self.graph, read);
                self.graph.add_edge(touch.value, read, ());
            }
            if touch.writes {
                let mut sources = vec![touch.value, control(touch.point)];
                sources.extend(touch.guard.map(|(predicate, _)| predicate));
                let stored = self.add(Kind::Other, &sources);
                for written in written.into_iter().chain([Cell::Whole]) {
                    let written = cell(&mut self.graph, written);
                    self.graph.add_edge(written, stored, ());
                }
            }
        }
    }
}

fn access_of(step: &Step) -> Option<&Access> {
    match step {
        Step::Site(Op::Access(access)) | Step::Asynchronous(access, _) => Some(access),
        _ => None,
    }
}

fn kind_of(instruction: &Instruction<'_>, steps: &[Step], address: Option<Value>) -> Kind {
    let is_global = |access: &Access| matches!(access.space, Space::Global | Space::Generic);
    let of_step = |step: &Step| match step {
        Step::Site(Op::Opaque(_)) => Some(Kind::Data),
        Step::Asynchronous(access, _) if access.kind.reads() && is_global(access) => {
            Some(Kind::Data)
        }
        Step::Site(Op::Access(access)) if access.kind.reads() => match access.strength {
            Strength::Plain => address.filter(|_| is_global(access)).map(Kind::Load),
            _ => Some(Kind::Flag),
        },
        _ => None,
    };
    let names = |parts: &[&str]| parts.iter().any(|it| instruction.operands.contains(it));
    let by_opcode = || match (instruction.name(), address) {
        // Bank 3 holds the `__constant__` variables.
        ("LDC" | "LDCU" | "ULDC", Some(address)) => Kind::Constant(address),
        ("ELECT" | "MATCH" | "SYNCS" | "VOTE" | "VOTEU", _) => Kind::Special,
        _ if names(&["SR_CgaCtaId"]) => Kind::SharedWindow,
        _ if names(&["SR_TID", "SR_LANEID"]) => Kind::ThreadIndex,
        _ if names(&["SR_CTAID"]) => Kind::BlockIndex,
        _ if names(&["SR_VIRT", "SR_SMID", "SR_CLOCK", "SR_GLOBALTIMER"]) => Kind::Data,
        _ if names(&["SR_"]) => Kind::Special,
        _ if sums::adds_or_multiplies(instruction) => Kind::Arithmetic,
        _ => Kind::Other,
    };
    steps.iter().find_map(of_step).unwrap_or_else(by_opcode)
}

/// What the first pass over the registers tells of a value.
#[derive(Clone, Copy)]
struct Settled {
    /// Where the stack and the block's shared memory each start at 0.
    constant: Option<i64>,
    /// The value itself, unless it is a choice with only one thing to choose from.
    stands_for: Value,
}

fn settle(graph: &DiGraph<Kind, ()>) -> Vec<Settled> {
    let mut settled: Vec<Option<Settled>> = vec![None; graph.node_count()];
    // Sources come before their users.
    for cycle in kosaraju_scc(graph) {
        let mut only = None;
        let constant = match &graph[cycle[0]] {
            _ if cycle.iter().all(|&it| matches!(graph[it], Kind::Choice)) => {
                let sources = cycle.iter().flat_map(|&value| graph.neighbors(value));
                let outside = Vec::from_iter(sources.filter_map(|it| settled[it.index()]));
                only = common(outside.iter().map(|it| it.stands_for));
                common(outside.iter().map(|it| it.constant)).flatten()
            }
            Kind::SharedWindow => Some(0),
            Kind::Sum(constant, terms) => terms.iter().try_fold(*constant, |sum, (it, factor)| {
                Some(sum.wrapping_add(settled[it.index()]?.constant?.wrapping_mul(*factor)))
            }),
            _ => None,
        };
        for value in cycle {
            settled[value.index()] = Some(Settled {
                constant,
                stands_for: only.unwrap_or(value),
            });
        }
    }
    settled.into_iter().flatten().collect()
}

fn common<T: PartialEq>(mut all: impl Iterator<Item = T>) -> Option<T> {
    all.next().filter(|first| all.all(|other| other == *first))
}
