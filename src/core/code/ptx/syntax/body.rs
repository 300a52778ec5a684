//! A function's body as a list of statements. Debug directives become source positions.

use super::declaration::{self, Declaration, StateSpace};
use super::instruction::{Guard, Instruction, Operand};
use super::lines::{self, LocReader};
use super::module::{self, Module};
use super::statement::Statement;
use super::symbols::{Scopes, Symbol, SymbolId, SymbolKind};
use super::text::{self, Cursor};
use crate::code::ptx::{Error, limits};
use crate::code::source::Positions;

#[derive(Debug)]
pub struct Body {
    pub statements: Vec<Statement>,
    pub symbols: Vec<Symbol>,
    pub parameters: Vec<SymbolId>,
    /// For each parameter.
    pub declarations: Vec<Declaration>,
    pub results: Vec<SymbolId>,
    pub positions: Positions,
    /// For each statement: whether it is a label that another statement names.
    pub is_target: Vec<bool>,
    /// Its size: the statements, and the names in them.
    pub terms: usize,
}

impl Body {
    /// The body is empty if the module only declares the function.
    pub fn parse(module: &Module, function: usize) -> Result<Body, Error> {
        let function = &module.functions[function];
        limits::KERNEL_BYTES.check(function.bytes())?;
        limits::check_memory(function.bytes())?;
        let mut reader = Reader {
            cursor: Cursor::new(&module.text, function.body.clone().unwrap_or(0..0)),
            scopes: Scopes::new(module),
            open: vec![Scopes::FUNCTION],
            locs: LocReader::new(module),
            statements: Vec::new(),
            unresolved: Vec::new(),
        };
        let mut header = |range| -> Result<(Vec<SymbolId>, Vec<Declaration>), Error> {
            let declare = |declaration: Declaration| {
                let scopes = &mut reader.scopes;
                scopes.declare(Scopes::FUNCTION, 0, &declaration);
                let name = text::words(module.slice(&declaration.declarator)).next();
                let symbol = scopes.resolve(Scopes::FUNCTION, 0, name.unwrap_or_default());
                (symbol, declaration)
            };
            let declarations = declaration::read_parameters(&module.text, range)?;
            Ok(declarations.into_iter().map(declare).collect())
        };
        let (parameters, declarations) = header(function.parameters.clone())?;
        let (results, _) = header(function.results.clone().unwrap_or(0..0))?;
        while reader.cursor.peek().is_some() {
            reader.read_statement()?;
            limits::TERMS.check(reader.statements.len())?;
        }
        let mut terms = reader.statements.len() + parameters.len() + results.len();
        reader.statements.shrink_to_fit();
        let is_target = reader.resolve(&mut terms)?;
        let (mut statements, symbols) = (reader.statements, reader.scopes.symbols);
        let mut positions = reader.locs.positions;
        lines::unplace_hoisted(&mut statements, &symbols, &mut positions);
        Ok(Body {
            statements,
            symbols,
            parameters,
            declarations,
            results,
            positions,
            is_target,
            terms,
        })
    }

    pub fn instruction(&self, statement: usize) -> Option<&Instruction> {
        match self.statements.get(statement)? {
            Statement::Instruction(instruction) => Some(instruction),
            _ => None,
        }
    }

    pub fn instructions(&self) -> impl Iterator<Item = (usize, &Instruction)> {
        (0..self.statements.len()).filter_map(|index| Some((index, self.instruction(index)?)))
    }

    /// The place of a symbol among the parameters.
    pub fn parameter(&self, symbol: SymbolId) -> Option<usize> {
        self.parameters.iter().position(|&it| it == symbol)
    }

    /// What the first name in an operand is.
    pub fn kind_of(&self, operand: &Operand) -> Option<SymbolKind> {
        operand.symbols.first().map(|&id| self.symbols[id].kind)
    }
}

/// The names of one statement, which wait until all labels are known.
struct Unresolved<'a> {
    statement: usize,
    scope: usize,
    at: Cursor<'a>,
    /// An instruction's guard and then its operands, or the labels of a list.
    texts: Vec<&'a str>,
}

struct Reader<'a> {
    cursor: Cursor<'a>,
    scopes: Scopes<'a>,
    open: Vec<usize>,
    locs: LocReader<'a>,
    statements: Vec<Statement>,
    unresolved: Vec<Unresolved<'a>>,
}

impl<'a> Reader<'a> {
    fn scope(&self) -> usize {
        self.open.last().copied().unwrap_or(Scopes::FUNCTION)
    }

    fn read_statement(&mut self) -> Result<(), Error> {
        let statement = if self.cursor.eat(b';') {
            None
        } else if self.cursor.eat(b'{') {
            let inner = self.scopes.open(self.scope());
            self.open.push(inner);
            limits::NESTING.check(self.open.len())?;
            Some(Statement::Open)
        } else if self.cursor.eat(b'}') {
            self.open.pop();
            Some(Statement::Close)
        } else if self.cursor.peek() == Some(b'.') {
            self.read_directive()?
        } else {
            Some(self.read_label_or_instruction()?)
        };
        self.statements.extend(statement);
        Ok(())
    }

    fn rest_of_statement(&mut self) -> Result<&'a str, Error> {
        let range = self.cursor.until(b";")?;
        self.cursor.at += 1;
        Ok(self.cursor.slice(range).trim())
    }

    fn resolve_later(&mut self, at: Cursor<'a>, texts: Vec<&'a str>) {
        self.unresolved.push(Unresolved {
            statement: self.statements.len(),
            scope: self.scope(),
            at,
            texts,
        });
    }

    fn read_directive(&mut self) -> Result<Option<Statement>, Error> {
        let start = self.cursor.clone();
        let name = self.cursor.dotted().unwrap_or_default();
        Ok(match name {
            "loc" => self.locs.read(&mut self.cursor).map(|()| None)?,
            "loc_intermediate" => {
                (0..3).try_for_each(|_| self.cursor.number().map(drop))?;
                None
            }
            "file" => {
                let (number, path) = module::read_file(&mut self.cursor)?;
                self.locs.positions.name_file(number, &path);
                None
            }
            "branchtargets" => {
                let labels = self.rest_of_statement()?;
                self.resolve_later(start, text::split_list(labels));
                Some(Statement::BranchTargets(labels.into(), Vec::new()))
            }
            _ if StateSpace::named(name).is_some() => {
                self.cursor = start;
                let declarations = declaration::read_statement(&mut self.cursor)?;
                for declaration in &declarations {
                    self.scopes
                        .declare(self.scope(), self.statements.len(), declaration);
                }
                Some(Statement::Declarations(declarations))
            }
            "pragma"
            | "callprototype"
            | "calltargets"
            | "abi_preserve"
            | "abi_preserve_control" => {
                let rest = self.rest_of_statement()?;
                Some(Statement::Directive(format!(".{name} {rest}")))
            }
            _ => return Err(start.clone().expected("a statement")),
        })
    }

    fn read_label_or_instruction(&mut self) -> Result<Statement, Error> {
        let start = self.cursor.clone();
        let cursor = &mut self.cursor;
        let guard = match cursor.eat(b'@') {
            true => Some((cursor.eat(b'!'), cursor.expect_name("a predicate")?)),
            false => None,
        };
        let name = cursor.expect_name("a statement")?;
        if guard.is_none() && cursor.eat(b':') {
            let (scope, statement) = (self.scope(), self.statements.len());
            return match self.scopes.declare_label(scope, statement, name) {
                true => Ok(Statement::Label(name.into())),
                false => Err(start.error(format!("the label {name} is defined twice"))),
            };
        }
        let mut opcode = String::from(name);
        while let Some(qualifier) = cursor.dotted() {
            opcode.extend([".", qualifier]);
        }
        let operands = text::split_list(self.rest_of_statement()?);
        let instruction = Instruction {
            guard: guard.map(|(negated, name)| Guard {
                negated,
                predicate: Operand::new(name),
            }),
            opcode: opcode.into(),
            operands: operands.iter().copied().map(Operand::new).collect(),
            position: self.locs.positions.next_instruction(),
        };
        let texts = guard.map(|(_, name)| name).into_iter().chain(operands);
        self.resolve_later(start, texts.collect());
        Ok(Statement::Instruction(instruction))
    }

    /// Gives [`Body::is_target`], and adds the names to `terms`.
    fn resolve(&mut self, terms: &mut usize) -> Result<Vec<bool>, Error> {
        let mut is_target = vec![false; self.statements.len()];
        for names in std::mem::take(&mut self.unresolved) {
            match &mut self.statements[names.statement] {
                Statement::Instruction(instruction) => {
                    let guard = instruction.guard.iter_mut().map(|it| &mut it.predicate);
                    let operands = guard.chain(&mut instruction.operands);
                    for (operand, text) in operands.zip(&names.texts) {
                        *terms += text::words(text).count().max(1);
                        limits::TERMS.check(*terms)?;
                        operand.symbols = text::words(text)
                            .map(|word| self.scopes.resolve(names.scope, names.statement, word))
                            .collect();
                    }
                }
                Statement::BranchTargets(_, targets) => {
                    *targets = branch_targets(&self.scopes, &names)?;
                    targets.iter().for_each(|&label| is_target[label] = true);
                    *terms += targets.len();
                    limits::TERMS.check(*terms)?;
                }
                _ => {}
            }
        }
        for symbol in &self.scopes.symbols {
            if let SymbolKind::Label { statement } = symbol.kind {
                is_target[statement] = true;
            }
        }
        Ok(is_target)
    }
}

/// `L<3>` stands for `L0, L1, L2`.
fn branch_targets(scopes: &Scopes, list: &Unresolved) -> Result<Vec<usize>, Error> {
    let mut targets = Vec::new();
    let mut add = |name: &str| match scopes.find(list.scope, list.statement, name) {
        Some((_, SymbolKind::Label { statement })) => {
            targets.push(statement);
            limits::TERMS.check(targets.len())
        }
        _ => Err(list.at.error(format!("there is no label {name:?}"))),
    };
    for item in &list.texts {
        let range = item.strip_suffix('>').and_then(|item| item.split_once('<'));
        match range.and_then(|(stem, count)| Some((stem.trim(), text::integer(count)?))) {
            Some((stem, count)) => (0..count).try_for_each(|n| add(&format!("{stem}{n}")))?,
            None => add(item)?,
        }
    }
    Ok(targets)
}
