//! A compiled device function as text that can be spliced into a kernel.
//!
//! `ptxas` does not inline such functions. Each copy gets a scope of its own, inside which no name of
//! the kernel's is used, so the function's names may shadow any.

use crate::code::ptx::Error;
use crate::code::ptx::dataflow::constants;
use crate::code::ptx::extract::plain_statement;
use crate::code::ptx::syntax::{
    Body, Instruction, Module, Statement, Symbol, SymbolId, SymbolKind,
};
use std::collections::HashMap;

/// The register that `sa_owner` leaves its result in.
pub const OWNER: &str = "%sa_owner";

#[derive(Debug)]
pub struct Template {
    pub name: &'static str,
    /// The bits of each parameter that the body reads.
    pub parameters: Vec<Option<u32>>,
    body: Vec<Piece>,
}

#[derive(Debug)]
enum Piece {
    Text(String),
    /// A shuffle of a parameter, which is a mere copy where the argument is a number. `ptxas` would
    /// keep the shuffle, and compile all later warp instructions for a warp that may have diverged.
    Shuffle {
        parameter: usize,
        as_written: String,
        as_copy: String,
    },
}

pub fn is_number(argument: &str) -> bool {
    !argument.starts_with('%')
}

impl Template {
    pub fn from_text(name: &'static str, signature: &[u32], text: String) -> Template {
        Template {
            name,
            parameters: signature.iter().copied().map(Some).collect(),
            body: vec![Piece::Text(text)],
        }
    }

    /// The arguments are numbers, or registers whose names start with `%sa_`.
    pub fn splice(&self, arguments: &[&str], out: &mut String) {
        *out += &format!("{{ // {}({})\n", self.name, arguments.join(", "));
        for (index, (bits, argument)) in self.parameters.iter().zip(arguments).enumerate() {
            if let Some(bits) = bits {
                *out += &format!(
                    ".reg .b{bits} %sa_argument{index};\nmov.b{bits} %sa_argument{index}, {argument};\n"
                );
            }
        }
        for piece in &self.body {
            *out += match piece {
                Piece::Shuffle {
                    parameter, as_copy, ..
                } if is_number(arguments[*parameter]) => as_copy,
                Piece::Text(as_written) | Piece::Shuffle { as_written, .. } => as_written,
            };
        }
        *out += "}\n";
    }

    pub fn read(module: &Module, name: &'static str, signature: &[u32]) -> Result<Template, Error> {
        let refuse = |problem: &str| Error::Unsupported(format!("the hook {name} {problem}"));
        let function = module.defined_function(name);
        let body = Body::parse(module, function.ok_or_else(|| refuse("is missing"))?)?;
        if !body.declarations.iter().map(|it| &it.bits).eq(signature) {
            return Err(refuse("has the wrong parameters"));
        }
        for Symbol { name, kind } in &body.symbols {
            if let SymbolKind::ModuleVariable(_) | SymbolKind::Function(_) = kind {
                return Err(refuse(&format!("is not self-contained: it uses {name}")));
            }
        }
        let mut template = Template {
            name,
            parameters: vec![None; signature.len()],
            body: Vec::new(),
        };
        let copies = copies_of_parameters(&body);
        for statement in &body.statements {
            let piece = match statement {
                Statement::Instruction(instruction) => {
                    let text = (template.inline(&body, instruction))
                        .ok_or_else(|| refuse(&format!("cannot be spliced at `{instruction}`")))?;
                    shuffle(instruction, &copies).unwrap_or(Piece::Text(text))
                }
                other => Piece::Text(plain_statement(module, other)),
            };
            match (template.body.last_mut(), piece) {
                (Some(Piece::Text(last)), Piece::Text(text)) => *last += &text,
                (_, piece) => template.body.push(piece),
            }
        }
        template.body.push(Piece::Text("$sa_return:\n".into()));
        Ok(template)
    }

    /// The instruction without a call around it.
    fn inline(&mut self, body: &Body, instruction: &Instruction) -> Option<String> {
        let guard = instruction.prefix();
        if instruction.name() == "ret" {
            return Some(format!("{guard}bra $sa_return;\n"));
        }
        if instruction.moves_parameter("st") {
            let value = &instruction.operands.get(1)?.text;
            return Some(format!("{guard}mov.b32 {OWNER}, {value};\n"));
        }
        if !instruction.moves_parameter("ld") {
            return Some(format!("{instruction}\n"));
        }
        let [target, slot] = &instruction.operands[..] else {
            return None;
        };
        let index = body.parameter(*slot.symbols.first()?)?;
        let whole = body.declarations[index].bits;
        self.parameters[index] = Some(whole);
        let (kind, loaded) = instruction.last_type()?;
        let skipped = slot.address()?.offset.checked_mul(8)?;
        let (SymbolKind::Register { bits }, Some(_)) = (body.kind_of(target)?, target.as_symbol())
        else {
            return None;
        };
        let target = &target.text;
        if bits == whole && loaded == whole {
            return Some(format!(
                "{guard}mov.b{bits} {target}, %sa_argument{index};\n"
            ));
        }
        // The compiler loads only the part of a parameter that it needs.
        let sign = if kind.starts_with('s') { 's' } else { 'u' };
        Some(format!(
            "{{\n.reg .b{whole} %sa_part;\nshr.u{whole} %sa_part, %sa_argument{index}, {skipped};\n\
             {guard}cvt.{sign}{bits}.{sign}{loaded} {target}, %sa_part;\n}}\n"
        ))
    }
}

/// The registers that only ever hold what was loaded from one parameter.
fn copies_of_parameters(body: &Body) -> HashMap<SymbolId, usize> {
    let once = constants::defined_once(body);
    let copy = |(_, load): (usize, &Instruction)| match &load.operands[..] {
        [target, slot] if load.moves_parameter("ld") => {
            let target = target.as_symbol().filter(|&symbol| once[symbol])?;
            Some((target, body.parameter(*slot.symbols.first()?)?))
        }
        _ => None,
    };
    body.instructions().filter_map(copy).collect()
}

fn shuffle(instruction: &Instruction, copies: &HashMap<SymbolId, usize>) -> Option<Piece> {
    let [result, value, ..] = &instruction.operands[..] else {
        return None;
    };
    if instruction.name() != "shfl" || !instruction.has("idx") || instruction.guard.is_some() {
        return None;
    }
    let (target, in_range) = match result.text.split_once('|') {
        Some((target, in_range)) => (target, format!("mov.pred {in_range}, 1;\n")),
        None => (result.text.as_str(), String::new()),
    };
    Some(Piece::Shuffle {
        parameter: *copies.get(&value.as_symbol()?)?,
        as_written: format!("{instruction}\n"),
        as_copy: format!("mov.b32 {target}, {};\n{in_range}", value.text),
    })
}
