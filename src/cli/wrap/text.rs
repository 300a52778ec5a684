//! Text files as editors save them: with any line ending, a byte-order mark, or in UTF-16.

use crate::console;
use anyhow::{Context, bail, ensure};
use std::io::Read;
use std::path::Path;

const MAX_BYTES: u64 = 16 << 20;

/// The file with `\n` for each line ending. Bytes that are not UTF-8 stay, as a path may hold them.
pub fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    decode(&bytes).with_context(|| path.display().to_string())
}

/// Text pasted from a page or a chat may hold these, and they do not part words.
pub fn warn_of_odd_spaces(place: &str, text: &str) {
    if let Some(space) = text.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
        let code = u32::from(space);
        console::warning(format_args!(
            "{place}: U+{code:04X} looks like a space, but does not separate arguments"
        ));
    }
}

fn decode(bytes: &[u8]) -> anyhow::Result<Vec<u8>> {
    ensure!(
        bytes.len() as u64 <= MAX_BYTES,
        "the file is larger than the limit of {} MiB",
        MAX_BYTES >> 20
    );
    let text = match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => rest.to_vec(),
        [0xff, 0xfe, rest @ ..] => from_utf16(rest, u16::from_le_bytes)?,
        [0xfe, 0xff, rest @ ..] => from_utf16(rest, u16::from_be_bytes)?,
        _ => bytes.to_vec(),
    };
    // DOS ends a file with Ctrl-Z.
    let text = text.strip_suffix(b"\x1a").unwrap_or(&text);
    let mut plain = Vec::with_capacity(text.len());
    for (index, byte) in text.iter().enumerate() {
        match byte {
            0 => bail!("the file holds NUL bytes: save it as UTF-8 text"),
            b'\r' if text.get(index + 1) == Some(&b'\n') => {}
            b'\r' => plain.push(b'\n'),
            _ => plain.push(*byte),
        }
    }
    Ok(plain)
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> anyhow::Result<Vec<u8>> {
    let (pairs, odd) = bytes.as_chunks();
    let text = String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(unit)));
    let text = text.ok().filter(|_| odd.is_empty());
    Ok(text.context("the file is broken UTF-16")?.into_bytes())
}
