//! The cubin: an ELF file of machine code, with a section for each function.

use super::{Arch, Error, Features, field, within_limit};
use object::read::elf::{ElfFile64, ElfSection64, ElfSymbol64, Sym};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, RelocationTarget};
use object::{SectionIndex, SymbolKind};
use std::collections::{HashMap, HashSet};

pub const PTX_SECTION: &str = ".nv_debug_ptx_txt";
pub const ELF_MAGIC: [u8; 4] = *b"\x7fELF";
const EM_CUDA: u64 = 190;
const HEADER_BYTES: usize = 64;
const SECTION_HEADER_BYTES: u64 = 64;
/// From this ABI version on, the architecture has moved within the flags, and the rest is in notes.
const NOTES_ABI: u8 = 8;
/// The bit of `st_other` that marks a kernel.
const STO_CUDA_ENTRY: u8 = 0x10;

/// The low nine bits of an absolute call.
const CALL_OPCODE: u64 = 0x143;

pub struct Cubin<'a> {
    pub(super) elf: ElfFile64<'a, LittleEndian>,
}

/// A function that has a section of its own. Its local subroutines follow it in that section.
#[derive(Clone, Copy, Debug)]
pub struct Function<'a> {
    pub name: &'a str,
    pub is_kernel: bool,
    /// Its index in the symbol table.
    pub symbol: usize,
    /// The index of its section.
    pub section: usize,
    /// The whole section.
    pub code: &'a [u8],
}

/// A place that a pointer can call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Callee {
    pub section: usize,
    pub offset: u32,
}

pub(super) fn corrupt(cause: impl ToString) -> Error {
    Error::corrupt("cubin", cause)
}

pub fn is_cubin(bytes: &[u8]) -> bool {
    bytes.starts_with(&ELF_MAGIC) && field(bytes, 18, 2) == Some(EM_CUDA)
}

/// The end of the last table or section.
pub fn length(read: impl Fn(usize, usize) -> Option<Vec<u8>>) -> Result<usize, Error> {
    let read = |offset: u64, length: u64| {
        within_limit(offset.saturating_add(length))?;
        let bytes = read(offset as usize, length as usize);
        bytes
            .filter(|bytes| bytes.len() as u64 == length)
            .ok_or_else(|| corrupt("its headers lie outside readable memory"))
    };
    let get = |bytes: &[u8], offset, width| field(bytes, offset, width).unwrap_or(0);
    let header = read(0, HEADER_BYTES as u64)?;
    if !is_cubin(&header) {
        return Err(Error::UnknownFormat);
    }
    let table = get(&header, 40, 8);
    let count = match get(&header, 60, 2) {
        // Too many for the field: the first section header holds the number.
        0 => get(&read(table, SECTION_HEADER_BYTES)?, 32, 8),
        count => count,
    };
    let sections = read(table, count.saturating_mul(SECTION_HEADER_BYTES))?;
    let segments = get(&header, 54, 2) * get(&header, 56, 2);
    let tables_end =
        (table + sections.len() as u64).max(get(&header, 32, 8).saturating_add(segments));
    // Only the standard types that hold data count: some of NVIDIA's own take no room in the file.
    let data_end = sections
        .chunks_exact(SECTION_HEADER_BYTES as usize)
        .filter(|section| matches!(get(section, 4, 4), 1..=4 | 7 | 9))
        .map(|section| get(section, 24, 8).saturating_add(get(section, 32, 8)));
    within_limit(data_end.fold(tables_end, u64::max))
}

impl<'a> Cubin<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Cubin<'a>, Error> {
        if !is_cubin(bytes) {
            return Err(Error::UnknownFormat);
        }
        let elf = ElfFile64::parse(bytes).map_err(corrupt)?;
        Ok(Cubin { elf })
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.elf.data()
    }

    fn flags(&self) -> u32 {
        self.elf.elf_header().e_flags.get(LittleEndian).0
    }

    fn has_notes_abi(&self) -> bool {
        self.elf.elf_header().e_ident.abi_version >= NOTES_ABI
    }

    pub fn arch(&self) -> Arch {
        let flags = self.flags();
        let (number, specific_flag) = match self.has_notes_abi() {
            true => (flags >> 8 & 0xff, 0x8),
            false => (flags & 0xff, 0x800),
        };
        let built_with = |suffix: char| {
            let options = self.section(".note.nv.tkinfo").unwrap_or_default();
            let option = format!("-arch sm_{number}{suffix}");
            memchr::memmem::find(options, option.as_bytes()).is_some()
        };
        let features = if flags & specific_flag != 0 || built_with('a') {
            Features::Specific
        } else if built_with('f') {
            Features::Family
        } else {
            Features::Portable
        };
        Arch { number, features }
    }

    /// The `.target` of the PTX that this was compiled from, without its suffix.
    pub fn source_arch(&self) -> Option<u32> {
        let number = if self.has_notes_abi() {
            let note = self
                .section(".note.nv.cuinfo")
                .or(self.section(".note.nv.cuver"))?;
            let description = 12 + (field(note, 0, 4)? as usize).next_multiple_of(4);
            field(note, description + 2, 2)? as u32
        } else {
            self.flags() >> 16 & 0xff
        };
        (number != 0).then_some(number)
    }

    pub fn section(&self, name: &str) -> Option<&'a [u8]> {
        self.elf.section_by_name(name)?.data().ok()
    }

    pub(super) fn sections_starting<'s>(
        &'s self,
        prefixes: &[&str],
    ) -> impl Iterator<Item = ElfSection64<'a, 's, LittleEndian>> {
        let has_prefix = move |name: &str| prefixes.iter().any(|it| name.starts_with(it));
        (self.elf.sections()).filter(move |section| section.name().is_ok_and(has_prefix))
    }

    /// Whether the cubin carries the PTX text that it was compiled from.
    pub fn has_ptx(&self) -> bool {
        let mut names = self
            .elf
            .sections()
            .filter_map(|section| section.name_bytes().ok());
        names.any(|name| name.starts_with(PTX_SECTION.as_bytes()))
    }

    pub fn functions(&self) -> impl Iterator<Item = Function<'a>> + '_ {
        let symbols = self.elf.symbols();
        symbols.filter_map(|symbol| self.function_of(&symbol))
    }

    pub fn kernels(&self) -> impl Iterator<Item = Function<'a>> + '_ {
        self.functions().filter(|function| function.is_kernel)
    }

    pub fn kernel(&self, name: &str) -> Result<Function<'a>, Error> {
        let mut symbols = self.elf.symbols().filter(is_kernel);
        symbols
            .find(|symbol| symbol.name_bytes() == Ok(name.as_bytes()))
            .and_then(|symbol| self.function_of(&symbol))
            .ok_or_else(|| Error::NoKernel(name.to_owned()))
    }

    /// The starts of all device functions and subroutines, but for the compiler's own, such as a division's slow path.
    pub fn callees(&self) -> impl Iterator<Item = Callee> + '_ {
        let symbols = self.elf.symbols();
        let code = symbols.filter(|it| it.kind() == SymbolKind::Text && !is_kernel(it));
        let code = code.filter(|it| !it.name().is_ok_and(|name| name.starts_with("$__internal")));
        code.filter_map(|symbol| {
            Some(Callee {
                section: symbol.section_index()?.0,
                offset: symbol.address().try_into().ok()?,
            })
        })
    }

    /// These functions, then the device functions in other sections that they name, directly or not.
    pub fn with_callees(&self, roots: impl IntoIterator<Item = Function<'a>>) -> Vec<Function<'a>> {
        let mut sections = HashSet::new();
        let mut found = Vec::from_iter(roots.into_iter().filter(|it| sections.insert(it.section)));
        let mut next = 0;
        while let Some(caller) = found.get(next) {
            let section = self.elf.section_by_index(SectionIndex(caller.section));
            let symbols = section.iter().flat_map(|section| self.relocations(section));
            let callees = symbols.filter_map(|(_, symbol)| self.function_of(&symbol));
            found.extend(
                callees.filter(|callee| !callee.is_kernel && sections.insert(callee.section)),
            );
            next += 1;
        }
        found
    }

    /// The symbols whose addresses the driver writes into constant bank 4, by offset.
    pub fn address_table(&self) -> HashMap<u64, &'a str> {
        let section = self.elf.section_by_name(".nv.constant4");
        let symbols = section.iter().flat_map(|section| self.relocations(section));
        symbols
            .filter_map(|(offset, symbol)| Some((offset, symbol.name().ok()?)))
            .collect()
    }

    /// The kernels whose address the code takes, as a launch on the GPU must.
    pub fn kernels_with_address_taken(&self) -> Vec<&'a str> {
        let kernels = self.with_address_taken().filter(|it| it.is_kernel);
        kernels.map(|it| it.name).collect()
    }

    /// The functions that are named by anything but a call. One may come several times.
    pub fn with_address_taken(&self) -> impl Iterator<Item = Function<'a>> + '_ {
        let sections = self.sections_starting(&[".text.", ".nv.constant", ".nv.global"]);
        let taken = sections.flat_map(|section| {
            let is_code = section.name().is_ok_and(|it| it.starts_with(".text."));
            let (own, data) = (section.index(), section.data().unwrap_or_default());
            let is_call = move |at: u64| {
                is_code
                    && field(data, at as usize & !15, 2).is_some_and(|it| it & 0x1ff == CALL_OPCODE)
            };
            // A function names itself for the address that a call returns to.
            (self.relocations(&section))
                .filter(move |(at, it)| it.section_index() != Some(own) && !is_call(*at))
        });
        taken.filter_map(|(_, symbol)| self.function_of(&symbol))
    }

    pub(super) fn relocations<'s>(
        &'s self,
        section: &ElfSection64<'a, 's, LittleEndian>,
    ) -> impl Iterator<Item = (u64, ElfSymbol64<'a, 's, LittleEndian>)> + use<'a, 's> {
        section
            .relocations()
            .filter_map(|(offset, relocation)| match relocation.target() {
                RelocationTarget::Symbol(index) => {
                    Some((offset, self.elf.symbol_by_index(index).ok()?))
                }
                _ => None,
            })
    }

    fn function_of(&self, symbol: &ElfSymbol64<'a, '_, LittleEndian>) -> Option<Function<'a>> {
        let is_first = symbol.kind() == SymbolKind::Text && symbol.address() == 0;
        let section = symbol.section_index().filter(|_| is_first)?;
        Some(Function {
            name: symbol.name().ok()?,
            is_kernel: is_kernel(symbol),
            symbol: symbol.index().0,
            section: section.0,
            code: self.elf.section_by_index(section).ok()?.data().ok()?,
        })
    }
}

fn is_kernel(symbol: &ElfSymbol64<'_, '_, LittleEndian>) -> bool {
    symbol.kind() == SymbolKind::Text && symbol.elf_symbol().st_other().0 & STO_CUDA_ENTRY != 0
}
