//! The recording on disk: a magic line, a format version, and JSON in one zstd frame.

use crate::model::Recording;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

pub const EXTENSION: &str = "sarec";
pub const FORMAT_VERSION: u32 = 1;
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
    #[error("the recording has format {0}, and this scope-advice reads up to {FORMAT_VERSION}")]
    Version(u32),
    #[error("the recording unpacks to more than the limit of {} MiB", MAX_BYTES >> 20)]
    TooLarge,
    #[error("the recording is truncated or corrupt: {0}")]
    Corrupt(String),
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
    let corrupt = |cause: io::Error| ContentError::Corrupt(cause.to_string());
    let (mut magic, mut version) = ([0; MAGIC.len()], [0; 4]);
    if input.read_exact(&mut magic).is_err() || magic != *MAGIC {
        return Err(ContentError::NotARecording);
    }
    input.read_exact(&mut version).map_err(corrupt)?;
    match u32::from_le_bytes(version) {
        FORMAT_VERSION => {}
        other => return Err(ContentError::Version(other)),
    }
    let mut json = Vec::new();
    let decoder = zstd::Decoder::new(input).map_err(corrupt)?;
    decoder
        .take(MAX_BYTES + 1)
        .read_to_end(&mut json)
        .map_err(corrupt)?;
    if json.len() as u64 > MAX_BYTES {
        return Err(ContentError::TooLarge);
    }
    serde_json::from_slice(&json).map_err(|cause| ContentError::Corrupt(cause.to_string()))
}

pub fn read(path: &Path) -> Result<Recording, Error> {
    let file = std::fs::File::open(path).map_err(|cause| Error::Read {
        path: path.into(),
        cause,
    })?;
    decode(file).map_err(|cause| Error::Content {
        path: path.into(),
        cause,
    })
}

/// Replaces `path` atomically: a reader sees the old recording or the new one.
pub fn write(recording: &Recording, path: &Path) -> Result<(), Error> {
    let replace = || {
        let folder = path
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        let mut file = tempfile::NamedTempFile::new_in(folder.unwrap_or(Path::new(".")))?;
        encode(recording, &mut file)?;
        file.persist(path)?;
        Ok(())
    };
    replace().map_err(|cause| Error::Write {
        path: path.into(),
        cause,
    })
}
