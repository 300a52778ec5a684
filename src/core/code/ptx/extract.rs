//! Writes a module that holds one kernel and its callees, without debug directives.
//!
//! The instrumented kernel and the rewrite both start from this. It refuses a kernel that would behave differently
//! outside its own module.

use super::dataflow::{Callee, Routine};
use super::isa::Effect;
use super::kernel::KernelCode;
use super::replacement::Replacement;
use super::syntax::{Function, Instruction, Module, StateSpace, Statement, SymbolKind, text};
use super::variables::{self, Variables};
use super::{Error, limits};

/// What a kind of extracted module changes. Routines are written in order, the kernel first.
pub trait Editor {
    /// Parameters that every callee gets before its own.
    const CALLEE_PARAMETERS: &'static str = "";

    /// Writes an instruction whose variables are bound.
    fn instruction(
        &mut self,
        routine: usize,
        statement: usize,
        instruction: Instruction,
        out: &mut String,
    );

    /// Control may arrive here from elsewhere, or the function ends.
    fn boundary(&mut self, _out: &mut String) {}

    /// What goes before the body of the routine that was just written.
    fn prologue(&mut self, _routine: usize) -> String {
        String::new()
    }

    /// Called last.
    fn header(&self, header: &mut Header);
}

/// The parts of the module around its statements.
pub struct Header {
    pub version: u32,
    pub target: Vec<String>,
    pub declarations: String,
    pub kernel_parameters: String,
}

/// `max_registers` is ignored for a kernel that uses `setmaxnreg`, whose count must stay as it is.
pub fn extract<E: Editor>(
    module: &Module,
    code: &KernelCode,
    own_variables: &[String],
    newest_version: u32,
    max_registers: Option<u32>,
    editor: &mut E,
) -> Result<Replacement, Error> {
    check(module, code)?;
    let variables = Variables::new(module, code, own_variables)?;
    let routines = &code.program.routines;
    let mut bodies = Vec::new();
    let mut bytes = 0;
    for index in 0..routines.len() {
        let statements = write_body(module, code, &variables, index, editor)?;
        bytes += statements.len();
        limits::REPLACEMENT_BYTES.check(bytes)?;
        let (registers, prologue) = (variables.registers(), editor.prologue(index));
        bodies.push(format!("{{\n{registers}{prologue}{statements}}}\n"));
    }

    let kernel = code.function(module);
    let mut header = Header {
        version: module.version,
        target: module.target.clone(),
        declarations: variables.declarations,
        kernel_parameters: module.slice(&kernel.parameters).into(),
    };
    header.target.retain(|option| option != "debug");
    editor.header(&mut header);
    // A newer toolkit marks all its PTX as new, though little of it is.
    header.version = header.version.min(newest_version);
    let (major, minor) = (header.version / 10, header.version % 10);
    let target = header.target.join(", ");
    let mut ptx = format!(".version {major}.{minor}\n.target {target}\n.address_size 64\n");
    for pragma in &module.pragmas {
        ptx += &format!(".pragma {};\n", module.slice(pragma));
    }
    ptx += &header.declarations;
    for function in code.program.externals() {
        let declared = signature(module, &module.functions[function], "", false);
        ptx += &format!(".extern {declared};\n");
    }
    let callees = routines[1..]
        .iter()
        .map(|it| &module.functions[it.function]);
    for callee in callees.clone() {
        ptx += &(signature(module, callee, E::CALLEE_PARAMETERS, false) + ";\n");
    }
    for (callee, body) in callees.zip(&bodies[1..]) {
        ptx += &(signature(module, callee, E::CALLEE_PARAMETERS, true) + "\n" + body);
    }
    let mut directives = module.slice(&kernel.directives).to_owned();
    if let Some(most) = max_registers
        && !code.uses_setmaxnreg
    {
        directives = with_register_limit(&directives, most);
    }
    ptx += &format!(
        ".visible .entry {}({})\n{directives}\n{}",
        kernel.name, header.kernel_parameters, bodies[0]
    );
    limits::REPLACEMENT_BYTES.check(ptx.len())?;
    Ok(Replacement {
        ptx,
        version: header.version,
        variables: variables.table,
        ..Replacement::default()
    })
}

fn with_register_limit(directives: &str, most: u32) -> String {
    let Some((before, rest)) = directives.split_once(".maxnreg") else {
        return format!("{directives}\n.maxnreg {most}");
    };
    let (own, after) = rest.split_at(rest.find('.').unwrap_or(rest.len()));
    let least = text::integer(own).map_or(most.into(), |own| own.min(most.into()));
    format!("{before}.maxnreg {least}\n{after}")
}

fn check(module: &Module, code: &KernelCode) -> Result<(), Error> {
    let frames = code.program.frames.iter();
    let mut callees = frames.flat_map(|frame| frame.callees.values());
    let reason = if module.kernel(&code.name) != Some(code.program.routines[0].function) {
        return Err(Error::NoSuchKernel(code.name.clone()));
    } else if module.address_bits != 64 {
        "it uses 32-bit addresses".into()
    } else if code.launches_children {
        "it launches kernels from the device".into()
    } else if let Some(name) = &code.missing_function {
        format!("it calls {name}, whose code is not in the PTX")
    } else if callees.any(|callee| matches!(callee, Callee::Unknown(_))) {
        "it makes an indirect call whose target is not known".into()
    } else if code.stores_function_address {
        "it keeps the address of a function".into()
    } else {
        return Ok(());
    };
    Err(Error::Unsupported(reason))
}

fn signature(module: &Module, function: &Function, added: &str, is_definition: bool) -> String {
    let results = function.results.as_ref();
    let results = results.map_or(String::new(), |it| format!("({}) ", module.slice(it)));
    let parameters = joined(added, module.slice(&function.parameters));
    let directives = module.slice(&function.directives);
    // A declaration ends at the semicolon that a pragma would bring.
    let directives = match directives.split_once(".pragma") {
        Some((before, _)) if !is_definition => before,
        _ => directives,
    };
    let name = &function.name;
    format!(".func {results}{name}({parameters}) {directives}")
}

/// Two lists, either of which may be empty, as one.
pub fn joined(first: &str, second: &str) -> String {
    let lists = [first.trim(), second.trim()];
    Vec::from_iter(lists.into_iter().filter(|list| !list.is_empty())).join(", ")
}

fn write_body<E: Editor>(
    module: &Module,
    code: &KernelCode,
    variables: &Variables,
    index: usize,
    editor: &mut E,
) -> Result<String, Error> {
    let mut out = String::new();
    let routine = &code.program.routines[index];
    let body = &routine.body;
    let refuse = |reason: &str| Err(Error::Unsupported(reason.into()));
    for (number, statement) in body.statements.iter().enumerate() {
        match statement {
            Statement::Label(_) if !body.is_target[number] => {}
            Statement::Label(name) => {
                editor.boundary(&mut out);
                out += &format!("{name}:\n");
            }
            Statement::Declarations(all)
                if all.iter().any(|own| own.space == StateSpace::Global) =>
            {
                return refuse("it declares a global variable inside a function");
            }
            Statement::Directive(text)
                if text.starts_with(".call") && !body.is_target[number.saturating_sub(1)] => {}
            Statement::Directive(text) if text.starts_with(".calltargets") => {
                return refuse("it makes an indirect call through a list of targets");
            }
            Statement::Directive(text) if text.starts_with(".callprototype") => {
                out += &with_parameters(text, E::CALLEE_PARAMETERS);
            }
            Statement::Instruction(instruction) => {
                let runs = |&frame: &usize| code.program.frames[frame].reach[number].runs();
                if routine.frames.iter().any(runs) {
                    let mut bound = variables.bind(body, instruction, &mut out)?;
                    name_functions(module, code, routine, number, &mut bound)?;
                    editor.instruction(index, number, bound, &mut out);
                    limits::REPLACEMENT_BYTES.check(out.len())?;
                }
            }
            other => out += &plain_statement(module, other),
        }
    }
    editor.boundary(&mut out);
    // Dead code is left out, so a label may come last.
    out += "ret;\n";
    Ok(out)
}

/// A statement that is no instruction, as text.
pub fn plain_statement(module: &Module, statement: &Statement) -> String {
    match statement {
        Statement::Open => "{\n".into(),
        Statement::Close => "}\n".into(),
        Statement::Label(name) => format!("{name}:\n"),
        Statement::Declarations(all) => variables::declare(module, all),
        Statement::BranchTargets(labels, _) => format!(".branchtargets {labels};\n"),
        Statement::Directive(text) => format!("{text};\n"),
        Statement::Instruction(instruction) => format!("{instruction}\n"),
    }
}

/// A `.callprototype` with more parameters. They are in its last parentheses.
fn with_parameters(prototype: &str, added: &str) -> String {
    let parts = prototype
        .rsplit_once('(')
        .and_then(|(start, rest)| Some((start, rest.split_once(')')?)));
    match parts {
        Some((start, (own, end))) if start.trim_end().ends_with('_') => {
            format!("{start}({}){end};\n", joined(added, own))
        }
        _ => format!("{prototype} ({added});\n"),
    }
}

/// Replaces aliases, and checks that each function that is named is in the extracted module.
fn name_functions(
    module: &Module,
    code: &KernelCode,
    routine: &Routine,
    statement: usize,
    instruction: &mut Instruction,
) -> Result<(), Error> {
    for (index, operand) in instruction.operands.iter_mut().enumerate() {
        let Some(SymbolKind::Function(function)) = routine.body.kind_of(operand) else {
            continue;
        };
        let named = &module.functions[function];
        let is_callee = routine.effects[statement] == Effect::Call { callee: index };
        if !is_callee && (named.is_kernel || !code.program.has_function(function)) {
            let reason = format!("it takes the address of {}", named.name);
            return Err(Error::Unsupported(reason));
        }
        operand.text = named.name.to_string();
    }
    Ok(())
}
