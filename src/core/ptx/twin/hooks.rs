//! The recorder's hooks, read from compiled PTX and turned into text to splice.
//!
//! `ptxas` does not inline them as functions. Each copy gets a scope of its own, inside which no
//! name of the kernel's is used, so the hook's names may shadow any.

use crate::ptx::Error;
use crate::ptx::body::{Body, Statement};
use crate::ptx::extract::plain_statement;
use crate::ptx::instruction::{Address, Instruction};
use crate::ptx::module::Module;
use crate::ptx::symbols::SymbolKind;

/// The register that `sa_owner` leaves its result in.
pub const OWNER: &str = "%sa_owner";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Owner,
    Access,
    Range,
    Rows,
    Tensor,
    Quiet,
    Count,
}

/// Arena, geometry, owner, site and slot: what all hooks but `sa_owner` take first.
const COMMON: [u32; 5] = [64, 64, 32, 32, 32];

/// In the order of [`Hook`]: the name, and the bits of the further parameters.
const SIGNATURES: [(&str, &[u32]); 7] = [
    ("sa_owner", &[32]),
    ("sa_access", &[64, 32, 32]),
    ("sa_range", &[64, 32]),
    ("sa_rows", &[64, 32, 32, 64]),
    ("sa_tensor", &[64, 32, 32, 32, 32, 32, 32]),
    ("sa_quiet", &[]),
    ("sa_count", &[]),
];

#[derive(Debug)]
pub struct Hooks {
    templates: Vec<Template>,
}

#[derive(Debug)]
struct Template {
    /// The bits of each parameter that the body reads.
    parameters: Vec<Option<u32>>,
    body: String,
}

impl Hooks {
    pub fn parse(hooks_ptx: &str) -> Result<Hooks, Error> {
        let module = Module::parse(hooks_ptx)?;
        let template = |&(name, own): &(&str, &[u32])| {
            let common = if name == SIGNATURES[Hook::Owner as usize].0 {
                &[][..]
            } else {
                &COMMON
            };
            Template::read(&module, name, &[common, own].concat())
        };
        let templates = SIGNATURES.iter().map(template).collect::<Result<_, _>>()?;
        Ok(Hooks { templates })
    }

    /// The arguments are numbers, or registers whose names start with `%sa_`.
    pub(super) fn splice(&self, hook: Hook, arguments: &[&str], out: &mut String) {
        let template = &self.templates[hook as usize];
        *out += &format!(
            "{{ // {}({})\n",
            SIGNATURES[hook as usize].0,
            arguments.join(", ")
        );
        for (index, (bits, argument)) in template.parameters.iter().zip(arguments).enumerate() {
            if let Some(bits) = bits {
                *out += &format!(
                    ".reg .b{bits} %sa_argument{index};\nmov.b{bits} %sa_argument{index}, {argument};\n"
                );
            }
        }
        out.extend([&template.body, "}\n"]);
    }
}

impl Template {
    fn read(module: &Module, name: &str, signature: &[u32]) -> Result<Template, Error> {
        let refuse = |problem: &str| Error::Unsupported(format!("the hook {name} {problem}"));
        let function = module
            .function(name)
            .filter(|&index| module.functions[index].body.is_some());
        let body = Body::parse(module, function.ok_or_else(|| refuse("is missing"))?)?;
        if !body
            .parameters
            .iter()
            .map(|(_, declared)| &declared.bits)
            .eq(signature)
        {
            return Err(refuse("has the wrong parameters"));
        }
        let is_outside = |kind| {
            matches!(
                kind,
                SymbolKind::ModuleVariable(_) | SymbolKind::Function(_)
            )
        };
        if let Some(symbol) = body.symbols.iter().find(|symbol| is_outside(symbol.kind)) {
            return Err(refuse(&format!(
                "is not self-contained: it uses {}",
                symbol.name
            )));
        }
        let mut template = Template {
            parameters: vec![None; signature.len()],
            body: String::new(),
        };
        for statement in &body.statements {
            let text = match statement {
                Statement::Instruction(instruction) => (template.inline(&body, instruction))
                    .ok_or_else(|| refuse(&format!("cannot be spliced at `{instruction}`")))?,
                other => plain_statement(module, other),
            };
            template.body += &text;
        }
        template.body += "$sa_return:\n";
        Ok(template)
    }

    /// The instruction without a call around it.
    fn inline(&mut self, body: &Body, instruction: &Instruction) -> Option<String> {
        let guard = instruction
            .guard
            .as_ref()
            .map(|guard| format!("{guard} "))
            .unwrap_or_default();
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
        let index = body
            .parameters
            .iter()
            .position(|(own, _)| slot.symbols.first() == Some(own))?;
        let whole = body.parameters[index].1.bits;
        self.parameters[index] = Some(whole);
        let (kind, loaded) = instruction.last_type()?;
        let skipped = Address::parse(&slot.text)?.offset.checked_mul(8)?;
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
