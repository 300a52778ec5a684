//! Reads `.loc`, and takes the line from an atomic that may stand for two lines.

use super::instruction::Instruction;
use super::module::Module;
use super::statement::Statement;
use super::symbols::{Symbol, SymbolKind};
use super::text::Cursor;
use crate::code::ptx::Error;
use crate::code::source::{Call, Coordinates, Hoists, Positions};
use std::collections::HashMap;

/// The line directives of one function.
pub struct LocReader<'a> {
    module: &'a Module,
    pub positions: Positions,
    /// Each `function_name` is a label and an offset.
    callees: HashMap<(&'a str, u32), usize>,
}

impl<'a> LocReader<'a> {
    pub fn new(module: &'a Module) -> Self {
        LocReader {
            module,
            positions: Positions::default(),
            callees: HashMap::new(),
        }
    }

    /// Reads what follows `.loc`.
    pub fn read(&mut self, cursor: &mut Cursor<'a>) -> Result<(), Error> {
        let at = self.read_coordinates(cursor)?;
        let (mut name, mut inlined_at) = (("", 0), None);
        while cursor.eat(b',') {
            let mut start = cursor.clone();
            match cursor.name() {
                Some("function_name") => {
                    let label = cursor.name().or_else(|| cursor.dotted());
                    name.0 = label.unwrap_or_default();
                    if cursor.eat(b'+') {
                        name.1 = cursor.number()?;
                    }
                }
                Some("inlined_at") => inlined_at = Some(self.read_coordinates(cursor)?),
                _ => return Err(start.expected("`function_name` or `inlined_at`")),
            }
        }
        let fresh = self.callees.len();
        let callee = *self.callees.entry(name).or_insert(fresh);
        (self.positions).add(at, inlined_at.map(|at| Call { at, callee }));
        Ok(())
    }

    fn read_coordinates(&mut self, cursor: &mut Cursor) -> Result<Coordinates, Error> {
        let file = cursor.number()?;
        if let Some(path) = self.module.files.get(&file) {
            self.positions.name_file(file, path);
        }
        Ok([file, cursor.number()?, cursor.number()?])
    }
}

/// See [`Hoists`].
pub fn unplace_hoisted(
    statements: &mut [Statement],
    symbols: &[Symbol],
    positions: &mut Positions,
) {
    let is_branch = |instruction: &Instruction| instruction.name() == "bra";
    let goes_back = |index: usize| match statements.get(index) {
        Some(Statement::Instruction(branch)) if is_branch(branch) => {
            let mut names = branch.operands.iter().flat_map(|operand| &operand.symbols);
            names.any(|&id| matches!(symbols[id].kind, SymbolKind::Label { statement } if statement < index))
        }
        _ => false,
    };
    let mut hoists = Hoists::default();
    for (index, statement) in statements.iter().enumerate() {
        match statement {
            Statement::Instruction(own) if is_branch(own) && own.guard.is_some() => {
                let is_loop = goes_back(index) || goes_back(index + 1);
                hoists.conditional_branch(positions, own.position, is_loop);
            }
            Statement::Instruction(own) => {
                hoists.instruction(positions, index, &own.opcode, own.position)
            }
            Statement::Label(_) => hoists.label(),
            _ => {}
        }
    }
    for index in hoists.found {
        if let Statement::Instruction(atomic) = &mut statements[index] {
            atomic.position = Some(positions.nowhere());
        }
    }
}
