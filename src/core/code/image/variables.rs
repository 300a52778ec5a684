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
    bytes
        .get_mut(at..)?
        .first_chunk_mut()
        .map(|it| *it = value.to_le_bytes())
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
    /// The name and the section of the symbol, if it is a variable of the program's.
    fn variable(&self, index: SymbolIndex) -> Option<(&'a str, &'a str)> {
        let symbol = self.elf.symbol_by_index(index).ok()?;
        let section = self
            .elf
            .section_by_index(symbol.section_index()?)
            .ok()?
            .name()
            .ok()?;
        let found = (symbol.name().unwrap_or_default(), section);
        (matches!(section, ".nv.global" | ".nv.global.init" | ".nv.constant3")
            && !is_constant(found.0, symbol.size()))
        .then_some(found)
    }

    /// `None` if some variable cannot be shared so. The copy's `__constant__` memory is still its own.
    pub fn sharing_variables(&self, address_of: impl Fn(&str) -> Option<u64>) -> Option<Vec<u8>> {
        let is_global = |index| {
            self.variable(index)
                .is_some_and(|it| it.1 != ".nv.constant3")
        };
        let mut code = self
            .elf
            .sections()
            .filter(|it| it.name().is_ok_and(|it| it.starts_with(".text.")));
        if code.any(|it| {
            self.relocations(&it)
                .any(|(_, symbol)| is_global(symbol.index()))
        }) {
            return None;
        }
        let mut copy = self.bytes().to_vec();
        for (prefix, entry_bytes) in [(".rel", 16), (".rela", 24)] {
            let Some(section) = self
                .elf
                .section_by_name(&format!("{prefix}{ADDRESS_TABLE}"))
            else {
                continue;
            };
            let table = self.elf.section_by_name(ADDRESS_TABLE)?.file_range()?.0;
            let (mut kept, mut names, mut symbols) = (Vec::new(), HashSet::new(), HashSet::new());
            for entry in section.data().ok()?.chunks_exact(entry_bytes) {
                let (at, info) = (
                    table.checked_add(field(entry, 0, 8)?)? as usize,
                    field(entry, 8, 8)?,
                );
                let index = SymbolIndex((info >> 32) as usize);
                let Some((name, _)) = self.variable(index) else {
                    kept.extend(entry);
                    continue;
                };
                // Two units may each have a static variable of one name.
                let is_clear = names.insert(name) == symbols.insert(index) && is_global(index);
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
