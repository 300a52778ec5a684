//! Writes generated programs as CUDA source.
//!
//! Each statement gets a word of its own, so an address in the PTX tells which statement an
//! instruction is, whatever the line information says. Which of them are one variable is in the facts.

use super::calls::{self, Arguments, Family, Spelled};
use super::helpers::Helpers;
use crate::checker::Update;
use crate::proof::generate;
use crate::proof::mutate::Dice;
use crate::proof::program::{Access, Action, Home, Program, Spot, Thread, Usage, Variable};
use scope_advice_core::model::{Order, Scope, Semantics, Strength};
use std::collections::BTreeMap;

const MOST_STATEMENTS: usize = 32;
/// Far enough apart that no two accesses become one vector access.
const WORDS_APART: usize = 8;

pub fn word_of((thread, index): Spot) -> usize {
    (thread * MOST_STATEMENTS + index) * WORDS_APART
}

pub fn spot_of(word: usize) -> Spot {
    let slot = word / WORDS_APART;
    (slot / MOST_STATEMENTS, slot % MOST_STATEMENTS)
}

/// The `cas` whose word this statement shares, so that the reader can see it free a lock.
pub fn take_of(program: &Program, (thread, index): Spot) -> Option<Spot> {
    let own = program.at((thread, index)).action.access()?;
    let (earlier, take) = (0..index).rev().find_map(|it| {
        let other = program.at((thread, it)).action.access();
        Some((it, other.filter(|it| it.variable == own.variable)?))
    })?;
    let frees = own.kind.writes() && own.update == Update::Exchange && own.usage == Usage::Unused;
    let takes = take.kind.writes() && matches!(take.update, Update::SwapIf(_));
    (frees && takes && own.strength != Strength::Plain).then_some((thread, earlier))
}

/// A file's name and a line in it.
pub type Line = (String, u32);

pub struct File {
    pub name: String,
    lines: Vec<String>,
    depth: usize,
}

impl File {
    pub fn new(name: String) -> File {
        File {
            name,
            lines: Vec::new(),
            depth: 0,
        }
    }

    pub fn push(&mut self, line: impl AsRef<str>) -> Line {
        let line = line.as_ref();
        self.depth -= usize::from(line.starts_with('}'));
        self.lines.push("  ".repeat(self.depth) + line);
        self.depth += usize::from(line.ends_with('{'));
        (self.name.clone(), self.lines.len() as u32)
    }

    pub fn text(&self) -> String {
        self.lines.join("\n") + "\n"
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Main,
    Other,
    WithoutLines,
}

pub struct Kernel {
    pub name: String,
    pub program: Program,
    pub unit: Unit,
    pub is_launched: bool,
    pub file: File,
    /// Where the source has each statement's operation.
    pub lines: BTreeMap<Spot, Line>,
}

/// The habits of a program's author. Chances are in percent.
#[derive(Clone, Copy)]
struct Style {
    favourite: Family,
    helper_chance: usize,
    loop_chance: usize,
    /// It uses one scope, and one kind of fence, more often than it needs to.
    is_uniform: bool,
}

impl Style {
    fn choose(kernels: usize, dice: &mut Dice) -> Style {
        // Line information says least about several calls of one library function in a loop.
        if kernels == 1 && dice.percent(35) {
            return Style {
                favourite: Family::Libcu,
                helper_chance: 0,
                loop_chance: 100,
                is_uniform: true,
            };
        }
        Style {
            favourite: Family::any(dice),
            helper_chance: if kernels > 1 {
                75
            } else {
                dice.pick(&[0, 30, 80])
            },
            loop_chance: 40,
            is_uniform: dice.percent(50),
        }
    }
}

/// One or two kernels that share helpers, and no memory.
pub struct Source {
    pub seed: u64,
    pub helpers: File,
    pub kernels: Vec<Kernel>,
}

impl Source {
    pub fn generate(seed: u64) -> Source {
        let dice = &mut Dice::new(seed);
        let prefix = format!("p{seed}");
        let mut helpers = Helpers::new(&prefix);
        let mut units = vec![(Unit::Main, dice.percent(92))];
        if dice.percent(35) {
            let unit = dice.pick(&[Unit::Main, Unit::Other, Unit::Other, Unit::WithoutLines]);
            units.push((
                unit,
                units[0].1 && unit != Unit::WithoutLines && dice.percent(50),
            ));
        }
        let style = Style::choose(units.len(), dice);
        let mut kernels = Vec::new();
        for (number, (unit, is_launched)) in units.into_iter().enumerate() {
            let (name, program) = (
                format!("{prefix}_kernel{number}"),
                program(style.is_uniform, dice),
            );
            let mut writer = Writer {
                program: &program,
                file: File::new(format!("{name}.cuh")),
                lines: BTreeMap::new(),
                helpers: &mut helpers,
                style,
                pointer_chance: if dice.percent([4, 30][number]) { 50 } else { 0 },
                dice,
            };
            writer.kernel(&name);
            let Writer { file, lines, .. } = writer;
            kernels.push(Kernel {
                name,
                program,
                unit,
                is_launched,
                file,
                lines,
            });
        }
        Source {
            seed,
            helpers: helpers.file,
            kernels,
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        std::iter::once(&self.helpers).chain(self.kernels.iter().map(|kernel| &kernel.file))
    }
}

/// A race-free program for one device.
fn program(is_uniform: bool, dice: &mut Dice) -> Program {
    let mut program = loop {
        let subject = generate::subject(dice.below(usize::MAX) as u64);
        let threads = &subject.program.threads;
        let mut accesses = threads
            .iter()
            .flat_map(|it| &it.statements)
            .filter_map(|it| it.action.access());
        if threads.iter().all(|thread| thread.seat.gpu == 0)
            && accesses.all(|it| !it.usage.is_of_a_protocol() && it.variable.first_value() == 0)
            && subject.overtaken().is_empty()
        {
            break subject.program;
        }
    };
    // The compiler may take a plain load out of its spin.
    for spot in program.spots() {
        if let Action::Access(access) = &mut program.at_mut(spot).action
            && matches!(
                (access.strength, access.usage),
                (Strength::Plain, Usage::Until { .. })
            )
        {
            access.strength = Strength::Volatile;
        }
    }
    if !is_uniform {
        return program;
    }
    let fence = Semantics {
        scope: Scope::Gpu,
        order: Order::Sc,
    };
    for thread in &mut program.threads {
        for statement in &mut thread.statements {
            if let Some(own) = statement.action.semantics_mut() {
                own.scope = Scope::Gpu;
            }
            if let Action::Fence(own) = &mut statement.action {
                *own = fence;
            }
        }
        if dice.percent(40) {
            thread.statements.insert(0, Action::Fence(fence).into());
        }
    }
    program
}

/// What statements must have in common to be one piece of source.
fn shape(action: Action) -> Action {
    let Action::Access(access) = action else {
        return action;
    };
    Action::Access(Access {
        variable: Variable(if access.variable.home() == Home::Shared {
            's'
        } else {
            'x'
        }),
        update: match access.update {
            Update::SwapIf(_) => Update::SwapIf(0),
            other => other,
        },
        operand: 0,
        usage: match access.usage {
            Usage::Until { repeats, .. } => Usage::Until { value: 0, repeats },
            Usage::If { .. } => Usage::If {
                value: 0,
                guards: 0,
            },
            other => other,
        },
        ..access
    })
}

/// Whether its only branches are spins on one access, and early exits.
fn fits_a_loop(thread: &Thread) -> bool {
    let end = thread.statements.len();
    (0..end).all(|index| {
        thread
            .branch(index)
            .is_none_or(|(_, target)| target == index || target == end)
    })
}

/// The statements that one piece of source stands for, each with the round of the loop that runs it.
type Rounds = Vec<(usize, Spot)>;

struct Writer<'a> {
    program: &'a Program,
    file: File,
    lines: BTreeMap<Spot, Line>,
    helpers: &'a mut Helpers,
    style: Style,
    pointer_chance: usize,
    dice: &'a mut Dice,
}

impl Writer<'_> {
    fn kernel(&mut self, name: &str) {
        let threads = &self.program.threads;
        // The first line is for the pointers, which are not known yet.
        self.file.push("");
        self.file.push(format!(
            "extern \"C\" __global__ void {name}(int *words, int *results) {{"
        ));
        self.file.push(format!(
            "__shared__ int near[{}];",
            word_of((threads.len(), 0))
        ));
        self.file.push("int role = blockIdx.x + threadIdx.x, v;");
        let has_loop = self.dice.percent(self.style.loop_chance);
        let (looped, straight): (Vec<_>, Vec<_>) =
            (0..threads.len()).partition(|&id| has_loop && fits_a_loop(&threads[id]));
        straight
            .into_iter()
            .for_each(|thread| self.straight(thread));
        if looped.iter().any(|&id| !threads[id].statements.is_empty()) {
            self.looped(&looped);
        }
        self.file.push("}");
        self.file.lines[0] = std::mem::take(&mut self.helpers.pointers).join(" ");
    }

    fn straight(&mut self, id: usize) {
        let thread = &self.program.threads[id];
        let indices = 0..thread.statements.len();
        let targets = Vec::from_iter(
            indices
                .clone()
                .filter_map(|index| thread.branch(index).filter(|branch| branch.1 != index)),
        );
        self.file.push(format!("if (role == {id}) {{"));
        for index in indices {
            if targets.iter().any(|&(_, target)| target == index) {
                self.file.push(format!("at{id}_{index}:;"));
            }
            self.statement(&vec![(0, (id, index))]);
        }
        self.file.push("}");
    }

    /// Each round of the loop is a stretch of one thread. Unrolled, a line has a copy in each of its rounds.
    fn looped(&mut self, threads: &[usize]) {
        let (mut body, mut owners): (Vec<Rounds>, Vec<(usize, Spot)>) = (Vec::new(), Vec::new());
        let mut next = 0;
        for spot in self
            .program
            .spots()
            .into_iter()
            .filter(|spot| threads.contains(&spot.0))
        {
            let shape_at = |spot| shape(self.program.at(spot).action);
            let alike = Vec::from_iter(
                (0..body.len()).filter(|&place| shape_at(body[place][0].1) == shape_at(spot)),
            );
            let is_reused =
                !alike.is_empty() && self.dice.percent(if alike.len() == 1 { 25 } else { 90 });
            let place = is_reused.then(|| self.dice.pick(&alike));
            if spot.1 == 0 || place.is_some_and(|place| place < next) {
                owners.push((owners.len(), spot));
                next = 0;
            }
            let place = place.unwrap_or_else(|| {
                body.insert(next, Vec::new());
                next
            });
            body[place].push((owners.len() - 1, spot));
            next = place + 1;
        }
        self.file.push(format!(
            "#pragma unroll{}",
            self.dice.pick(&["", "", "", "", "", "", " 1", " 2"])
        ));
        self.file.push(format!(
            "for (int step = 0; step < {}; ++step) {{",
            owners.len()
        ));
        self.file.push(format!(
            "if (role != {}) continue;",
            by_round(&owners, |spot| spot.0 as i32)
        ));
        for rounds in &body {
            let tests = Vec::from_iter(rounds.iter().map(|(round, _)| format!("step == {round}")));
            self.file.push(format!("if ({}) {{", tests.join(" || ")));
            self.statement(rounds);
            self.file.push("}");
        }
        self.file.push("}");
    }

    fn statement(&mut self, rounds: &Rounds) {
        let (program, first) = (self.program, rounds[0].1);
        let action = program.at(first).action;
        let of_access = |get: fn(&Access) -> i32| {
            by_round(rounds, |spot| {
                program.at(spot).action.access().map_or(0, get)
            })
        };
        let word = by_round(rounds, |spot| {
            word_of(take_of(program, spot).unwrap_or(spot)) as i32
        });
        let is_shared = action
            .access()
            .is_some_and(|access| access.variable.home() == Home::Shared);
        let arguments = Arguments {
            address: format!("{} + {word}", if is_shared { "near" } else { "words" }),
            operand: of_access(|access| access.operand),
            expected: of_access(|access| match access.update {
                Update::SwapIf(expected) => expected,
                _ => 0,
            }),
        };
        let (spelled, helper_line) = self.operation(action, &arguments);
        let branch = |(thread, index): Spot| program.threads[thread].branch(index);
        let wanted = by_round(rounds, |spot| branch(spot).map_or(0, |(value, _)| value));
        let on_failure = branch(first).map(|(_, target)| match target {
            _ if target == first.1 => "continue".into(),
            _ if target == program.threads[first.0].statements.len() => "return".into(),
            _ => format!("goto at{}_{target}", first.0),
        });
        let is_kept = action
            .access()
            .is_some_and(|access| access.usage == Usage::Kept);
        let file = &mut self.file;
        let line = match (spelled, on_failure.as_deref()) {
            (Spelled::Expression(text), Some("continue")) => {
                file.push(format!("while ({text} != {wanted}) {{}}"))
            }
            (Spelled::Expression(text), Some(jump)) => {
                file.push(format!("if ({text} != {wanted}) {jump};"))
            }
            (Spelled::Expression(text), None) if is_kept => {
                file.push(format!("results[{word}] = {text};"))
            }
            (Spelled::Expression(text), None) => file.push(format!("{text};")),
            (Spelled::Statement(text), Some("continue")) => {
                file.push("do {");
                let line = file.push(text);
                file.push(format!("}} while (v != {wanted});"));
                line
            }
            (Spelled::Statement(text), jump) => {
                let line = file.push(text);
                if let Some(jump) = jump {
                    file.push(format!("if (v != {wanted}) {jump};"));
                } else if is_kept {
                    file.push(format!("results[{word}] = v;"));
                }
                line
            }
        };
        let line = helper_line.unwrap_or(line);
        self.lines
            .extend(rounds.iter().map(|&(_, spot)| (spot, line.clone())));
    }

    fn operation(&mut self, action: Action, arguments: &Arguments) -> (Spelled, Option<Line>) {
        let family = Family::choose(action, self.style.favourite, self.dice);
        if calls::semantics(action).is_none() || !self.dice.percent(self.style.helper_chance) {
            return (calls::spell(action, family, arguments), None);
        }
        // A helper serves every variable and every use of its result.
        let mut shape = shape(action);
        if let Action::Access(access) = &mut shape {
            (access.variable, access.usage) = (Variable('x'), Usage::Unused);
        }
        let by_pointer = self.dice.percent(self.pointer_chance);
        self.helpers
            .call(shape, family, arguments, by_pointer, self.dice)
    }
}

/// An expression in `step`.
fn by_round(rounds: &Rounds, value: impl Fn(Spot) -> i32) -> String {
    let last = value(rounds[rounds.len() - 1].1);
    let others = rounds.iter().filter(|&&(_, spot)| value(spot) != last);
    match String::from_iter(
        others.map(|&(round, spot)| format!("step == {round} ? {} : ", value(spot))),
    ) {
        tests if tests.is_empty() => last.to_string(),
        tests => format!("({tests}{last})"),
    }
}
