//! The fatbin container: a header, then one entry for each cubin or PTX text. `nvcc -concat` puts several
//! into one entry, and compresses them together.

use super::{Arch, Error, Features, field, within_limit};
use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

pub const MAGIC: [u8; 4] = 0xBA55_ED50_u32.to_le_bytes();
pub const HEADER_BYTES: usize = 16;
pub const ENTRY_HEADER_BYTES: usize = 64;

pub const FLAGS_64_BIT_LINUX: u64 = 0x11;
const FLAG_LZ4: u64 = 0x2000;
const FLAG_ZSTD: u64 = 0x8000;
pub const FLAG_SPECIFIC: u64 = 0x10_0000;
pub const FLAG_FAMILY: u64 = 0x20_0000;

const KIND_CONCATENATED: u64 = 0x100;
/// There is one for each target, and each is unpacked with all the others.
const MOST_CONCATENATED: u64 = 256;

/// No LZ4 block expands by more than this.
const LZ4_MAX_RATIO: usize = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ptx,
    Cubin,
}

#[derive(Clone, Debug)]
pub struct Entry<'a> {
    pub kind: Kind,
    pub arch: Arch,
    /// For PTX: the arguments that `ptxas` is to get.
    pub options: String,
    packing: Packing,
    /// Of the payload, once unpacked.
    pub size: u64,
    payload: Cow<'a, [u8]>,
    /// Its own bytes, where it shares the payload.
    part: Option<Range<usize>>,
}

#[derive(Clone, Copy, Debug)]
enum Packing {
    None,
    Lz4,
    Zstd,
}

pub fn corrupt(cause: impl ToString) -> Error {
    Error::corrupt("fatbin", cause)
}

/// The length of the fatbin that starts with `header`.
pub fn length(header: &[u8]) -> Result<usize, Error> {
    let (Some(header_bytes), Some(body_bytes)) = (field(header, 6, 2), field(header, 8, 8)) else {
        return Err(corrupt("it ends inside its header"));
    };
    match u32::try_from(body_bytes.saturating_add(header_bytes)) {
        Ok(total) if header_bytes >= HEADER_BYTES as u64 => Ok(total as usize),
        _ => Err(corrupt("its header gives an impossible size")),
    }
}

fn first(bytes: &[u8]) -> Result<&[u8], Error> {
    let length = length(bytes)?;
    let short = || corrupt(format!("it has {} of {length} bytes", bytes.len()));
    bytes.get(..length).ok_or_else(short)
}

/// Splits fatbins that stand one after another, with or without padding.
pub fn split(mut bytes: &[u8]) -> Result<Vec<&[u8]>, Error> {
    let mut fatbins = Vec::new();
    while let Some(start) = memchr::memmem::find(bytes, &MAGIC) {
        let fatbin = first(&bytes[start..])?;
        fatbins.push(fatbin);
        bytes = &bytes[start + fatbin.len()..];
    }
    Ok(fatbins)
}

/// The cubins and PTX texts of the first fatbin in `bytes`. Other entries, such as the input of
/// link-time optimisation, are left out.
pub fn entries(bytes: &[u8]) -> Result<Vec<Entry<'_>>, Error> {
    let mut rest = &first(bytes)?[field(bytes, 6, 2).unwrap_or(0) as usize..];
    let mut entries = Vec::new();
    while !rest.is_empty() {
        let (entry, after) = entry(rest).ok_or_else(|| corrupt("an entry overruns it"))?;
        entries.extend(entry);
        rest = after;
    }
    Ok(entries)
}

fn entry(bytes: &[u8]) -> Option<(Vec<Entry<'_>>, &[u8])> {
    let (header, rest) = bytes.split_at_checked(field(bytes, 4, 4)? as usize)?;
    header.get(..ENTRY_HEADER_BYTES)?;
    let (padded, rest) = rest.split_at_checked(field(header, 8, 8)?.try_into().ok()?)?;
    let members = match field(header, 0, 2)? {
        KIND_CONCATENATED => concatenated(header)?,
        _ => vec![(header, None)],
    };
    let packing = match field(header, 40, 8)? {
        flags if flags & FLAG_ZSTD != 0 => Packing::Zstd,
        flags if flags & FLAG_LZ4 != 0 => Packing::Lz4,
        _ => Packing::None,
    };
    let mut entries = Vec::new();
    for (own, part) in members {
        let kind = match field(own, 0, 2)? {
            1 => Kind::Ptx,
            2 => Kind::Cubin,
            _ => continue,
        };
        let features = match field(own, 40, 8)? {
            flags if flags & FLAG_SPECIFIC != 0 => Features::Specific,
            flags if flags & FLAG_FAMILY != 0 => Features::Family,
            _ => Features::Portable,
        };
        let (payload, size) = match packing {
            Packing::None => (padded, padded.len() as u64),
            _ => (
                padded.get(..field(header, 16, 4)? as usize)?,
                field(header, 56, 8)?,
            ),
        };
        let number = field(own, 28, 4)? as u32;
        entries.push(Entry {
            kind,
            arch: Arch { number, features },
            options: String::from_utf8_lossy(options_in(own).unwrap_or_default()).into_owned(),
            packing,
            size,
            payload: payload.into(),
            part,
        });
    }
    Some((entries, rest))
}

/// An entry's header, and its part of a shared payload.
type Member<'a> = (&'a [u8], Option<Range<usize>>);

/// After the common header come a count, a length, and a header for each member. In place of its own length,
/// that has the member's offset, so it ends with the last of its strings.
fn concatenated(header: &[u8]) -> Option<Vec<Member<'_>>> {
    let count = field(header, ENTRY_HEADER_BYTES, 4).filter(|it| *it <= MOST_CONCATENATED)?;
    let list = header.get(ENTRY_HEADER_BYTES..)?;
    let mut rest = list.get(8..field(list, 4, 4)? as usize)?;
    let mut members = Vec::new();
    for _ in 0..count {
        let string_end = |place: usize| match field(rest, place, 4)? {
            0 => Some(0),
            start => Some((start + field(rest, place + 4, 4)? + 1).next_multiple_of(8) as usize),
        };
        let options_end = match field(rest, 20, 4)? as usize {
            0 => 0,
            place => string_end(place)?,
        };
        let length = ENTRY_HEADER_BYTES.max(string_end(32)?).max(options_end);
        let own;
        (own, rest) = rest.split_at_checked(length)?;
        let start = field(own, 4, 4)? as usize;
        let end = start.checked_add(field(own, 8, 8)?.try_into().ok()?)?;
        members.push((own, Some(start..end)));
    }
    rest.is_empty().then_some(members)
}

fn options_in(header: &[u8]) -> Option<&[u8]> {
    let place = field(header, 20, 4).filter(|place| *place != 0)? as usize;
    let text = header.get(field(header, place, 4)? as usize..)?;
    let text = text.get(..field(header, place + 4, 4)? as usize)?;
    text.split(|byte| *byte == 0).next()
}

impl<'a> Entry<'a> {
    /// A cubin or PTX text that stands alone.
    pub fn bare(kind: Kind, arch: Arch, bytes: &'a [u8]) -> Entry<'a> {
        Entry {
            kind,
            arch,
            options: String::new(),
            packing: Packing::None,
            size: bytes.len() as u64,
            payload: bytes.into(),
            part: None,
        }
    }

    pub fn into_owned(self) -> Entry<'static> {
        Entry {
            payload: self.payload.into_owned().into(),
            ..self
        }
    }

    pub fn unpack(&self) -> Result<Vec<u8>, Error> {
        let size = within_limit(self.size)?;
        let bytes = match self.packing {
            Packing::None => self.payload.to_vec(),
            Packing::Lz4 if size / LZ4_MAX_RATIO > self.payload.len() => Vec::new(),
            Packing::Lz4 => lz4_flex::block::decompress(&self.payload, size).map_err(corrupt)?,
            Packing::Zstd => {
                // The buffer grows with what really comes out, whatever size is claimed.
                let mut bytes = Vec::with_capacity(size.min(self.payload.len() * 64));
                let decoder = zstd::Decoder::with_buffer(&*self.payload).map_err(corrupt)?;
                let mut bounded = decoder.single_frame().take(self.size + 1);
                bounded.read_to_end(&mut bytes).map_err(corrupt)?;
                bytes
            }
        };
        if bytes.len() != size {
            return Err(corrupt(format!(
                "an entry does not unpack to its {size} bytes"
            )));
        }
        match self.part.clone() {
            Some(part) => (bytes.get(part).map(Vec::from))
                .ok_or_else(|| corrupt("a concatenated entry lies outside its payload")),
            None => Ok(bytes),
        }
    }
}
