//! Decodes one of a cubin's DWARF line tables, with NVIDIA's extension for inlined calls.

use super::Cubin;
use crate::code::source;
use crate::model::Location;
use gimli::{AttributeValue, DebugLine, DebugLineOffset, LineInstruction, LineRow};
use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

/// Its first operand is the number, from 1 in each sequence, of the row that is the call site of the
/// rows that follow. 0 means that they are not inlined.
const DW_LNE_NV_INLINED_CALL: gimli::DwLne = gimli::DwLne(0x90);
/// A longer chain of inlined calls is cut short.
const MAX_INLINE_DEPTH: usize = 256;
/// A cubin's PTX with more lines is not read, nor is the rest of a table past as many rows. Either
/// takes one byte in the file, and dozens in memory.
pub const MAX_LINES: usize = 1 << 24;

type Bytes<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;
type Header<'a> = gimli::LineProgramHeader<Bytes<'a>>;

/// An instruction's section index and its offset there.
pub type Pc = (usize, u32);

#[derive(Debug, Default)]
pub struct LineTable {
    rows: Vec<Row>,
    /// In address order: where each row starts to hold. `None` ends a sequence.
    starts: Vec<(Pc, Option<usize>)>,
}

#[derive(Debug, PartialEq)]
pub struct Row {
    pub start: Pc,
    pub location: Location,
    /// An earlier row.
    caller: Option<usize>,
}

impl Row {
    pub fn is_inlined(&self) -> bool {
        self.caller.is_some()
    }
}

impl LineTable {
    /// Empty if the section is missing or cannot be decoded.
    pub fn read(cubin: &Cubin<'_>, section: &str) -> LineTable {
        let functions = cubin
            .elf
            .symbols()
            .filter(|symbol| symbol.kind() == SymbolKind::Text);
        let functions =
            functions.filter_map(|it| Some((it.section_index()?.0, it.address() as u32)));
        let functions = functions.collect();
        let table = relocated(cubin, section).and_then(|bytes| decode(&bytes, &functions).ok());
        table.unwrap_or_default()
    }

    pub fn row_at(&self, pc: Pc) -> Option<&Row> {
        let after = self.starts.partition_point(|(start, _)| *start <= pc);
        let row = &self.rows[self.starts[..after].last()?.1?];
        (row.start.0 == pc.0).then_some(row)
    }

    /// The rows that hold for at least one instruction, in address order.
    pub fn rows(&self) -> impl Iterator<Item = &Row> {
        self.starts
            .iter()
            .filter_map(|(_, row)| Some(&self.rows[(*row)?]))
    }

    /// The row's own location, then those of the calls that it was inlined through.
    pub fn frames(&self, row: &Row) -> Vec<Location> {
        std::iter::successors(Some(row), |row| Some(&self.rows[row.caller?]))
            .take(MAX_INLINE_DEPTH)
            .map(|row| row.location.clone())
            .collect()
    }
}

/// Every function starts at address 0 of its own section, so the section's index is put into the
/// upper half of each address.
fn relocated(cubin: &Cubin<'_>, name: &str) -> Option<Vec<u8>> {
    let section = cubin.elf.section_by_name(name)?;
    let mut bytes = section.data().ok()?.to_vec();
    for (offset, relocation) in section.relocations() {
        let RelocationTarget::Symbol(symbol) = relocation.target() else {
            continue;
        };
        let symbol = cubin.elf.symbol_by_index(symbol).ok()?;
        let slot: &mut [u8; 8] = bytes.get_mut(offset as usize..)?.first_chunk_mut()?;
        let addend = match relocation.has_implicit_addend() {
            true => u64::from_le_bytes(*slot),
            false => relocation.addend() as u64,
        };
        let within = symbol.address().wrapping_add(addend) as u32;
        let section = symbol.section_index().map_or(0, |index| index.0 as u64);
        *slot = (section << 32 | u64::from(within)).to_le_bytes();
    }
    Some(bytes)
}

fn decode(bytes: &[u8], functions: &BTreeSet<Pc>) -> gimli::Result<LineTable> {
    let section = DebugLine::new(bytes, gimli::LittleEndian);
    let mut table = LineTable::default();
    let mut offset = 0;
    let mut sound_calls = HashMap::new();
    'programs: while offset < bytes.len() {
        let mut program = section.program(DebugLineOffset(offset), 8, None, None)?;
        let header = program.header().clone();
        offset += header.unit_length() + usize::from(header.format().initial_length_size());

        let mut files = HashMap::new();
        let (first_of_program, mut file_changes) = (table.rows.len(), BTreeSet::new());
        let mut instructions = header.instructions();
        let mut state = LineRow::new(&header);
        let (mut first_row, mut caller) = (table.rows.len(), None);
        while let Some(instruction) = instructions.next_instruction(&header)? {
            if let LineInstruction::UnknownExtended(DW_LNE_NV_INLINED_CALL, mut operands) =
                instruction
            {
                let number = gimli::Reader::read_uleb128_u32(&mut operands)? as usize;
                caller = number.checked_sub(1).map(|index| first_row + index);
            }
            if let LineInstruction::SetFile(_) = instruction {
                file_changes.insert(table.rows.len());
            }
            if !state.execute(instruction, &mut program)? {
                continue;
            }
            let start = ((state.address() >> 32) as usize, state.address() as u32);
            if table.starts.len() >= MAX_LINES {
                table.starts.push((start, None));
                break 'programs;
            } else if state.end_sequence() {
                table.starts.push((start, None));
                (first_row, caller) = (table.rows.len(), None);
            } else {
                let file = files
                    .entry(state.file_index())
                    .or_insert_with(|| path(&header, state.file_index()));
                let location = Location {
                    file: Arc::clone(file),
                    line: state.line().map_or(0, |line| line.get() as u32),
                    column: 0,
                };
                let caller = caller.filter(|caller| *caller < table.rows.len());
                let mut row = Row {
                    start,
                    location,
                    caller,
                };
                match table.rows[first_row..].last_mut() {
                    // ptxas sometimes writes a row twice, and counts it once.
                    Some(last) if *last == row => {
                        // At the start of a section, such a row has lost its callers.
                        if start.1 == 0 && source::is_library(&row.location.file) {
                            last.location.line = 0;
                        }
                    }
                    _ => {
                        // A call site is written just before its first use. If the number says
                        // otherwise, the count is off, and the row is not to be believed.
                        let index = table.rows.len();
                        if caller
                            .is_some_and(|it| !*sound_calls.entry(it).or_insert(it + 1 == index))
                        {
                            row.location.line = 0;
                        }
                        table.starts.push((start, Some(index)));
                        table.rows.push(row);
                    }
                }
            }
            state.reset(&header);
        }
        let paths = (1..=header.file_names().len() as u64).map(|index| path(&header, index));
        let user_files = Vec::from_iter(paths.filter(|path| !source::is_library(path)));
        let mut first = first_of_program;
        let is_same_function = |a: &Row, b: &Row| {
            a.start == b.start || a.start.0 == b.start.0 && !functions.contains(&b.start)
        };
        for rows in table.rows[first..].chunk_by_mut(is_same_function) {
            let next_change = file_changes.range(first..).next();
            let unchanged = next_change.map_or(rows.len(), |row| rows.len().min(row - first));
            first += rows.len();
            mend_first_file(rows, unchanged, &user_files);
        }
    }
    // Of several rows at one address the last holds: the others are its call sites.
    table
        .starts
        .sort_unstable_by_key(|&(start, row)| (start, std::cmp::Reverse(row)));
    table.starts.dedup_by_key(|(start, _)| *start);
    Ok(table)
}

/// When a function that shares its caller's section starts with inlined code, ptxas does not set its
/// file. Its first `unchanged` rows then have the file of the function before it.
fn mend_first_file(rows: &mut [Row], unchanged: usize, user_files: &[Arc<str>]) {
    let start = rows[0].start;
    let starts_inlined = |row: &Row| row.start == start && row.is_inlined();
    if start.1 == 0 || !rows.iter().any(starts_inlined) {
        return;
    }
    let (doubtful, rest) = rows.split_at_mut(unchanged);
    let own = rest.iter().find(|row| !row.is_inlined());
    for Row { location, .. } in doubtful {
        match own {
            Some(own) => location.file = Arc::clone(&own.location.file),
            None if user_files == std::slice::from_ref(&location.file) => {}
            None => location.line = 0,
        }
    }
}

fn path(header: &Header<'_>, index: u64) -> Arc<str> {
    let text = |value| match value {
        Some(AttributeValue::<Bytes<'_>>::String(text)) => text.slice().to_vec(),
        _ => Vec::new(),
    };
    let file = header.file(index);
    let name = text(file.map(|file| file.path_name()));
    let folder = text(file.and_then(|file| file.directory(header)));
    String::from_utf8_lossy(&join(&folder, &name)).into()
}

/// ptxas leaves the escapes of a `.file` path as they are, and cuts it at its last slash or
/// backslash. So the cut can be in the middle of an escape.
fn join(folder: &[u8], name: &[u8]) -> Vec<u8> {
    if folder.is_empty() || name.starts_with(b"/") {
        return source::unescape(name);
    }
    let [at_slash, in_escape] =
        [b"/", b"\\"].map(|cut| source::unescape(&[folder, cut, name].concat()));
    let backslashes = folder.iter().rev().take_while(|&&byte| byte == b'\\');
    let is_cut_in_escape = backslashes.count() % 2 == 1
        || str::from_utf8(&at_slash).is_err() && str::from_utf8(&in_escape).is_ok();
    if is_cut_in_escape {
        in_escape
    } else {
        at_slash
    }
}
