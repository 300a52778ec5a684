//! Reads litmus tests in Dartagnan's PTX format, with `cluster` allowed in a thread's heading, and
//! checks the checker against their known answers.

use crate::checker::{
    self, Barrier, Code, Instruction, Limits, Operand, Outcome, Seat, Thread, Update,
};
use crate::spelling;
use scope_advice_core::model::{AccessKind, Scope};
use std::{env, fs, path::PathBuf};

const BARRIERS_IN_A_BLOCK: i32 = 16;

#[derive(Default)]
struct Test {
    code: Code,
    locations: Vec<String>,
    /// By thread.
    registers: Vec<Vec<String>>,
}

fn index_of(names: &mut Vec<String>, values: &mut Vec<i32>, name: &str) -> usize {
    names
        .iter()
        .position(|known| known == name)
        .unwrap_or_else(|| {
            names.push(name.to_owned());
            values.push(0);
            names.len() - 1
        })
}

fn number(text: &str) -> i32 {
    text.parse()
        .unwrap_or_else(|_| panic!("`{text}` is no number"))
}

/// Splits `P1:r0` or `1:r0`.
fn thread_and_register(name: &str) -> Option<(usize, &str)> {
    let (thread, register) = name.split_once(':')?;
    Some((number(thread.trim_start_matches('P')) as usize, register))
}

fn seat(heading: &str) -> Seat {
    let words: Vec<_> = heading
        .split(['@', ',', ' ', '\t'])
        .filter(|word| !word.is_empty())
        .collect();
    let field = |name| Some(number(words[words.iter().position(|word| *word == name)? + 1]) as u8);
    let block = field("cta").expect("a thread's heading names its cta");
    Seat {
        gpu: field("gpu").unwrap_or(0),
        cluster: field("cluster").unwrap_or(block),
        block,
    }
}

impl Test {
    fn location(&mut self, name: &str) -> usize {
        index_of(&mut self.locations, &mut self.code.memory, name)
    }

    fn register(&mut self, thread: usize, name: &str) -> usize {
        let values = &mut self.code.threads[thread].registers;
        index_of(&mut self.registers[thread], values, name)
    }

    fn operand(&mut self, thread: usize, text: &str) -> Operand {
        match text.parse() {
            Ok(constant) => Operand::Constant(constant),
            Err(_) => Operand::Register(self.register(thread, text)),
        }
    }

    fn read_thread(&mut self, thread: usize, cells: &[&str]) {
        let (mut code, mut labels, mut jumps) = (Vec::new(), Vec::new(), Vec::new());
        for cell in cells {
            let words: Vec<_> = cell
                .split([',', ' ', '\t'])
                .filter(|word| !word.is_empty())
                .collect();
            match words[..] {
                [] => {}
                [label] if label.ends_with(':') => {
                    labels.push((label.trim_end_matches(':'), code.len()))
                }
                ["goto", label] => {
                    jumps.push((code.len(), label, ["0", "0"], true));
                    code.push(goto(0));
                }
                [opcode @ ("beq" | "bne"), left, right, label] => {
                    jumps.push((code.len(), label, [left, right], opcode == "beq"));
                    code.push(goto(0));
                }
                ["barrier.cluster.arrive"] => code.push(spelling::cluster_arrival(true)),
                ["barrier.cluster.arrive.relaxed"] => code.push(spelling::cluster_arrival(false)),
                ["barrier.cluster.wait"] => code.push(Instruction::Wait(spelling::CLUSTER_BARRIER)),
                [
                    opcode @ ("bar.cta.sync" | "bar.cta.arrive"),
                    instance,
                    ref resource @ ..,
                ] => {
                    let resource = self.operand(thread, resource.first().unwrap_or(&"0"));
                    block_barrier(
                        &mut code,
                        number(instance),
                        resource,
                        opcode == "bar.cta.sync",
                    );
                }
                [opcode, ref operands @ ..] => {
                    code.push(self.instruction(thread, opcode, operands))
                }
            }
        }
        for (jump, label, [left, right], if_equal) in jumps {
            let target = labels.iter().find(|(name, _)| *name == label);
            code[jump] = Instruction::Jump {
                left: self.operand(thread, left),
                right: self.operand(thread, right),
                if_equal,
                target: target.expect("a jump's label exists").1,
            };
        }
        self.code.threads[thread].instructions = code;
    }

    fn instruction(&mut self, thread: usize, opcode: &str, operands: &[&str]) -> Instruction {
        let parts: Vec<_> = opcode.split('.').collect();
        let semantics = spelling::semantics(&parts);
        let (kind, result, location, operand) = match (&parts[..], operands) {
            (["fence", ..], []) => {
                return Instruction::Fence(semantics.expect("a fence has a scope"));
            }
            (["ld"], [result, operand]) | (["add"], [result, operand, _]) => {
                return Instruction::Add {
                    result: self.register(thread, result),
                    operand: self.operand(thread, operand),
                    constant: operands.get(2).map_or(0, |text| number(text)),
                };
            }
            (["ld", ..], [result, location]) => (AccessKind::Load, Some(result), location, "0"),
            (["st", ..], [location, value]) => (AccessKind::Store, None, location, *value),
            (["red", ..], [location, value]) => (AccessKind::Reduction, None, location, *value),
            (["atom", ..], [result, location, .., value]) => {
                (AccessKind::Atomic, Some(result), location, *value)
            }
            _ => panic!("`{opcode}` is not supported"),
        };
        Instruction::Access {
            kind,
            location: self.location(location),
            semantics,
            update: match parts[parts.len() - 1] {
                "add" => Update::Add,
                "sub" => Update::Subtract,
                "cas" => Update::SwapIf(number(operands[2])),
                _ => Update::Exchange,
            },
            operand: self.operand(thread, operand),
            result: result.map(|name| self.register(thread, name)),
        }
    }

    fn value(&self, term: &str, outcome: &Outcome) -> i32 {
        let find = |names: &[String], name| names.iter().position(|known| known == name);
        if let Some((thread, register)) = thread_and_register(term) {
            // A register that nothing sets holds 0.
            find(&self.registers[thread], register)
                .map_or(0, |index| outcome.registers[thread][index])
        } else {
            find(&self.locations, term).map_or_else(|| number(term), |index| outcome.memory[index])
        }
    }

    /// `condition` has no white space.
    fn satisfies(&self, condition: &str, outcome: &Outcome) -> bool {
        if let Some((left, right)) = split_outside_brackets(condition, "\\/") {
            self.satisfies(left, outcome) || self.satisfies(right, outcome)
        } else if let Some((left, right)) = split_outside_brackets(condition, "/\\") {
            self.satisfies(left, outcome) && self.satisfies(right, outcome)
        } else if let Some(inner) = condition.strip_prefix('(') {
            self.satisfies(&inner[..inner.len() - 1], outcome)
        } else {
            let (left, right) = condition.split_once('=').expect("a comparison");
            let same = self.value(left.trim_end_matches('!'), outcome)
                == self.value(right.trim_start_matches('='), outcome);
            same != left.ends_with('!')
        }
    }
}

fn goto(target: usize) -> Instruction {
    Instruction::Jump {
        left: Operand::Constant(0),
        right: Operand::Constant(0),
        if_equal: true,
        target,
    }
}

/// Threads meet if they name the same instance and resource. The resource may be in a register, so
/// there is a branch for each.
fn block_barrier(code: &mut Vec<Instruction>, instance: i32, resource: Operand, waits: bool) {
    let length = 3 + usize::from(waits);
    let end = code.len() + length * BARRIERS_IN_A_BLOCK as usize;
    for candidate in 0..BARRIERS_IN_A_BLOCK {
        let barrier = Barrier {
            scope: Scope::Block,
            id: (instance * BARRIERS_IN_A_BLOCK + candidate) as u32,
            everyone: false,
        };
        code.push(Instruction::Jump {
            left: resource,
            right: Operand::Constant(candidate),
            if_equal: false,
            target: code.len() + length,
        });
        code.push(Instruction::Arrive {
            barrier,
            releases: true,
        });
        code.extend(waits.then_some(Instruction::Wait(barrier)));
        code.push(goto(end));
    }
}

fn split_outside_brackets<'a>(text: &'a str, operator: &str) -> Option<(&'a str, &'a str)> {
    text.match_indices(operator)
        .map(|(at, _)| (&text[..at], &text[at + operator.len()..]))
        .find(|(left, _)| left.matches('(').count() == left.matches(')').count())
}

/// Whether the test's quantified condition holds over the executions that finish.
fn holds(text: &str) -> bool {
    let (heading, rest) = text.rsplit_once('}').unwrap_or(("", text));
    let (table, claim) = rest.rsplit_once(';').expect("rows end with a semicolon");
    let rows: Vec<Vec<&str>> = table
        .split(';')
        .map(|row| row.split('|').map(str::trim).collect())
        .collect();
    let mut test = Test::default();
    for (thread, heading) in rows[0].iter().enumerate() {
        test.registers.push(Vec::new());
        test.code.threads.push(Thread {
            start: Default::default(),
            seat: seat(heading),
            ..Thread::default()
        });
        let cells: Vec<_> = rows[1..].iter().map(|row| row[thread]).collect();
        test.read_thread(thread, &cells);
    }
    let settings: String = heading
        .rsplit('{')
        .next()
        .unwrap_or("")
        .split_whitespace()
        .collect();
    for (name, value) in settings
        .split(';')
        .filter_map(|setting| setting.split_once('='))
    {
        if let Some((thread, register)) = thread_and_register(name) {
            let register = test.register(thread, register);
            test.code.threads[thread].registers[register] = number(value);
        } else {
            let location = test.location(name);
            test.code.memory[location] = number(value);
        }
    }
    test.code.results = (0..test.locations.len()).collect();
    test.code.retries = 1;

    let claim: String = claim.split_whitespace().collect();
    let (quantifier, condition) = claim.split_at(claim.find('(').expect("a condition"));
    let behaviour = checker::explore(&test.code, Limits::NONE).expect("the test is small");
    let finished = behaviour
        .outcomes
        .iter()
        .filter(|outcome| outcome.stalled.is_empty());
    let mut answers = finished.map(|outcome| test.satisfies(condition, outcome));
    match quantifier {
        "exists" => answers.any(|answer| answer),
        "~exists" => !answers.any(|answer| answer),
        "forall" => answers.all(|answer| answer),
        _ => panic!("`{quantifier}` is no quantifier"),
    }
}

#[test]
fn agrees_with_the_isa_on_our_own_tests() {
    let tests: Vec<_> = include_str!("isa.litmus").split("\nPTX ").skip(1).collect();
    assert!(!tests.is_empty());
    for test in tests {
        let (name, body) = test.split_once('\n').expect("a test has a body");
        assert!(holds(body), "{name}");
    }
}

#[test]
fn agrees_with_dartagnan() {
    let Some(folder) = env::var_os("SCOPE_ADVICE_LITMUS").map(PathBuf::from) else {
        // Straight to stderr, as the test harness hides what `eprintln!` prints.
        let note =
            b"skipped agrees_with_dartagnan: SCOPE_ADVICE_LITMUS is not set (see docs/proof.md)\n";
        std::io::Write::write_all(&mut std::io::stderr(), note).expect("stderr is open");
        return;
    };
    let read = |name: &str| {
        let path = folder.join(name);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    };
    let answers = read("expected.csv");
    let answers: Vec<_> = answers
        .lines()
        .filter_map(|row| row.split_once(','))
        .collect();
    let wrong: Vec<_> = answers
        .iter()
        .filter(|(name, answer)| holds(&read(name)) != (answer.trim() == "1"))
        .collect();
    println!(
        "agrees on {} of {}",
        answers.len() - wrong.len(),
        answers.len()
    );
    assert!(answers.len() >= 100, "only {} tests", answers.len());
    assert!(wrong.is_empty(), "disagrees on {wrong:?}");
}
