//! Reads text files, and captures the source text that a recording's locations name.

use super::is_library;
use crate::model::{Kernel, SourceFile};
use sha2::{Digest, Sha256};
use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::Path;
use std::time::SystemTime;

/// A larger file is treated as unreadable.
pub const MAX_SOURCE_BYTES: u64 = 16 << 20;

/// UTF-8, or what a byte-order mark says, without that mark. Invalid bytes become U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// A file of at most `limit` bytes, [decoded](decode).
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)?
        .take(limit + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!(
            "it is larger than {} MiB",
            limit >> 20
        )));
    }
    Ok(decode(&bytes).into_owned())
}

/// Reads every file that the kernels' sites and launches name. A file that cannot be read gets an
/// entry with no hash and no lines.
///
/// The hash is of the bytes on disk. Lines are [decoded](decode), and have no line ending.
pub fn collect(kernels: &[Kernel]) -> BTreeMap<String, SourceFile> {
    let mut named: BTreeMap<&str, BTreeSet<u32>> = BTreeMap::new();
    let mut oldest_binary = BTreeMap::new();
    for kernel in kernels {
        let binary = kernel.module.as_deref();
        let binary = binary.and_then(|path| Some((modified(path)?, path)));
        let sites = kernel.graph.sites.iter();
        let frames = sites.flat_map(|site| {
            let possible = site.origin.possible_callers.iter().flatten();
            site.origin.frames.iter().chain(possible)
        });
        for location in frames.chain(&kernel.launched_from) {
            named
                .entry(&location.file)
                .or_default()
                .insert(location.line);
            // The launch may be in another binary than the kernel.
            if let Some(binary) = binary.filter(|_| Some(location) != kernel.launched_from.as_ref())
            {
                let oldest = oldest_binary.entry(&*location.file).or_insert(binary);
                *oldest = binary.min(*oldest);
            }
        }
    }
    let file = |(path, lines): (&str, BTreeSet<u32>)| {
        let mut file = capture(path, &lines);
        let is_older = |binary: &&(SystemTime, &str)| modified(path) > Some(binary.0);
        let older = oldest_binary
            .get(path)
            .filter(|_| !file.library)
            .filter(is_older);
        file.newer_than = older.map(|binary| binary.1.to_owned());
        (path.to_owned(), file)
    };
    named.into_iter().map(file).collect()
}

fn modified(path: &str) -> Option<SystemTime> {
    std::fs::metadata(path).ok()?.modified().ok()
}

/// SHA-256 in lower-case hex, as [`SourceFile::sha256`] has it.
pub fn sha256_hex(bytes: &[u8]) -> String {
    let digest = Sha256::digest(bytes);
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn capture(path: &str, named: &BTreeSet<u32>) -> SourceFile {
    let library = is_library(path);
    let bytes = read(path);
    let lines = (1..)
        .zip(decode(bytes.as_deref().unwrap_or_default()).lines())
        .filter(|(number, _)| !library || named.contains(number))
        .map(|(number, line)| (number, line.to_owned()))
        .collect();
    SourceFile {
        library,
        sha256: bytes.as_deref().map(sha256_hex),
        lines,
        ..SourceFile::default()
    }
}

fn read(path: &str) -> Option<Vec<u8>> {
    // The path comes out of a binary. Opening a pipe or a terminal would block.
    let metadata = std::fs::metadata(path).ok()?;
    if !metadata.is_file() || metadata.len() > MAX_SOURCE_BYTES {
        return None;
    }
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path).ok()?;
    file.take(metadata.len()).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn captured(name: &str, bytes: &[u8], named: &[u32]) -> SourceFile {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        capture(path.to_str().unwrap(), &named.iter().copied().collect())
    }

    #[test]
    fn a_users_file_is_kept_whole_however_it_was_saved() {
        let bytes = b"\xef\xbb\xbfone\r\n\r\ncaf\xe9\nlast";
        let file = captured("a.cu", bytes, &[1]);
        let lines: Vec<_> = file.lines.values().collect();
        assert_eq!(lines, ["one", "", "caf\u{fffd}", "last"]);
        assert_eq!(file.sha256, Some(sha256_hex(bytes)));
        assert!(sha256_hex(b"abc").starts_with("ba7816bf8f01cfea"));
    }

    #[test]
    fn a_library_file_keeps_only_the_named_lines() {
        let file = captured("cuda_fp16.hpp", b"a\nb\nc\n", &[2, 9]);
        assert!(file.library);
        assert_eq!(file.lines, BTreeMap::from([(2, "b".to_owned())]));
    }

    #[test]
    fn what_is_no_ordinary_file_has_no_text() {
        let folder = tempfile::tempdir().unwrap();
        let large = folder.path().join("large.cu");
        let file = std::fs::File::create(&large).unwrap();
        file.set_len(MAX_SOURCE_BYTES + 1).unwrap();
        for path in [large, folder.path().join("gone.cu"), folder.path().into()] {
            let file = capture(path.to_str().unwrap(), &BTreeSet::new());
            assert_eq!(file, SourceFile::default());
        }
    }
}
