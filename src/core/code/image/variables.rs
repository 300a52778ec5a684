//! A copy of a cubin that uses the variables of a module that is already loaded.
//!
//! Code finds a variable's address in constant bank 4, where the loader puts it by a relocation. The copy has the
//! address there from the start.

use super::{Cubin, field};
use object::{Object, ObjectSection, ObjectSymbol, SymbolIndex};
use std::collections::HashSet;

const ADDRESS_TABLE: &str = ".nv.constant4";
const R_CUDA_64: u64 = 2;
const SECTION_HEADER_BYTES: usize = 64;
const SECTION_SIZE_OFFSET: usize = 32;

fn put(bytes: &mut [u8], at: usize, value: u64) -> Option<()> {
    *bytes.get_mut(at..)?.first_chunk_mut()? = value.to_le_bytes();
    Some(())
}

/// The compiler's strings and tables, and the objects with no members that NVIDIA's headers declare.
fn is_constant(name: &str, bytes: u64) -> bool {
    ["$str", "__unnamed_", "__cudart_"]
        .iter()
        .any(|it| name.starts_with(it))
        || (bytes == 1
            && ["4cuda3std", "6thrust", "4cute"]
                .iter()
                .any(|it| name.contains(it)))
}

impl<'a> Cubin<'a> {
    /// The name of the symbol, and whether it is in global memory, if it is a variable of the program's.
    fn variable(&self, index: SymbolIndex) -> Option<(&'a str, bool)> {
        let symbol = self.elf.symbol_by_index(index).ok()?;
        let section = self.elf.section_by_index(symbol.section_index()?).ok()?;
        let is_global = match section.name().ok()? {
            ".nv.global" | ".nv.global.init" => true,
            ".nv.constant3" => false,
            _ => return None,
        };
        let name = symbol.name().unwrap_or_default();
        (!is_constant(name, symbol.size())).then_some((name, is_global))
    }

    /// `None` if some variable cannot be shared so. The copy's `__constant__` memory is still its own.
    pub fn sharing_variables(&self, address_of: impl Fn(&str) -> Option<u64>) -> Option<Vec<u8>> {
        let code = self.sections_starting(&[".text."]);
        let mut named = code.flat_map(|section| self.relocations(&section));
        if named.any(|(_, symbol)| matches!(self.variable(symbol.index()), Some((_, true)))) {
            return None;
        }
        let mut copy = self.bytes().to_vec();
        for (prefix, entry_bytes) in [(".rel", 16), (".rela", 24)] {
            let name = format!("{prefix}{ADDRESS_TABLE}");
            let Some(section) = self.elf.section_by_name(&name) else {
                continue;
            };
            let table = self.elf.section_by_name(ADDRESS_TABLE)?.file_range()?.0;
            let (mut kept, mut names, mut symbols) = (Vec::new(), HashSet::new(), HashSet::new());
            for entry in section.data().ok()?.chunks_exact(entry_bytes) {
                let at = table.checked_add(field(entry, 0, 8)?)? as usize;
                let info = field(entry, 8, 8)?;
                let index = SymbolIndex((info >> 32) as usize);
                let Some((name, is_global)) = self.variable(index) else {
                    kept.extend(entry);
                    continue;
                };
                // Two units may each have a static variable of one name.
                let is_clear = names.insert(name) == symbols.insert(index) && is_global;
                (is_clear && info as u32 as u64 == R_CUDA_64).then_some(())?;
                let addend = field(entry, 16, 8).or(field(&copy, at, 8))?;
                put(&mut copy, at, address_of(name)?.wrapping_add(addend))?;
            }
            let start = section.file_range()?.0 as usize;
            copy.get_mut(start..start + kept.len())?
                .copy_from_slice(&kept);
            let header = field(&copy, 40, 8)? as usize + section.index().0 * SECTION_HEADER_BYTES;
            put(&mut copy, header + SECTION_SIZE_OFFSET, kept.len() as u64)?;
        }
        Some(copy)
    }
}
