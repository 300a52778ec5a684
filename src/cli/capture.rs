//! A program's output, kept in a file while the command has the terminal.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Stdio;
use tempfile::NamedTempFile;

const TAIL_BYTES: u64 = 2048;
const TAIL_LINES: usize = 8;

pub struct Capture(NamedTempFile);

impl Capture {
    pub fn new() -> io::Result<Capture> {
        NamedTempFile::new().map(Capture)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn sink(&self) -> io::Result<Stdio> {
        Ok(File::options().append(true).open(self.path())?.into())
    }

    /// The last lines, each indented after a newline, to end a message with.
    pub fn tail(&self) -> String {
        let file = self.0.as_file();
        let length = file.metadata().map_or(0, |found| found.len());
        let mut bytes = vec![0; length.min(TAIL_BYTES) as usize];
        if (file.read_exact_at(&mut bytes, length.saturating_sub(TAIL_BYTES))).is_err() {
            return String::new();
        }
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.trim_end().lines().collect();
        let last = &lines[lines.len().saturating_sub(TAIL_LINES)..];
        last.iter().map(|line| format!("\n  | {line}")).collect()
    }
}
