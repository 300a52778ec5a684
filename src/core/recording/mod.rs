//! The recording on disk: a magic line, a format version, and JSON in one zstd frame.
//!
//! Every index in a recording that was read is in range, so later code may index without checks.

mod alike;
mod builder;
mod cache;
mod early_reads;
mod file;
mod merge;
mod partners;
mod validate;

pub use builder::{GapReason, RecordingBuilder, Wanted};
pub use cache::KernelCache;
pub use file::{
    check_writable, is_replaceable, names_folder, new_process_file, process_file, replace_file,
};
pub use merge::{Conflict, Merged, merge};
pub use partners::{KernelId, Partners, Party, Side, kernel_name};
pub use validate::Inconsistency;

use crate::model::Recording;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

pub const EXTENSION: &str = "sarec";
pub const FORMAT_VERSION: u32 = 2;
const MAGIC: &[u8; 12] = b"SCOPEADVICE\n";
/// The most JSON that a recording may unpack to.
pub const MAX_BYTES: u64 = 1 << 30;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    Content { path: PathBuf, cause: ContentError },
}

#[derive(Debug, thiserror::Error)]
pub enum ContentError {
    #[error("not a scope-advice recording")]
    NotARecording,
    /// What a process leaves if it cannot write its recording, or dies before it does.
    #[error("the file is empty: the disk was full, or the process was killed before it wrote")]
    Empty,
    #[error(
        "the recording has format {0}, and this scope-advice reads formats 1 to {FORMAT_VERSION}"
    )]
    Version(u32),
    #[error("the recording unpacks to more than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the recording is truncated or corrupt: {0}")]
    Corrupt(#[from] io::Error),
    #[error("the recording contradicts itself: {0}")]
    Inconsistent(#[from] Inconsistency),
}

pub fn encode(recording: &Recording, mut output: impl Write) -> io::Result<()> {
    output.write_all(MAGIC)?;
    output.write_all(&FORMAT_VERSION.to_le_bytes())?;
    let mut encoder = zstd::Encoder::new(output, 1)?;
    encoder.include_checksum(true)?;
    encoder.write_all(&serde_json::to_vec(recording)?)?;
    encoder.finish()?.flush()
}

pub fn decode(mut input: impl Read) -> Result<Recording, ContentError> {
    let (mut magic, mut version) = (Vec::new(), [0; 4]);
    let mut start = input.by_ref().take(MAGIC.len() as u64);
    if start.read_to_end(&mut magic)? == 0 {
        return Err(ContentError::Empty);
    }
    if !MAGIC.starts_with(&magic) {
        return Err(ContentError::NotARecording);
    }
    input.read_exact(&mut version)?;
    let version = u32::from_le_bytes(version);
    if !(1..=FORMAT_VERSION).contains(&version) {
        return Err(ContentError::Version(version));
    }
    let mut json = Vec::new();
    let decoder = zstd::Decoder::new(input)?;
    decoder.take(MAX_BYTES + 1).read_to_end(&mut json)?;
    if json.len() as u64 > MAX_BYTES {
        return Err(ContentError::TooLarge);
    }
    let mut recording: Recording = serde_json::from_slice(&json).map_err(io::Error::from)?;
    for kernel in &mut recording.kernels {
        kernel.graph.is_format_1 |= version == 1;
    }
    validate::validate(&mut recording)?;
    Ok(recording)
}

fn unreadable(path: &Path) -> impl FnOnce(io::Error) -> Error {
    let path = path.to_owned();
    |cause| Error::Read { path, cause }
}

pub fn read(path: &Path) -> Result<Recording, Error> {
    let file = std::fs::File::open(path).map_err(unreadable(path))?;
    decode(file).map_err(|cause| Error::Content {
        path: path.into(),
        cause,
    })
}

/// Replaces `path` atomically: a reader sees the old recording or the new one.
pub fn write(recording: &Recording, path: &Path) -> Result<(), Error> {
    replace_file(path, |file| encode(recording, file)).map_err(|cause| Error::Write {
        path: path.into(),
        cause,
    })
}

/// The recordings directly in a folder, by name.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>, Error> {
    let entries = std::fs::read_dir(folder);
    let paths = entries.and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = paths.map_err(unreadable(folder))?;
    paths.retain(|path| path.extension().is_some_and(|found| found == EXTENSION));
    paths.sort();
    Ok(paths)
}
