//! One instruction as written, with its names resolved. Qualifiers may come in any order.

use super::declaration::{StateSpace, type_bits};
use super::symbols::SymbolId;
use super::text;
use smallvec::SmallVec;
use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Instruction {
    pub guard: Option<Guard>,
    /// With its qualifiers.
    pub opcode: Arc<str>,
    pub operands: Vec<Operand>,
    /// An index into [`super::body::Body::positions`].
    pub position: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Guard {
    pub negated: bool,
    pub predicate: Operand,
}

#[derive(Clone, Debug)]
pub struct Operand {
    pub text: String,
    /// The names in the text, in order.
    pub symbols: SmallVec<[SymbolId; 2]>,
}

/// `base + offset`, in brackets or not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address<'a> {
    /// A register, a variable or a number.
    pub base: &'a str,
    pub offset: i64,
    /// The vector after a tensor map.
    pub coordinates: Option<&'a str>,
}

impl Guard {
    /// What to write before an instruction that is to run if this guard's value is `holds`.
    pub fn prefix(&self, holds: bool) -> String {
        let not = if self.negated == holds { "!" } else { "" };
        format!("@{not}{} ", self.predicate.text)
    }

    /// An instruction that puts its value in a register.
    pub fn copy_to(&self, register: &str) -> String {
        let copy = if self.negated { "not" } else { "mov" };
        format!("{copy}.pred {register}, {};\n", self.predicate.text)
    }
}

impl Operand {
    /// Its names are not resolved.
    pub fn new(text: impl Into<String>) -> Operand {
        Operand {
            text: text.into(),
            symbols: SmallVec::new(),
        }
    }

    pub fn address(&self) -> Option<Address<'_>> {
        let inside = match self.text.strip_prefix('[') {
            Some(rest) => rest.rsplit_once(']')?.0,
            None => &self.text,
        };
        let (sum, coordinates) = match inside.split_once(',') {
            Some((sum, coordinates)) => (sum, Some(coordinates.trim())),
            None => (inside, None),
        };
        let (base, terms) = sum.split_at(sum.find(['+', '-']).unwrap_or(sum.len()));
        let base = base.trim();
        if text::words(base).next() != Some(base) {
            text::integer(base)?;
        }
        let mut terms = terms.split('+').filter(|term| !term.trim().is_empty());
        let offset = terms.try_fold(0i64, |sum, term| {
            Some(sum.wrapping_add(text::integer(term)?))
        })?;
        Some(Address {
            base,
            offset,
            coordinates,
        })
    }

    pub fn integer(&self) -> Option<i64> {
        text::integer(&self.text)
    }

    /// The symbol, if the operand is one name and nothing more.
    pub fn as_symbol(&self) -> Option<SymbolId> {
        let is_name = text::words(&self.text).next() == Some(&self.text);
        self.symbols.first().copied().filter(|_| is_name)
    }

    /// The items of a vector or of a call's list.
    pub fn elements(&self) -> Vec<Operand> {
        let mut symbols = self.symbols.iter().copied();
        let element = |item: &str| Operand {
            text: item.into(),
            symbols: symbols.by_ref().take(text::words(item).count()).collect(),
        };
        let items = text::elements(&self.text);
        items.into_iter().map(element).collect()
    }
}

impl Instruction {
    /// The opcode up to its first dot.
    pub fn name(&self) -> &str {
        let dot = self.opcode.bytes().position(|byte| byte == b'.');
        &self.opcode[..dot.unwrap_or(self.opcode.len())]
    }

    pub fn qualifiers(&self) -> impl Iterator<Item = &str> {
        self.opcode.split('.').skip(1)
    }

    pub fn has(&self, qualifier: &str) -> bool {
        let mut parts = self.opcode.as_bytes().split(|byte| *byte == b'.');
        parts.next();
        parts.any(|own| own == qualifier.as_bytes())
    }

    pub fn has_any(&self, qualifiers: &[&str]) -> bool {
        qualifiers.iter().any(|it| self.has(it))
    }

    /// The test of a `setp`: it holds if "the operands are in this order" has this value.
    pub fn comparison(&self) -> Option<(Ordering, bool)> {
        Some(match self.qualifiers().next()? {
            "eq" => (Ordering::Equal, true),
            "ne" => (Ordering::Equal, false),
            "lt" | "lo" => (Ordering::Less, true),
            "ge" | "hs" => (Ordering::Less, false),
            "gt" | "hi" => (Ordering::Greater, true),
            "le" | "ls" => (Ordering::Greater, false),
            _ => return None,
        })
    }

    /// The state spaces named, a copy's destination first.
    pub fn spaces(&self) -> impl Iterator<Item = StateSpace> {
        self.qualifiers().filter_map(StateSpace::named)
    }

    /// The last type named, with its bits.
    pub fn last_type(&self) -> Option<(&str, u32)> {
        (self.opcode.rsplit('.')).find_map(|name| Some((name, type_bits(name)?)))
    }

    /// Whether this is `ld.param` or `st.param`, as `name` says.
    pub fn moves_parameter(&self, name: &str) -> bool {
        self.name() == name && self.spaces().next() == Some(StateSpace::Parameter)
    }

    /// The operand that it writes. A `.param` variable counts as a register.
    pub fn destination(&self) -> Option<&Operand> {
        let first = self.operands.first()?;
        let writes = match self.name() {
            "st" => self.moves_parameter("st"),
            "call" => first.text.starts_with('('),
            "bar" | "barrier" => self.has("red"),
            "tcgen05" => self.has("ld"),
            "bra" | "brx" | "nanosleep" | "pmevent" | "stackrestore" | "setmaxnreg" => false,
            _ => !first.text.starts_with('['),
        };
        writes.then_some(first)
    }

    /// The symbols that it writes.
    pub fn targets(&self) -> &[SymbolId] {
        self.destination().map_or(&[], |it| &it.symbols)
    }

    /// The operands that it reads.
    pub fn inputs(&self) -> &[Operand] {
        let accumulates = self.name() == "wgmma";
        &self.operands[usize::from(self.destination().is_some() && !accumulates)..]
    }

    pub fn predicate(&self) -> Option<&Operand> {
        self.guard.as_ref().map(|it| &it.predicate)
    }

    /// The symbols that it reads, its guard among them.
    pub fn sources(&self) -> impl Iterator<Item = SymbolId> {
        let operands = self.predicate().into_iter().chain(self.inputs());
        operands.flat_map(|it| it.symbols.iter().copied())
    }

    /// Its guard as it is written, or nothing.
    pub fn prefix(&self) -> String {
        (self.guard.as_ref()).map_or(String::new(), |it| it.prefix(true))
    }
}

impl fmt::Display for Instruction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.prefix(), self.opcode)?;
        for (index, operand) in self.operands.iter().enumerate() {
            write!(f, "{}{}", if index == 0 { " " } else { ", " }, operand.text)?;
        }
        f.write_str(";")
    }
}
