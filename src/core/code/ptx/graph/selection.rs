//! Finds the branches that select threads by their index, and writes each one's condition as terms.
//!
//! A condition that is not understood is left open. That can only hide a race.

use super::dependences::{Dependences, Marks, Vertex, conditions};
use super::node::Node;
use super::reaching::Reaching;
use super::ways::Branches;
use crate::code::ptx::dataflow::{Exact, Point, Traces};
use crate::code::ptx::syntax::{Instruction, Operand};
use crate::model::{Operator, SiteId, Term, ThreadBranch, ThreadSelection};
use std::cmp::Ordering;
use std::collections::HashMap;

/// How many instructions back a condition is followed.
const MOST_DEPTH: u32 = 24;
/// A comparison with a number up to this may pick a few threads of the first block.
const LARGEST_BLOCK: i64 = 1024;

/// It differs between the threads of a block.
const THREAD: u64 = 1;
/// It differs between blocks, as their index or a ticket does.
const BLOCK: u64 = 2;

pub fn find(
    traces: &Traces,
    dependences: &Dependences,
    nodes: &[Node],
    ways: &Branches,
) -> ThreadSelection {
    let mut reader = Reader {
        traces,
        marks: dependences.to_users(seeds(traces, dependences)),
        found: ThreadSelection::default(),
        numbers: HashMap::new(),
        reaching: Reaching::default(),
        results: HashMap::new(),
    };
    for (site, node) in (0..).map(SiteId).zip(nodes) {
        if node.is_branch() && reader.marks.on(conditions(traces, node.point)) & THREAD != 0 {
            reader.add_branch(site, node.point, ways.get(&site).map(|it| it.1));
        } else if node.op.access().is_some_and(|it| it.class.is_some()) {
            reader.add_access(site, node.point);
        }
    }
    let mut symbols = (traces.program.routines.iter()).flat_map(|it| &it.body.symbols);
    reader.found.uses_rows = symbols.any(|it| matches!(&*it.name, "%tid.y" | "%tid.z"));
    match reader.found.branches.is_empty() {
        true => ThreadSelection::default(),
        false => reader.found,
    }
}

fn seeds(traces: &Traces, dependences: &Dependences) -> Vec<(Vertex, u64)> {
    let mut seeds = Vec::new();
    for (node, symbol) in traces.symbols() {
        if symbol.is_special(&["%tid", "%lane", "%warpid"]) {
            seeds.push((node, THREAD));
        } else if symbol.is_special(&["%ctaid", "%clusterid", "%cluster_cta"]) {
            seeds.push((node, BLOCK));
        }
    }
    for definition in &traces.def_use.definitions {
        let receivers = dependences.receivers(definition.point);
        match definition.instruction.name() {
            "elect" => seeds.extend(definition.targets.iter().map(|&it| (it, THREAD))),
            "atom" => seeds.extend(receivers.map(|it| (it, BLOCK))),
            _ => {}
        }
    }
    seeds
}

/// A value as a term.
#[derive(Clone, Copy)]
struct Read {
    term: u32,
    /// The term says all that there is to say.
    is_exact: bool,
    /// The term depends on the thread.
    selects: bool,
    /// What the term leaves open may single out threads.
    is_unclear: bool,
}

struct Reader<'a> {
    traces: &'a Traces<'a>,
    marks: Marks<'a>,
    found: ThreadSelection,
    numbers: HashMap<Term, u32>,
    reaching: Reaching,
    /// By definition.
    results: HashMap<usize, Option<Read>>,
}

impl Reader<'_> {
    fn add_branch(&mut self, site: SiteId, point: Point, if_true: Option<SiteId>) {
        let instruction = self.traces.program.instruction(point);
        let guard = instruction.and_then(|it| it.guard.as_ref());
        let (Some(guard), Some(if_true)) = (guard, if_true) else {
            return self.found.unclear.push(site);
        };
        let mut condition = self.operand(point, &guard.predicate, MOST_DEPTH);
        if guard.negated {
            condition = self.not(condition);
        }
        if condition.is_unclear {
            self.found.unclear.push(site);
        }
        if condition.selects {
            self.found.branches.push(ThreadBranch {
                site,
                condition: condition.term,
                if_true,
            });
        }
    }

    fn add_access(&mut self, site: SiteId, point: Point) {
        let traces = self.traces;
        let Some(touch) = traces.program.effect(point).touches().next() else {
            return;
        };
        let marks = self.marks.on(traces.names(point, touch.address));
        if marks & THREAD != 0 && traces.operand(point, touch.address).stride != Exact::Is(0) {
            self.found.per_lane.push(site);
            if marks & BLOCK != 0 {
                self.found.per_block.push(site);
            }
        }
    }

    fn leaf(&mut self, term: Term) -> Read {
        let terms = &mut self.found.terms;
        let number = self.numbers.entry(term).or_insert_with(|| {
            terms.push(term);
            terms.len() as u32 - 1
        });
        Read {
            term: *number,
            is_exact: term != Term::Open,
            selects: matches!(term, Term::Thread(_) | Term::Lane),
            is_unclear: false,
        }
    }

    fn open(&mut self, is_unclear: bool) -> Read {
        let open = self.leaf(Term::Open);
        Read { is_unclear, ..open }
    }

    fn apply(&mut self, operator: Operator, left: Read, right: Read) -> Read {
        let is_exact = left.is_exact && right.is_exact;
        let selects = left.selects || right.selects;
        let is_unclear = left.is_unclear || right.is_unclear;
        if !is_exact && !selects {
            return self.open(is_unclear);
        }
        Read {
            term: self.leaf(Term::Apply(operator, left.term, right.term)).term,
            is_exact,
            selects,
            is_unclear,
        }
    }

    fn with_number(&mut self, operator: Operator, left: Read, number: i64) -> Read {
        let number = self.leaf(Term::Number(number));
        self.apply(operator, left, number)
    }

    fn not(&mut self, predicate: Read) -> Read {
        self.with_number(Operator::Equal, predicate, 0)
    }

    fn operand(&mut self, at: Point, operand: &Operand, depth: u32) -> Read {
        if let Some(number) = operand.integer() {
            return self.leaf(Term::Number(number));
        }
        let Some(symbol) = operand.as_symbol() else {
            let values = self.traces.def_use.nodes(at.frame, &operand.symbols);
            return self.open(self.marks.on(values) & THREAD != 0);
        };
        if let Some(term) = special(&self.traces.program.body(at.frame).symbols[symbol].name) {
            return self.leaf(term);
        }
        let value = self.traces.def_use.node(at.frame, symbol);
        let writer = self.reaching.only_writer(self.traces, value, at);
        let read = writer.filter(|_| depth > 0).and_then(|writer| {
            let known = self.results.get(&writer).copied();
            let read = known.unwrap_or_else(|| self.result(writer, depth - 1));
            self.results.insert(writer, read);
            read
        });
        read.unwrap_or_else(|| self.open(self.marks.on([value]) & THREAD != 0))
    }

    fn result(&mut self, writer: usize, depth: u32) -> Option<Read> {
        let definition = &self.traces.def_use.definitions[writer];
        let (at, instruction) = (definition.point, definition.instruction);
        let is_plain = instruction.guard.is_none() && definition.targets.len() == 1;
        (is_plain && !definition.is_binding && !instruction.has("sat")).then_some(())?;
        let (name, bits) = instruction.last_type()?;
        let is_float = |part: &str| part.starts_with('f') || part.starts_with("bf");
        if is_bound(instruction) {
            let exact = self.integer(at, instruction, depth);
            return exact.filter(|it| it.is_exact).or(Some(self.open(false)));
        } else if instruction.qualifiers().any(is_float) || name.contains('x') {
            return None;
        }
        match bits {
            1 => self.logic(at, instruction, depth),
            _ => self
                .integer(at, instruction, depth)
                .filter(|it| it.is_exact),
        }
    }

    fn logic(&mut self, at: Point, instruction: &Instruction, depth: u32) -> Option<Read> {
        let mut inverse = |index: usize| {
            let input = self.operand(at, instruction.operands.get(index)?, depth);
            Some(self.not(input))
        };
        let (first, second) = (inverse(1)?, inverse(2));
        Some(match instruction.name() {
            "not" => first,
            "mov" => self.not(first),
            "xor" => self.apply(Operator::Xor, first, second?),
            "and" => {
                let (first, second) = (self.not(first), self.not(second?));
                self.apply(Operator::And, first, second)
            }
            // By way of `And`, which one known side can decide.
            "or" => {
                let neither = self.apply(Operator::And, first, second?);
                self.not(neither)
            }
            _ => return None,
        })
    }

    fn integer(&mut self, at: Point, instruction: &Instruction, depth: u32) -> Option<Read> {
        let (name, bits) = instruction.last_type()?;
        let narrow = match name.chars().next()? {
            's' => Operator::Signed,
            'u' | 'b' if !name.starts_with("bf") => Operator::Unsigned,
            _ => return None,
        };
        let mut inputs = Vec::new();
        for operand in instruction.operands.iter().skip(1).take(3) {
            let input = self.operand(at, operand, depth);
            input.is_exact.then_some(())?;
            inputs.push(self.with_number(narrow, input, bits.into()));
        }
        let is_low = !instruction.has("hi");
        Some(match (instruction.name(), &inputs[..]) {
            ("mov" | "cvt", &[only]) => only,
            ("neg", &[only]) => self.with_number(Operator::Multiply, only, -1),
            ("not", &[only]) => self.with_number(Operator::Xor, only, -1),
            ("mul", &[left, right]) if is_low => self.apply(Operator::Multiply, left, right),
            ("mad", &[left, right, more]) if instruction.has("lo") => {
                let product = self.apply(Operator::Multiply, left, right);
                self.apply(Operator::Add, product, more)
            }
            ("setp", &[left, right]) => self.compare(instruction, left, right)?,
            (name, &[left, right]) => self.apply(arithmetic(name)?, left, right),
            _ => return None,
        })
    }

    fn compare(&mut self, instruction: &Instruction, left: Read, right: Read) -> Option<Read> {
        let (order, holds) = instruction.comparison()?;
        let test = match order {
            Ordering::Equal => self.apply(Operator::Equal, left, right),
            Ordering::Less => self.apply(Operator::Less, left, right),
            Ordering::Greater => self.apply(Operator::Less, right, left),
        };
        Some(if holds { test } else { self.not(test) })
    }
}

/// A test such as `i < n`, which whole blocks pass.
fn is_bound(instruction: &Instruction) -> bool {
    let mut numbers = instruction.operands.iter().filter_map(Operand::integer);
    instruction.name() == "setp"
        && instruction.operands.len() == 3
        && !instruction.has_any(&["eq", "ne", "equ", "neu"])
        && numbers.all(|number| number > LARGEST_BLOCK)
}

fn arithmetic(opcode: &str) -> Option<Operator> {
    Some(match opcode {
        "add" => Operator::Add,
        "sub" => Operator::Subtract,
        "div" => Operator::Divide,
        "rem" => Operator::Remainder,
        "and" => Operator::And,
        "or" => Operator::Or,
        "xor" => Operator::Xor,
        "shl" => Operator::ShiftLeft,
        "shr" => Operator::ShiftRight,
        _ => return None,
    })
}

fn special(name: &str) -> Option<Term> {
    let (register, axis) = name.split_once('.').unwrap_or((name, ""));
    let dimension = ["x", "y", "z"].iter().position(|it| *it == axis);
    match register {
        "%tid" => Some(Term::Thread(dimension? as u8)),
        "%ntid" => Some(Term::BlockSize(dimension? as u8)),
        "%laneid" => Some(Term::Lane),
        "WARP_SZ" => Some(Term::Number(32)),
        _ => None,
    }
}
