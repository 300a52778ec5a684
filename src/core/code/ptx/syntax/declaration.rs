//! Declarations of registers, parameters and variables, in a module or in a function.

use super::text::{Cursor, integer};
use crate::code::ptx::Error;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Register,
    Parameter,
    Local,
    Const,
    Global,
    Shared,
    ClusterShared,
}

impl StateSpace {
    pub fn named(name: &str) -> Option<StateSpace> {
        Some(match name {
            "reg" => StateSpace::Register,
            "param" | "param::entry" | "param::func" => StateSpace::Parameter,
            "local" => StateSpace::Local,
            "const" => StateSpace::Const,
            "global" | "tex" => StateSpace::Global,
            "shared" | "shared::cta" => StateSpace::Shared,
            "shared::cluster" => StateSpace::ClusterShared,
            _ => return None,
        })
    }
}

/// The bits of a fundamental type. A predicate has one.
pub fn type_bits(name: &str) -> Option<u32> {
    Some(match name {
        "pred" | "b1" => 1,
        "s4" | "u4" => 4,
        "b8" | "s8" | "u8" | "e4m3" | "e5m2" => 8,
        "b16" | "s16" | "u16" | "f16" | "bf16" | "e4m3x2" | "e5m2x2" => 16,
        "b32" | "s32" | "u32" | "f32" | "tf32" | "f16x2" | "bf16x2" | "e4m3x4" | "e5m2x4" => 32,
        "b64" | "s64" | "u64" | "f64" | "f32x2" => 64,
        "b128" => 128,
        _ => return None,
    })
}

pub fn vector_length(name: &str) -> Option<u32> {
    match name {
        "v2" => Some(2),
        "v4" => Some(4),
        "v8" => Some(8),
        _ => None,
    }
}

/// One declared name. A statement may declare several.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub name: String,
    pub space: StateSpace,
    /// `%r<12>` declares `%r0` to `%r11`.
    pub numbered: Option<u32>,
    /// Of one element.
    pub bits: u32,
    pub bytes: u64,
    pub align: u32,
    /// A texture, surface or sampler reference.
    pub is_handle: bool,
    pub is_extern: bool,
    /// The text between the state space and the first name.
    pub qualifiers: Range<usize>,
    /// The name with its dimensions and initializer.
    pub declarator: Range<usize>,
    pub initializer: Option<Range<usize>>,
}

/// Reads a statement that opens with a state space, through its semicolon.
pub fn read_statement(cursor: &mut Cursor) -> Result<Vec<Declaration>, Error> {
    let shared = read_qualifiers(cursor)?;
    let mut declarations = vec![read_declarator(cursor, &shared)?];
    while cursor.eat(b',') {
        declarations.push(read_declarator(cursor, &shared)?);
    }
    cursor.expect(b';')?;
    Ok(declarations)
}

pub fn read_parameters(text: &str, range: Range<usize>) -> Result<Vec<Declaration>, Error> {
    let mut cursor = Cursor::new(text, range);
    let mut parameters = Vec::new();
    while cursor.peek().is_some() {
        if !parameters.is_empty() {
            cursor.expect(b',')?;
        }
        let qualified = read_qualifiers(&mut cursor)?;
        parameters.push(read_declarator(&mut cursor, &qualified)?);
    }
    Ok(parameters)
}

/// A declaration that still lacks its name.
fn read_qualifiers(cursor: &mut Cursor) -> Result<Declaration, Error> {
    let mut start = cursor.clone();
    let space = (cursor.dotted().and_then(StateSpace::named))
        .ok_or_else(|| start.expected("a state space"))?;
    let first = cursor.at;
    let (mut bits, mut lanes, mut align) = (0, 1, None);
    let (mut is_handle, mut is_pointer) = (cursor.slice(start.at..first).ends_with("tex"), false);
    while let Some(qualifier) = cursor.dotted() {
        match qualifier {
            // After `.ptr`, the alignment is the pointee's.
            "align" if is_pointer => drop(cursor.number()?),
            "align" => align = Some(cursor.number()?),
            "ptr" => is_pointer = true,
            "attribute" => _ = cursor.parenthesized()?,
            "texref" | "surfref" | "samplerref" => (is_handle, bits) = (true, 64),
            _ => {
                bits = type_bits(qualifier).unwrap_or(bits);
                lanes = vector_length(qualifier).unwrap_or(lanes);
            }
        }
    }
    let bytes = (bits * lanes).div_ceil(8);
    Ok(Declaration {
        name: String::new(),
        space,
        numbered: None,
        bits: bits * lanes,
        bytes: bytes.into(),
        align: align.unwrap_or(0).max(bytes).max(1),
        is_handle,
        is_extern: false,
        qualifiers: first..cursor.at,
        declarator: 0..0,
        initializer: None,
    })
}

fn read_declarator(cursor: &mut Cursor, qualified: &Declaration) -> Result<Declaration, Error> {
    let mut declaration = qualified.clone();
    let start = cursor.at;
    declaration.name = cursor.expect_name("a name")?.into();
    if cursor.eat(b'<') {
        declaration.numbered = Some(cursor.number()?);
        cursor.expect(b'>')?;
    }
    while cursor.eat(b'[') {
        let length = cursor.until(b"]")?;
        cursor.at += 1;
        let length = integer(cursor.slice(length)).unwrap_or(0);
        declaration.bytes = declaration.bytes.saturating_mul(length as u64);
    }
    if cursor.eat(b'=') {
        declaration.initializer = Some(cursor.until(b";,")?);
    }
    declaration.declarator = start..cursor.at;
    Ok(declaration)
}
