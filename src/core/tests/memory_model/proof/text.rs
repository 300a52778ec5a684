//! Programs as text, so that a failure can be read, and pasted in as a test. docs/proof.md has the syntax.

use super::program::{
    Access, Action, Barrier, Hopper, Knowledge, Program, Statement, Then, Thread, Usage, Variable,
};
use crate::checker::{Seat, Update};
use crate::spelling;
use scope_advice_core::model::{AccessKind, ProxySpace, Strength};
use std::fmt;

const KINDS: [(&str, AccessKind); 4] = [
    ("ld", AccessKind::Load),
    ("st", AccessKind::Store),
    ("atom", AccessKind::Atomic),
    ("red", AccessKind::Reduction),
];

const KNOWLEDGE: [(&str, Knowledge); 5] = [
    ("coarse", Knowledge::Coarse),
    ("streams", Knowledge::Streams),
    ("one-stream-recorded", Knowledge::FirstStream),
    ("unseen-copies", Knowledge::UnseenCopies),
    ("inspected", Knowledge::Inspected),
];

const BARRIERS: [(&str, Barrier); 5] = [
    ("syncthreads", Barrier::Block),
    ("syncwarp", Barrier::Warp),
    ("cluster.arrive", Barrier::ClusterArrive { releases: true }),
    (
        "cluster.arrive.relaxed",
        Barrier::ClusterArrive { releases: false },
    ),
    ("cluster.wait", Barrier::ClusterWait),
];

const HOPPER: [(&str, Hopper); 3] = [
    ("wait_group", Hopper::WaitForCopies { source_only: false }),
    (
        "wait_group.read",
        Hopper::WaitForCopies { source_only: true },
    ),
    ("fork", Hopper::Fork),
];

fn name_of<T: PartialEq>(table: &[(&'static str, T)], value: T) -> Option<&'static str> {
    table
        .iter()
        .find(|(_, known)| *known == value)
        .map(|(name, _)| *name)
}

fn named<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table
        .iter()
        .find(|(known, _)| *known == name)
        .map(|(_, value)| *value)
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(name_of(&KINDS, self.kind).ok_or(fmt::Error)?)?;
        match self.strength {
            Strength::Plain => {}
            Strength::Volatile => f.write_str(".volatile")?,
            Strength::Scoped(semantics) => write!(f, ".{}", spelling::qualifiers(semantics))?,
        }
        let (variable, operand) = (self.variable.0, self.operand);
        match (self.kind, self.update) {
            (AccessKind::Load, _) => write!(f, " {variable}"),
            (_, Update::Exchange) => write!(f, " {variable} = {operand}"),
            (_, Update::Add) => write!(f, " {variable} += {operand}"),
            (_, Update::Subtract) => write!(f, " {variable} -= {operand}"),
            (_, Update::SwapIf(old)) => write!(f, " {variable} = {operand} from {old}"),
        }?;
        match self.usage {
            Usage::Unused if self.kind.reads() => f.write_str(" unused"),
            Usage::Unused | Usage::Kept => Ok(()),
            Usage::Until { value, repeats: 0 } => write!(f, " until {value}"),
            Usage::Until { value, repeats } => write!(f, " until {value} repeats {repeats}"),
            Usage::If { value, guards } => write!(f, " if {value} guards {guards}"),
            Usage::UntilSet(Then::Unused) => f.write_str(" until set unused"),
            Usage::UntilSet(Then::Kept) => f.write_str(" until set"),
            Usage::UntilSet(Then::If { value, guards }) => {
                write!(f, " until set if {value} guards {guards}")
            }
            Usage::Ticket => f.write_str(" ticket"),
            Usage::UntilTicket => f.write_str(" until ticket"),
        }
    }
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.action {
            Action::Access(access) => access.fmt(f),
            Action::Fence(semantics) => write!(f, "fence.{}", spelling::qualifiers(semantics)),
            Action::Barrier(Barrier::Named { id, waits: true }) => write!(f, "bar.sync {id}"),
            Action::Barrier(Barrier::Named { id, waits: false }) => write!(f, "bar.arrive {id}"),
            Action::Hopper(Hopper::ProxyFence(space)) => {
                write!(f, "fence.proxy.async{}", space.qualifier())
            }
            Action::Hopper(Hopper::Copy { to, from, barrier }) => {
                write!(f, "copy {} = {}", to.0, from.0)?;
                barrier.map_or(Ok(()), |it| write!(f, " on {}", it.0))
            }
            Action::Hopper(other) => f.write_str(name_of(&HOPPER, other).ok_or(fmt::Error)?),
            Action::Barrier(other) => f.write_str(name_of(&BARRIERS, other).ok_or(fmt::Error)?),
        }?;
        self.line.map_or(Ok(()), |line| write!(f, " @ {line}"))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = [
            name_of(&KNOWLEDGE, self.knowledge),
            self.shared_code.then_some("shared-code"),
            self.generic.then_some("generic"),
            self.retry.then_some("retry"),
            self.exits.then_some("exits"),
            self.allocations.then_some("allocations"),
            self.strict_proxies.then_some("strict-proxies"),
        ];
        let options: Vec<_> = options.into_iter().flatten().collect();
        if !options.is_empty() {
            writeln!(f, "with: {}", options.join(" "))?;
        }
        for thread in &self.threads {
            let Seat {
                gpu,
                cluster,
                block,
            } = thread.seat;
            let statements: Vec<_> = thread.statements.iter().map(Statement::to_string).collect();
            writeln!(f, "{gpu}.{cluster}.{block}: {}", statements.join("; "))?;
        }
        Ok(())
    }
}

fn parse_statement(text: &str) -> Option<Statement> {
    let words: Vec<_> = text.split_whitespace().collect();
    let after = |word: &str| -> Option<i32> {
        words
            .get(words.iter().position(|known| *known == word)? + 1)?
            .parse()
            .ok()
    };
    let opcode = *words.first()?;
    let parts: Vec<_> = opcode.split('.').collect();
    let action = if let Some(barrier) = named(&BARRIERS, opcode) {
        Action::Barrier(barrier)
    } else if let Some(hopper) =
        named(&HOPPER, opcode).or(ProxySpace::of_opcode(opcode).map(Hopper::ProxyFence))
    {
        Action::Hopper(hopper)
    } else if opcode == "copy" {
        let variable = |at: usize| Some(Variable(words.get(at)?.parse().ok()?));
        Action::Hopper(Hopper::Copy {
            to: variable(1)?,
            from: variable(3)?,
            barrier: variable(5).filter(|_| words[4] == "on"),
        })
    } else if parts[0] == "bar" {
        Action::Barrier(Barrier::Named {
            id: after(opcode)? as u32,
            waits: opcode == "bar.sync",
        })
    } else if parts[0] == "fence" {
        Action::Fence(spelling::semantics(&parts)?)
    } else {
        let kind = named(&KINDS, parts[0])?;
        let (update, operand) = match (after("+="), after("-="), after("from")) {
            (Some(operand), ..) => (Update::Add, operand),
            (_, Some(operand), _) => (Update::Subtract, operand),
            (.., Some(old)) => (Update::SwapIf(old), after("=")?),
            _ if kind == AccessKind::Load => (Update::Exchange, 0),
            _ => (Update::Exchange, after("=")?),
        };
        Action::Access(Access {
            kind,
            variable: Variable(words.get(1)?.parse().ok()?),
            strength: match parts[1..] {
                [] => Strength::Plain,
                ["volatile"] => Strength::Volatile,
                _ => Strength::Scoped(spelling::semantics(&parts)?),
            },
            update,
            operand,
            usage: if words.contains(&"set") {
                Usage::UntilSet(match after("if").zip(after("guards")) {
                    Some((value, guards)) => Then::If {
                        value,
                        guards: guards as usize,
                    },
                    None if words.contains(&"unused") => Then::Unused,
                    None => Then::Kept,
                })
            } else if words.contains(&"ticket") {
                if words.contains(&"until") {
                    Usage::UntilTicket
                } else {
                    Usage::Ticket
                }
            } else if let Some(value) = after("until") {
                Usage::Until {
                    value,
                    repeats: after("repeats").unwrap_or(0) as usize,
                }
            } else if let Some(value) = after("if") {
                Usage::If {
                    value,
                    guards: after("guards")? as usize,
                }
            } else if kind.reads() && !words.contains(&"unused") {
                Usage::Kept
            } else {
                Usage::Unused
            },
        })
    };
    Some(Statement {
        line: after("@").map(|line| line as u32),
        action,
    })
}

fn parse_row(program: &mut Program, row: &str) -> Option<()> {
    let (heading, rest) = row.split_once(':')?;
    if heading == "with" {
        for option in rest.split_whitespace() {
            match option {
                "shared-code" => program.shared_code = true,
                "generic" => program.generic = true,
                "allocations" => program.allocations = true,
                "exits" => program.exits = true,
                "strict-proxies" => program.strict_proxies = true,
                "retry" => program.retry = true,
                _ => program.knowledge = named(&KNOWLEDGE, option)?,
            }
        }
        return Some(());
    }
    let mut numbers = heading.split('.').map(|number| number.parse().ok());
    let seat = Seat {
        gpu: numbers.next()??,
        cluster: numbers.next()??,
        block: numbers.next()??,
    };
    let statements = rest.split(';').filter(|text| !text.trim().is_empty());
    let statements = statements.map(parse_statement).collect::<Option<_>>()?;
    program.threads.push(Thread { seat, statements });
    Some(())
}

pub fn parse(text: &str) -> Program {
    let mut program = Program::new(Vec::new());
    for row in text.lines().filter(|row| !row.starts_with('#')) {
        parse_row(&mut program, row).unwrap_or_else(|| panic!("cannot read `{row}`"));
    }
    assert!(program.is_valid(), "this is not PTX:\n{text}");
    program
}

/// The programs of a file that parts them with blank lines, each with the comment that names it.
pub fn parse_all(file: &str) -> Vec<(&str, Program)> {
    let paragraphs = file
        .split("\n\n")
        .filter(|text| text.lines().any(|row| !row.starts_with('#')));
    let name = |text| {
        str::lines(text)
            .next()
            .unwrap_or("")
            .trim_start_matches("# ")
    };
    paragraphs.map(|text| (name(text), parse(text))).collect()
}
