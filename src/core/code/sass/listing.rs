//! Parses the text that nvdisasm prints.

use super::{Error, INSTRUCTION_BYTES};
use std::collections::HashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction<'a> {
    /// `P0` or `!UP1`.
    pub guard: Option<&'a str>,
    /// With its modifiers: `LDG.E.STRONG.GPU`.
    pub opcode: &'a str,
    pub operands: &'a str,
}

impl<'a> Instruction<'a> {
    pub fn name(&self) -> &'a str {
        self.opcode.split('.').next().unwrap_or_default()
    }

    pub fn modifiers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.opcode.split('.').skip(1)
    }

    pub fn has(&self, modifier: &str) -> bool {
        self.modifiers().any(|own| own == modifier)
    }

    pub fn has_any(&self, modifiers: &[&str]) -> bool {
        self.modifiers().any(|own| modifiers.contains(&own))
    }

    pub fn operands(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let operands = self.operands.split(',').map(str::trim);
        operands.filter(|operand| !operand.is_empty())
    }

    pub fn operand(&self, index: usize) -> Option<&'a str> {
        self.operands().nth(index)
    }

    /// An exit, a return, a call or a table jump can have another condition as its first operand.
    pub fn second_guard(&self) -> Option<&'a str> {
        let is_predicate = |first: &&str| first.trim_start_matches(['!', 'U']).starts_with('P');
        match self.name() {
            "BRX" | "BRXU" | "CALL" | "EXIT" | "JMX" | "JMXU" | "KILL" | "RET" => {
                self.operand(0).filter(is_predicate)
            }
            _ => None,
        }
    }

    /// ptxas pads with such instructions to get around hardware hazards.
    pub fn never_runs(&self) -> bool {
        matches!(self.guard, Some("!PT" | "!UPT"))
    }

    /// The symbol in `` `(name) ``.
    pub fn label(&self) -> Option<&'a str> {
        let (_, rest) = self.operands.split_once("`(")?;
        Some(rest.split_once(')')?.0)
    }
}

/// The code of one section. An instruction's offset is 16 times its index.
#[derive(Debug, Default)]
pub struct Section<'a> {
    pub instructions: Vec<Instruction<'a>>,
    pub labels: HashMap<&'a str, usize>,
}

/// The sections of a listing, by the names of the symbols at their start.
#[derive(Debug, Default)]
pub struct Listing<'a> {
    sections: Vec<Section<'a>>,
    /// Two units may each have a local function of one name. nvdisasm gives the later ones other labels.
    by_name: HashMap<&'a str, Vec<(&'a str, usize)>>,
}

impl<'a> Listing<'a> {
    pub fn parse(text: &'a str) -> Result<Listing<'a>, Error> {
        let (mut listing, mut names) = (Listing::default(), HashMap::new());
        for line in text.lines().map(str::trim) {
            if line.starts_with(".section")
                && !line.starts_with(".sectioni")
                && !line.starts_with(".sectionf")
            {
                listing.sections.push(Section::default());
            }
            let number = listing.sections.len().saturating_sub(1);
            let Some(section) = listing.sections.last_mut() else {
                continue;
            };
            let index = section.instructions.len();
            if let Some(rest) = line.strip_prefix("/*") {
                let instruction = parse_instruction(rest, index * INSTRUCTION_BYTES);
                let unreadable = || Error::Listing(line.chars().take(200).collect());
                section
                    .instructions
                    .push(instruction.ok_or_else(unreadable)?);
            } else if let Some(pair) = line.strip_prefix(".map_symbolname") {
                names.extend(pair.trim().split_once(' '));
            } else if let Some(label) = line.strip_suffix(':') {
                section.labels.insert(label, index);
                if index == 0 {
                    let name = names.get(label).unwrap_or(&label);
                    listing
                        .by_name
                        .entry(name)
                        .or_default()
                        .push((label, number));
                }
            }
        }
        Ok(listing)
    }

    /// With its label. `earlier` functions of that name are in the listing before it.
    pub fn section_of(&self, function: &str, earlier: usize) -> Option<(&'a str, &Section<'a>)> {
        let &(label, number) = self.by_name.get(function)?.get(earlier)?;
        Some((label, &self.sections[number]))
    }
}

fn parse_instruction(line: &str, expected_offset: usize) -> Option<Instruction<'_>> {
    let (offset, text) = line.split_once("*/")?;
    if usize::from_str_radix(offset, 16).ok()? != expected_offset {
        return None;
    }
    let mut text = text.trim_end_matches(';').trim();
    let mut guard = None;
    if let Some(guarded) = text.strip_prefix('@') {
        let (predicate, rest) = guarded.split_once(' ')?;
        guard = Some(predicate).filter(|predicate| !matches!(*predicate, "PT" | "UPT"));
        text = rest.trim_start();
    }
    let (opcode, operands) = text.split_once(' ').unwrap_or((text, ""));
    Some(Instruction {
        guard,
        opcode,
        operands: operands.trim(),
    })
}

/// `0x1f`, as nvdisasm prints every integer.
pub fn integer(operand: &str) -> Option<u32> {
    u32::from_str_radix(operand.strip_prefix("0x")?, 16).ok()
}

pub fn words(operand: &str) -> impl Iterator<Item = &str> {
    let words = operand.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    words.filter(|word| !word.is_empty())
}
