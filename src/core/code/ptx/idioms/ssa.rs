//! A kernel in static single assignment form: what each access and branch takes, as symbolic values.

use super::blocks::{self, Step};
use super::evaluate::{evaluate, is_pure};
use super::values::{Id, Operation, Value, Values, sign_extend};
use crate::code::ptx::dataflow::def_use::{Few, Node};
use crate::code::ptx::dataflow::{Point, Traces};
use crate::code::ptx::isa;
use crate::code::ptx::syntax::{Guard, Instruction, Operand, StateSpace, SymbolKind};
use crate::model::{Op, SiteId};
use crate::reachability::{digraph, immediate_dominators, reachable_sparse};
use petgraph::visit::DfsPostOrder;
use rustc_hash::FxHashSet;
use std::collections::{HashMap, HashSet};

/// A strong scalar access.
#[derive(Clone, Copy)]
pub struct Strong {
    pub site: SiteId,
    pub point: Point,
    pub block: usize,
    /// Among the block's items.
    pub position: usize,
    pub address: Id,
    pub stored: Option<Id>,
    pub result: Option<Id>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Item {
    /// An index into [`Ssa::accesses`].
    Access(usize),
    /// Anything else that another thread could notice, but for a fence.
    Effect(Point),
    /// A leaf gets a new value.
    Defines(Id),
}

#[derive(Default)]
pub struct Block {
    /// Each with one input for each of `before`.
    pub phis: Vec<(Id, Vec<Id>)>,
    pub items: Vec<Item>,
    /// If it holds, the thread goes to the first of `next`, and else to the second.
    pub condition: Option<Id>,
    pub next: Vec<usize>,
    pub before: Vec<usize>,
    pub exits: bool,
    pub dominator: Option<usize>,
}

#[derive(Default)]
pub struct Ssa {
    pub values: Values,
    pub blocks: Vec<Block>,
    pub accesses: Vec<Strong>,
    /// For each value, the accesses and effects that take it.
    pub takers: HashMap<Id, Vec<Item>>,
    /// For each value, the blocks that branch on it.
    pub branches: HashMap<Id, Vec<usize>>,
    /// The instruction that gives each leaf which is read from memory.
    pub reads: HashMap<Id, Point>,
    /// The condition of each guarded instruction.
    pub guards: Vec<(Point, Id)>,
    /// The work that the searches in this kernel have done.
    steps: u32,
}

impl Ssa {
    pub fn dominators(&self, block: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(block), |&it| self.blocks[it].dominator)
    }

    /// The seeds and all that is computed from them, short of `ends`.
    pub fn made_from(&self, mut seeds: Vec<Id>, ends: &[Id]) -> HashSet<Id> {
        let mut found = HashSet::new();
        while let Some(id) = seeds.pop() {
            if !ends.contains(&id) && found.insert(id) {
                seeds.extend(self.values.users(id));
            }
        }
        found
    }

    pub fn branches_on(&self, value: Id) -> bool {
        let made = self.made_from(vec![value], &[]);
        made.iter().any(|it| self.branches.contains_key(it))
    }

    /// `None` once the work is used up.
    pub fn take_step(&mut self) -> Option<()> {
        (self.steps < MOST_STEPS).then(|| self.steps += 1)
    }
}

const MOST_STEPS: u32 = 200_000;
/// Of blocks, in search of the writes of registers.
const MOST_LOOKUPS: usize = 3_000_000;

struct Builder<'a> {
    traces: &'a Traces<'a>,
    strong: &'a HashMap<Point, SiteId>,
    ssa: Ssa,
    frontiers: Vec<Vec<usize>>,
    writing_blocks: HashMap<Node, Vec<usize>>,
    phi_blocks: HashMap<Node, FxHashSet<usize>>,
    /// The value of a register at the end of a block, or so far.
    written: HashMap<(usize, Node), Id>,
    phis: HashMap<(usize, Node), Id>,
    unfinished: Vec<(usize, Node)>,
    lookups: usize,
}

/// `None` if the kernel is too large.
pub fn build(traces: &Traces, strong: &HashMap<Point, SiteId>) -> Option<Ssa> {
    let raw = blocks::of(traces);
    let mut builder = Builder {
        traces,
        strong,
        ssa: Ssa {
            blocks: raw.iter().map(|_| Block::default()).collect(),
            ..Ssa::default()
        },
        frontiers: vec![Vec::new(); raw.len()],
        writing_blocks: HashMap::new(),
        phi_blocks: HashMap::new(),
        written: HashMap::new(),
        phis: HashMap::new(),
        unfinished: Vec::new(),
        lookups: 0,
    };
    for block in builder.link(&raw) {
        (builder.lookups < MOST_LOOKUPS).then_some(())?;
        for step in &raw[block].steps {
            match *step {
                Step::Run(point, instruction) => builder.run(block, point, instruction),
                Step::Copy { to, from } => {
                    let value = match from {
                        Some(from) => builder.read(block, from),
                        None => builder.opaque(block, &[]),
                    };
                    builder.written.insert((block, to), value);
                }
            }
        }
        if let Some((point, guard)) = raw[block].guarded {
            builder.branch(block, point, guard);
        }
    }
    while let Some((block, register)) = builder.unfinished.pop() {
        (builder.lookups < MOST_LOOKUPS).then_some(())?;
        let phi = builder.phis[&(block, register)];
        let before = builder.ssa.blocks[block].before.clone();
        let inputs = Vec::from_iter(before.into_iter().map(|it| builder.read(it, register)));
        (inputs.iter()).for_each(|&input| builder.ssa.values.feed(input, phi));
        builder.ssa.blocks[block].phis.push((phi, inputs));
    }
    Some(builder.ssa)
}

impl Builder<'_> {
    /// Joins the blocks that the entry reaches, and gives them with each after its dominators.
    fn link(&mut self, raw: &[blocks::Block]) -> Vec<usize> {
        let edges = raw.iter().map(|block| block.next.clone()).collect();
        let graph = digraph(&edges, ());
        let dominators = immediate_dominators(&graph, 0);
        let mut search = DfsPostOrder::new(&graph, 0.into());
        let mut order = Vec::from_iter(std::iter::from_fn(|| Some(search.next(&graph)?.index())));
        order.reverse();
        for &index in &order {
            let block = &mut self.ssa.blocks[index];
            block.dominator = dominators[index];
            block.next = raw[index].next.clone();
            block.exits = raw[index].exits;
            (raw[index].next.iter()).for_each(|&to| self.ssa.blocks[to].before.push(index));
            for step in &raw[index].steps {
                let registers = match *step {
                    Step::Copy { to, .. } => Few::from_slice(&[to]),
                    Step::Run(point, it) => self.traces.def_use.nodes(point.frame, it.targets()),
                };
                for register in registers {
                    self.writing_blocks.entry(register).or_default().push(index);
                }
            }
        }
        for &join in &order {
            let block = &self.ssa.blocks[join];
            for &from in &block.before {
                let dominators = self.ssa.dominators(from);
                let between = dominators.take_while(|&it| Some(it) != block.dominator);
                between.for_each(|it| self.frontiers[it].push(join));
            }
        }
        order
    }

    fn read(&mut self, mut block: usize, register: Node) -> Id {
        loop {
            let key = (block, register);
            self.lookups += 1;
            if let Some(&value) = self.written.get(&key).or(self.phis.get(&key)) {
                return value;
            }
            if self.ssa.blocks[block].before.len() > 1 && self.needs_phi(block, register) {
                let phi = self.ssa.values.leaf();
                self.phis.insert(key, phi);
                self.unfinished.push(key);
                return phi;
            }
            match self.ssa.blocks[block].dominator {
                Some(outer) => block = outer,
                // It was never written.
                None => {
                    let unset = Value::Index(format!("register {register}"));
                    return self.ssa.values.intern(unset);
                }
            }
        }
    }

    fn needs_phi(&mut self, block: usize, register: Node) -> bool {
        let joins = self.phi_blocks.entry(register).or_insert_with(|| {
            let writers = self.writing_blocks.remove(&register).unwrap_or_default();
            let first = Vec::from_iter(writers.iter().flat_map(|&it| &self.frontiers[it]).copied());
            reachable_sparse(&first, |it| &self.frontiers[it])
        });
        joins.contains(&block)
    }

    fn opaque(&mut self, block: usize, inputs: &[Id]) -> Id {
        let leaf = self.ssa.values.leaf();
        (inputs.iter()).for_each(|&input| self.ssa.values.feed(input, leaf));
        self.ssa.blocks[block].items.push(Item::Defines(leaf));
        leaf
    }

    fn symbol(&mut self, block: usize, frame: usize, symbol: usize) -> Id {
        let (program, node) = (self.traces.program, self.traces.def_use.node(frame, symbol));
        let own = &program.body(frame).symbols[symbol];
        let value = match own.kind {
            SymbolKind::Register { .. } | SymbolKind::Variable(StateSpace::Parameter) => {
                return self.read(block, node);
            }
            // All dynamic shared memory is one array.
            SymbolKind::ModuleVariable(index) => match &self.traces.module.variables[index] {
                it if it.is_extern && it.space == StateSpace::Shared => {
                    Value::Uniform("dynamic".into())
                }
                _ => Value::Uniform(format!("variable {index}")),
            },
            SymbolKind::Variable(StateSpace::Shared) => Value::Uniform(format!(
                "variable {} {symbol}",
                program.frames[frame].routine
            )),
            _ if own.is_special(&["%ntid", "%nctaid"]) => Value::Uniform(own.name.clone()),
            _ if own.is_special(&["%tid", "%ctaid", "%laneid"]) => Value::Index(own.name.clone()),
            _ => return self.opaque(block, &[]),
        };
        self.ssa.values.intern(value)
    }

    fn operand(&mut self, block: usize, frame: usize, operand: &Operand, bits: u32) -> Id {
        if let Some(literal) = operand.integer() {
            let value = sign_extend(literal, bits.clamp(1, 64));
            return self.ssa.values.constant(value);
        }
        let symbols = operand.symbols.iter();
        let inputs = Vec::from_iter(symbols.map(|&it| self.symbol(block, frame, it)));
        let address = operand.address().filter(|it| it.coordinates.is_none());
        match (&inputs[..], address) {
            (&[base], Some(address)) => self.ssa.values.sum(&[(base, 1)], address.offset),
            _ => self.opaque(block, &inputs),
        }
    }

    fn branch(&mut self, block: usize, point: Point, guard: &Guard) {
        let mut condition = self.operand(block, point.frame, &guard.predicate, 1);
        if guard.negated {
            condition = self.ssa.values.not(condition);
        }
        self.ssa.blocks[block].condition = Some(condition);
        self.ssa.guards.push((point, condition));
        self.ssa.branches.entry(condition).or_default().push(block);
    }

    fn run(&mut self, block: usize, point: Point, instruction: &Instruction) {
        let bits = instruction.last_type().map_or(64, |it| it.1);
        let operands = instruction.inputs().iter();
        let mut inputs =
            Vec::from_iter(operands.map(|it| self.operand(block, point.frame, it, bits)));
        let item = self.item(block, point, instruction, &inputs);
        if let Some(item) = item {
            self.ssa.blocks[block].items.push(item);
            (inputs.iter()).for_each(|&input| self.ssa.takers.entry(input).or_default().push(item));
        }
        let def_use = &self.traces.def_use;
        let targets = def_use.nodes(point.frame, instruction.targets());
        let computed = match targets[..] {
            [_] if item.is_none() => self.compute(point, instruction, &inputs),
            _ => None,
        };
        for target in targets {
            // One field of a struct is written, and the others stay.
            if instruction.moves_parameter("st") {
                inputs.push(self.read(block, target));
            }
            let value = computed.filter(|&it| !self.ssa.values.is_too_large(it));
            let value = value.unwrap_or_else(|| self.opaque(block, &inputs));
            self.written.insert((block, target), value);
            if let [isa::Step::Touch(_)] = self.traces.program.effect(point).steps() {
                self.ssa.reads.insert(value, point);
            }
            if let Some(Item::Access(index)) = item {
                self.ssa.accesses[index].result = Some(value);
            }
        }
    }

    fn item(
        &mut self,
        block: usize,
        point: Point,
        instruction: &Instruction,
        inputs: &[Id],
    ) -> Option<Item> {
        let steps = self.traces.program.effect(point).steps();
        if let (Some(&site), [isa::Step::Touch(touch)]) = (self.strong.get(&point), steps) {
            self.ssa.accesses.push(Strong {
                site,
                point,
                block,
                position: self.ssa.blocks[block].items.len(),
                address: *inputs.first()?,
                stored: inputs.get(1).copied().filter(|_| touch.kind.writes()),
                result: None,
            });
            return Some(Item::Access(self.ssa.accesses.len() - 1));
        }
        let is_quiet = |step: &isa::Step| matches!(step, isa::Step::Other(Op::Fence(_)));
        // The carry flag is a result that no operand names.
        let has_effect = !steps.iter().all(is_quiet)
            || matches!(instruction.name(), "call" | "brx")
            || instruction.has("cc");
        has_effect.then_some(Item::Effect(point))
    }

    fn compute(&mut self, point: Point, instruction: &Instruction, inputs: &[Id]) -> Option<Id> {
        let (program, values) = (self.traces.program, &mut self.ssa.values);
        let is_store = instruction.moves_parameter("st");
        if !is_store && !instruction.moves_parameter("ld") {
            instruction.destination()?.as_symbol()?;
            return is_pure(instruction).then(|| evaluate(values, instruction, inputs));
        }
        let slot = instruction.operands.get(usize::from(!is_store))?;
        let (&symbol, address) = (slot.symbols.first()?, slot.address()?);
        let body = program.body(point.frame);
        (body.symbols[symbol].kind == SymbolKind::Variable(StateSpace::Parameter)).then_some(())?;
        let (kind, bits) = instruction.last_type()?;
        if point.frame == 0 && body.parameter(symbol).is_some() {
            let kind = if bits < 32 { kind } else { "" };
            let name = format!("argument {symbol} {} {bits} {kind}", address.offset);
            return Some(values.intern(Value::Uniform(name)));
        }
        let is_plain = program.routine(point.frame).defined_once[symbol];
        let packed = Operation::Other(format!("param {bits}").into());
        match values.get(*inputs.first()?) {
            _ if !is_plain || address.offset != 0 || bits < 32 => None,
            _ if is_store => Some(values.apply(packed, inputs.to_vec())),
            Value::Apply(operation, stored) if *operation == packed => Some(stored[0]),
            _ => None,
        }
    }
}
