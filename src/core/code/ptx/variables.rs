//! Module variables in an extracted kernel: reached in the original module, or declared again.
//!
//! Constant memory is read as global memory throughout, since one module cannot name another's
//! constant bank.

use super::kernel::KernelCode;
use super::roots::{Root, RootSource};
use super::syntax::{Body, Declaration, Instruction, Module, StateSpace, SymbolKind, text};
use super::{Error, limits};
use std::collections::BTreeSet;

/// The `.const` array of 64-bit addresses that the loader fills, one for each [`Variable`].
pub const VARIABLE_TABLE: &str = "sa_variables";

/// Read-only data that compilers make, which the driver may not know by name.
const COMPILER_PREFIXES: [&str; 10] = [
    "$str",
    "_$_str",
    "__unnamed",
    "__const_",
    "__cudart_",
    "assertMessage_",
    "assertFile_",
    "assertFunc_",
    "printfFormat_",
    "printfPrefix_",
];

/// A variable of the original module whose address the extracted kernel needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub name: String,
    /// No device code writes it. If the driver does not know it either, a copy is as good.
    pub can_be_copied: bool,
}

pub struct Variables {
    /// The module's numbers of the variables in the table, ascending.
    bound: Vec<usize>,
    pub table: Vec<Variable>,
    pub declarations: String,
    takes_constant_address: bool,
}

impl Variables {
    pub fn new(module: &Module, code: &KernelCode, own: &[String]) -> Result<Variables, Error> {
        let symbols = code.program.routines.iter().flat_map(|it| &it.body.symbols);
        let named = symbols.filter_map(|symbol| match symbol.kind {
            SymbolKind::ModuleVariable(index) => Some(index),
            _ => None,
        });
        let mut variables = Variables {
            bound: Vec::new(),
            table: Vec::new(),
            declarations: String::new(),
            takes_constant_address: (code.program.live())
                .any(|(_, own)| own.name() == "cvta" && own.has("const")),
        };
        let mut searches = 0..MOST_SEARCHES;
        for index in named.collect::<BTreeSet<_>>() {
            let declared = &module.variables[index];
            let (name, is_extern) = (&declared.name, declared.is_extern);
            if declared.is_handle {
                let reason = format!("it uses the texture or surface reference {name}");
                return Err(Error::Unsupported(reason));
            }
            let initializer = declared.initializer.as_ref().map(|it| module.slice(it));
            let stands_alone =
                !is_extern && initializer.is_none_or(|data| text::words(data).next().is_none());
            let is_literal =
                initializer.is_some() && COMPILER_PREFIXES.iter().any(|it| name.starts_with(it));
            if !matches!(declared.space, StateSpace::Global | StateSpace::Const)
                || (stands_alone && (is_literal || own.contains(name)))
            {
                let linkage = if is_extern { ".extern " } else { "" };
                variables.declarations +=
                    &(linkage.to_owned() + &declare(module, std::slice::from_ref(declared)));
                limits::REPLACEMENT_BYTES.check(variables.declarations.len())?;
                continue;
            }
            variables.bound.push(index);
            variables.table.push(Variable {
                name: name.clone(),
                can_be_copied: stands_alone
                    && (declared.space == StateSpace::Const
                        || (initializer.is_some()
                            && searches.next().is_some()
                            && is_private_table(module, code, declared))),
            });
        }
        if !variables.table.is_empty() {
            let count = variables.table.len();
            variables.declarations +=
                &format!(".visible .const .align 8 .b64 {VARIABLE_TABLE}[{count}];\n");
        }
        Ok(variables)
    }

    /// The instruction as the extracted kernel has it. Statements that must run first go to `out`.
    pub fn bind(
        &self,
        body: &Body,
        instruction: &Instruction,
        out: &mut String,
    ) -> Result<Instruction, Error> {
        let opcode = &instruction.opcode;
        let refuse = |what: &str| Err(Error::Unsupported(format!("`{opcode}` {what}")));
        let mut bound = instruction.clone();
        let is_narrow = |index: usize| {
            let operand = instruction.operands.get(index);
            let kind = operand.and_then(|it| body.kind_of(it));
            matches!(kind, Some(SymbolKind::Register { bits: ..64 }))
        };
        if instruction.name() == "isspacep" {
            // Both would now give the answer for global memory.
            if self.takes_constant_address && instruction.has_any(&["const", "global"]) {
                return refuse("may be asked of an address in constant memory");
            }
        } else if instruction.has("const") {
            if is_narrow(0) && instruction.name() == "cvta" || is_narrow(1) {
                return refuse("has a 32-bit address in constant memory");
            }
            let global = match instruction.name() {
                "ld" => ".global.nc",
                _ => ".global",
            };
            bound.opcode = opcode.replacen(".const", global, 1).into();
        }
        let mut temporaries = 0..TEMPORARIES;
        for operand in &mut bound.operands {
            let slot_of = |&symbol: &usize| match body.symbols[symbol].kind {
                SymbolKind::ModuleVariable(index) => self.bound.binary_search(&index).ok(),
                _ => None,
            };
            let Some(slot) = operand.symbols.iter().find_map(slot_of) else {
                continue;
            };
            let address = operand
                .address()
                .filter(|it| it.base == self.table[slot].name);
            let (Some(address), Some(number)) = (address, temporaries.next()) else {
                return refuse("names a module variable in a way that is not understood");
            };
            if instruction.name() == "mov" && is_narrow(0) {
                return refuse("takes a 32-bit address of a module variable");
            }
            let (register, place) = (format!("%sa_variable{number}"), 8 * slot);
            *out += &format!("ld.const.u64 {register}, [{VARIABLE_TABLE}+{place}];\n");
            if address.offset != 0 {
                *out += &format!("add.s64 {register}, {register}, {};\n", address.offset);
            }
            operand.text = match (operand.text.starts_with('['), address.coordinates) {
                (true, Some(coordinates)) => format!("[{register}, {coordinates}]"),
                (true, None) => format!("[{register}]"),
                (false, _) => register,
            };
            operand.symbols.clear();
        }
        Ok(bound)
    }

    /// What each function needs declared for [`Variables::bind`].
    pub fn registers(&self) -> String {
        match self.table.is_empty() {
            true => String::new(),
            false => format!(".reg .b64 %sa_variable<{TEMPORARIES}>;\n"),
        }
    }
}

/// Each search for a variable's other users reads the whole module.
const MOST_SEARCHES: usize = 64;

/// The most module variables in one instruction.
const TEMPORARIES: usize = 4;

/// One statement that declares these names, of which there is at least one.
pub fn declare(module: &Module, all: &[Declaration]) -> String {
    let space = match all[0].space {
        StateSpace::Register => "reg",
        StateSpace::Parameter => "param",
        StateSpace::Local => "local",
        StateSpace::Const | StateSpace::Global => "global",
        StateSpace::Shared | StateSpace::ClusterShared => "shared",
    };
    let names = Vec::from_iter(all.iter().map(|own| module.slice(&own.declarator)));
    let qualifiers = module.slice(&all[0].qualifiers);
    format!(".{space} {qualifiers} {};\n", names.join(", "))
}

/// Whether a global variable is named only by this kernel, and is never written.
fn is_private_table(module: &Module, code: &KernelCode, declared: &Declaration) -> bool {
    let source = RootSource::Variable(declared.name.clone());
    let writes = |root: &Root| root.written && root.source == source;
    let is_written = code.roots.untraced_writes || code.roots.all.iter().any(writes);
    let is_ours = |at: usize| {
        let routines = code.program.routines.iter();
        let mut bodies = routines.flat_map(|it| &module.functions[it.function].body);
        declared.declarator.contains(&at) || bodies.any(|body| body.contains(&at))
    };
    !is_written && memchr::memmem::find_iter(module.text.as_bytes(), &declared.name).all(is_ours)
}
