//! Runs one warp of simple PTX, written one statement to a line. It shares no code with the product.
//!
//! Lanes that are furthest behind run first, so they part at branches and meet again after them.
//! Only the direct ranges' cells have state: any other load gives a function of its address.

use std::cell::RefCell;
use std::collections::HashMap;

pub const LANES: usize = 32;
/// Generic addresses from here on are in shared memory.
const SHARED_WINDOW: u64 = 1 << 60;
const TABLE_ADDRESS: u64 = 1 << 50;

/// An instruction that does more than compute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub opcode: String,
    /// Those that it reads.
    pub values: Vec<u64>,
    /// Its `.loc` line, and then those of the calls that lead to it.
    pub lines: Vec<u32>,
}

impl Event {
    pub fn global_address(&self) -> Option<u64> {
        let address = self.values.first().copied();
        address.filter(|address| *address < SHARED_WINDOW)
    }
}

/// An operand is a sum of these. They are looked up once, and not each time that a lane reads them.
enum Term {
    Number(u64),
    LaneId,
    Register(usize),
    /// A label, a function or a parameter.
    Other,
}

struct Instruction {
    /// Whether it is negated, and the predicate.
    guard: Option<(bool, usize)>,
    opcode: Vec<String>,
    operands: Vec<String>,
    terms: Vec<Vec<Term>>,
    scope: usize,
    line: u32,
}

#[derive(Default)]
struct Scope {
    parent: Option<usize>,
    registers: HashMap<String, usize>,
    labels: HashMap<String, usize>,
}

#[derive(Default)]
pub struct Machine {
    code: Vec<Instruction>,
    scopes: Vec<Scope>,
    register_count: usize,
    /// The first instruction, and the names of the parameters.
    functions: HashMap<String, (usize, Vec<String>)>,
    table: Vec<u64>,
    cells: RefCell<HashMap<u64, u64>>,
}

#[derive(Default)]
struct Lane {
    id: u64,
    /// The calls under way, and then the next instruction. Empty once the lane has ended.
    stack: Vec<usize>,
    registers: Vec<Option<u64>>,
    events: Vec<Event>,
}

impl Lane {
    fn value(&self, instruction: &Instruction, operand: usize) -> u64 {
        let mut sum = 0u64;
        for term in &instruction.terms[operand] {
            let value = match *term {
                Term::Number(number) => Some(number),
                Term::LaneId => Some(self.id),
                Term::Register(register) => self.registers[register],
                Term::Other => None,
            };
            let Some(value) = value else {
                panic!("{} is read before it is set", instruction.operands[operand]);
            };
            sum = sum.wrapping_add(value);
        }
        sum
    }

    fn set(&mut self, instruction: &Instruction, operand: usize, value: u64) {
        let [Term::Register(register)] = instruction.terms[operand][..] else {
            panic!("{} is no register", instruction.operands[operand]);
        };
        self.registers[register] = Some(value);
    }
}

fn list(text: &str) -> Vec<String> {
    let items = text.split([',', '(', ')', '{', '}', '|']).map(str::trim);
    items
        .filter(|item| !item.is_empty())
        .map(String::from)
        .collect()
}

fn number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse::<i64>().ok().map(|value| value as u64),
    }
}

impl Machine {
    pub fn load(text: &str) -> Machine {
        let mut machine = Machine::default();
        let (mut scope, mut line, mut parameters) = (None, 0, Vec::new());
        for statement in text.lines() {
            let statement = statement.split("//").next().unwrap().trim();
            let (first, rest) = statement.split_once(' ').unwrap_or((statement, ""));
            let rest = rest.trim_end_matches(';');
            match first {
                "{" => {
                    machine.scopes.push(Scope {
                        parent: scope,
                        ..Scope::default()
                    });
                    scope = Some(machine.scopes.len() - 1);
                    machine.declare(scope.unwrap(), std::mem::take(&mut parameters));
                }
                "}" => scope = machine.scopes[scope.unwrap()].parent,
                ".func" | ".visible" => {
                    let last_word = |item: &String| item.rsplit(' ').next().unwrap().to_owned();
                    parameters = list(rest).iter().map(last_word).collect();
                    let name = parameters.remove(0);
                    let function = (machine.code.len(), parameters.clone());
                    machine.functions.insert(name, function);
                }
                ".global" => {
                    machine.table = list(rest).iter().flat_map(|own| number(own)).collect()
                }
                ".loc" => line = rest.split(' ').nth(1).unwrap().parse().unwrap(),
                ".reg" => {
                    let mut registers = Vec::new();
                    for name in list(rest.split_once(' ').unwrap().1) {
                        match name.strip_suffix('>').and_then(|own| own.split_once('<')) {
                            Some((stem, count)) => registers
                                .extend((0..number(count).unwrap()).map(|n| format!("{stem}{n}"))),
                            None => registers.push(name),
                        }
                    }
                    machine.declare(scope.unwrap(), registers);
                }
                _ if first.is_empty() || first.starts_with('.') => {}
                _ if first.ends_with(':') => {
                    let labels = &mut machine.scopes[scope.unwrap()].labels;
                    labels.insert(first.replace(':', ""), machine.code.len());
                }
                _ => machine.add(statement.trim_end_matches(';'), scope.unwrap(), line),
            }
        }
        machine
    }

    fn declare(&mut self, scope: usize, names: Vec<String>) {
        for name in names {
            (self.scopes[scope].registers).insert(name, self.register_count);
            self.register_count += 1;
        }
    }

    fn add(&mut self, statement: &str, scope: usize, line: u32) {
        let (guard, statement) = match statement.strip_prefix('@') {
            Some(rest) => {
                let (guard, rest) = rest.split_once(' ').unwrap();
                let predicate = self.register(scope, &guard.replace('!', "")).unwrap();
                (Some((guard.starts_with('!'), predicate)), rest)
            }
            None => (None, statement),
        };
        let (opcode, operands) = statement.split_once(' ').unwrap_or((statement, ""));
        let operands = list(operands);
        self.code.push(Instruction {
            guard,
            opcode: opcode.split('.').map(String::from).collect(),
            terms: operands.iter().map(|it| self.terms(scope, it)).collect(),
            operands,
            scope,
            line,
        });
    }

    fn around(&self, scope: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(scope), |&inner| self.scopes[inner].parent)
    }

    fn register(&self, scope: usize, name: &str) -> Option<usize> {
        (self.around(scope)).find_map(|outer| self.scopes[outer].registers.get(name).copied())
    }

    fn terms(&self, scope: usize, operand: &str) -> Vec<Term> {
        let term = |term: &str| match (term, number(term)) {
            ("$sa_by_frame", _) => Term::Number(TABLE_ADDRESS),
            ("%laneid", _) => Term::LaneId,
            (_, Some(number)) => Term::Number(number),
            _ => self
                .register(scope, term)
                .map_or(Term::Other, Term::Register),
        };
        operand
            .trim_matches(['[', ']'])
            .split('+')
            .map(term)
            .collect()
    }

    /// The events of each lane. `parameters` has the value of each `[name+offset]` of the kernel's.
    pub fn run(&self, parameters: &HashMap<String, u64>) -> Vec<Vec<Event>> {
        let mut lanes = Vec::from_iter((0..LANES as u64).map(|id| Lane {
            stack: vec![self.functions["k"].0],
            id,
            registers: vec![None; self.register_count],
            events: Vec::new(),
        }));
        loop {
            let stacks = lanes.iter().map(|lane| &lane.stack);
            // A lane that is inside a call is ahead of one that has yet to make it.
            let Some(stack) = stacks.filter(|stack| !stack.is_empty()).min().cloned() else {
                return lanes.into_iter().map(|lane| lane.events).collect();
            };
            let instruction = &self.code[*stack.last().unwrap()];
            let mut active = Vec::new();
            for (id, lane) in lanes
                .iter_mut()
                .enumerate()
                .filter(|(_, lane)| lane.stack == stack)
            {
                let holds = |&(negated, predicate): &(bool, usize)| {
                    (lane.registers[predicate].expect("a guard is set") != 0) != negated
                };
                active.extend(instruction.guard.iter().all(holds).then_some(id));
                *lane.stack.last_mut().unwrap() += 1;
            }
            let across = self.across_lanes(instruction, &lanes, &active);
            for id in active {
                match &across {
                    Some(values) => lanes[id].set(instruction, 0, values[id]),
                    None => self.step(&mut lanes[id], instruction, parameters),
                }
            }
        }
    }

    fn across_lanes(
        &self,
        instruction: &Instruction,
        lanes: &[Lane],
        active: &[usize],
    ) -> Option<[u64; LANES]> {
        let read = |id: usize, at: usize| lanes[id].value(instruction, at);
        let mask_of = |ids: &mut dyn Iterator<Item = &usize>| ids.map(|id| 1 << id).sum();
        let mask = mask_of(&mut active.iter());
        let (values, members) = match instruction.opcode[0].as_str() {
            "activemask" => return Some([mask; LANES]),
            "shfl" => {
                let (index, segment) = (read(active[0], 2), read(active[0], 3) >> 8);
                // A lane that is not there may seem to hold what the reader hopes for.
                let value = |id: usize| {
                    let source = (id as u64 & segment | index & !segment) as usize;
                    let from = [source, id].into_iter().find(|id| active.contains(id));
                    from.map_or(0, |from| read(from, 1))
                };
                (std::array::from_fn(value), read(active[0], 4))
            }
            "vote" => {
                let ballot = mask_of(&mut active.iter().filter(|&&id| read(id, 1) != 0));
                let is_ballot = instruction.opcode[2] == "ballot";
                let value = if is_ballot {
                    ballot
                } else {
                    (ballot == mask).into()
                };
                ([value; LANES], read(active[0], 2))
            }
            _ => return None,
        };
        assert_eq!(
            members, mask,
            "a warp instruction waits for lanes that are elsewhere"
        );
        Some(values)
    }

    fn step(&self, lane: &mut Lane, instruction: &Instruction, parameters: &HashMap<String, u64>) {
        let Instruction {
            opcode,
            operands,
            scope,
            ..
        } = instruction;
        let opcode = Vec::from_iter(opcode.iter().map(String::as_str));
        let read = |at: usize| lane.value(instruction, at);
        let read_from = |first: usize| Vec::from_iter((first..operands.len()).map(read));
        let value = match opcode[..] {
            ["bra"] => {
                let label = |outer: usize| self.scopes[outer].labels.get(&operands[0]);
                *lane.stack.last_mut().unwrap() = *self.around(*scope).find_map(label).unwrap();
                return;
            }
            ["call"] => {
                let (start, names) = &self.functions[&operands[0]];
                assert_eq!(names.len(), operands.len() - 1);
                for (name, argument) in names.iter().zip(read_from(1)) {
                    let register = self.register(self.code[*start].scope, name).unwrap();
                    lane.registers[register] = Some(argument);
                }
                *lane.stack.last_mut().unwrap() -= 1;
                return lane.stack.push(*start);
            }
            ["ret"] => {
                lane.stack.pop();
                return lane
                    .stack
                    .last_mut()
                    .into_iter()
                    .for_each(|call| *call += 1);
            }
            ["exit"] => return lane.stack.clear(),
            ["mov", "b64"] if operands[0] == "%sa_bits" => read(1) | read(2) << 32,
            ["mov", "b64"] if operands.len() == 3 => {
                let whole = read(2);
                lane.set(instruction, 1, whole >> 32);
                whole & 0xffff_ffff
            }
            ["ld", "param", kind] => {
                let value = parameters.get(&operands[1]).copied();
                compute(&["mov", kind], &[value.unwrap_or_else(|| read(1))])
            }
            ["ld", "global", "nc", "u32"] => self.table[(read(1) - TABLE_ADDRESS) as usize / 4],
            ["ld", "global", "nc", "b64"] => {
                self.cells.borrow().get(&read(1)).copied().unwrap_or(0)
            }
            [
                "ld" | "atom" | "st" | "red" | "fence" | "record" | "count" | "quiet",
                ..,
            ] => {
                let gives_value = matches!(opcode[0], "ld" | "atom");
                let values = read_from(gives_value.into());
                let first = values.first().copied().unwrap_or(0);
                if opcode[0] == "red" {
                    *self.cells.borrow_mut().entry(first).or_default() |= values[1];
                }
                let calls = lane
                    .stack
                    .iter()
                    .rev()
                    .skip(1)
                    .map(|&call| self.code[call].line);
                lane.events.push(Event {
                    opcode: opcode.join("."),
                    values,
                    lines: [instruction.line].into_iter().chain(calls).collect(),
                });
                if !gives_value {
                    return;
                }
                first.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44 << 4
            }
            _ => compute(&opcode, &read_from(1)),
        };
        lane.set(instruction, 0, value);
    }
}

fn compute(opcode: &[&str], inputs: &[u64]) -> u64 {
    let is_narrow = opcode.last().unwrap().ends_with("32") && !opcode.contains(&"wide");
    let cut = |value: u64| {
        if is_narrow {
            value & 0xffff_ffff
        } else {
            value
        }
    };
    let input = |at: usize| cut(inputs[at]);
    cut(match *opcode {
        ["cvta", "shared", _] => input(0) + SHARED_WINDOW,
        ["isspacep", "global"] => (input(0) < SHARED_WINDOW).into(),
        ["cvt", "u32", _] => input(0) & 0xffff_ffff,
        ["mov" | "cvt" | "cvta", ..] => input(0),
        ["not", "pred"] => (input(0) == 0).into(),
        ["add", _] => input(0).wrapping_add(input(1)),
        ["sub", _] => input(0).wrapping_sub(input(1)),
        ["mul", "wide", "u32"] => input(0) * input(1),
        ["mad", "wide", "u32"] => input(0) * input(1) + input(2),
        ["mad", "wide", "s32"] => (i64::from(input(0) as i32) * i64::from(input(1) as i32))
            .wrapping_add(input(2) as i64) as u64,
        ["mad", "lo", _] => input(0).wrapping_mul(input(1)).wrapping_add(input(2)),
        ["shr", "u32" | "u64"] => input(0) >> input(1),
        ["max", "s64"] => (input(0) as i64).max(input(1) as i64) as u64,
        ["shl", _] => input(0) << input(1),
        ["and", _] => input(0) & input(1),
        ["or", _] => input(0) | input(1),
        ["xor", _] => input(0) ^ input(1),
        ["selp", _] => input(usize::from(input(2) == 0)),
        ["setp", relation, ..] => {
            let holds = match relation {
                "eq" => input(0) == input(1),
                "ne" => input(0) != input(1),
                "ge" => input(0) >= input(1),
                "lt" => input(0) < input(1),
                _ => panic!("no relation {relation}"),
            };
            (holds && (opcode[2] != "and" || input(2) != 0)).into()
        }
        _ => panic!("no instruction {opcode:?}"),
    })
}
