//! Where the recording goes: the command's spool, a folder, or one file.

use parking_lot::Mutex;
use scope_advice_core::model::Recording;
use scope_advice_core::{config, recording};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Once;

/// Tells one version of a file from the next.
type Stamp = (u64, i64, i64);

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("cannot write in {}: {}", .0.display(), .1)]
    Folder(PathBuf, io::Error),
    #[error(transparent)]
    File(#[from] recording::Error),
}

/// This process's one file in a folder, however often it is written.
#[derive(Default)]
pub(super) struct ProcessFile(Mutex<Option<PathBuf>>);

impl ProcessFile {
    fn path(&self, folder: &Path, extension: &str) -> io::Result<PathBuf> {
        match &mut *self.0.lock() {
            Some(path) => Ok(path.clone()),
            none => Ok(none
                .insert(recording::new_process_file(folder, extension)?)
                .clone()),
        }
    }

    pub fn write(&self, folder: &Path, extension: &str, bytes: &[u8]) -> io::Result<()> {
        recording::replace_file(&self.path(folder, extension)?, |file| file.write_all(bytes))
    }
}

pub struct Destination {
    spool: Option<PathBuf>,
    record: Option<PathBuf>,
    /// In the spool or the folder.
    own_file: ProcessFile,
    /// The one file, as we found or left it.
    last_seen: Mutex<Option<Stamp>>,
    announced: Once,
}

impl Destination {
    pub fn new(options: &config::Recorder) -> Destination {
        let destination = Destination {
            spool: options.spool.clone(),
            record: options.record.clone(),
            own_file: ProcessFile::default(),
            last_seen: Mutex::default(),
            announced: Once::new(),
        };
        *destination.last_seen.lock() = destination.stamp();
        destination
    }

    /// Whether the command started this process, and will merge and report its recording.
    pub fn has_command(&self) -> bool {
        self.spool.is_some()
    }

    fn folder(&self) -> Option<&Path> {
        let chosen = || (self.record.as_deref()).filter(|path| recording::names_folder(path));
        self.spool.as_deref().or_else(chosen)
    }

    /// The file that the user named, if there is no folder.
    pub fn one_file(&self) -> Option<&Path> {
        self.record.as_deref().filter(|_| self.folder().is_none())
    }

    fn own_file_in(&self, folder: &Path) -> io::Result<PathBuf> {
        // A spool that is gone belonged to a command that has ended.
        if !self.has_command() {
            std::fs::create_dir_all(folder)?;
        }
        self.own_file.path(folder, recording::EXTENSION)
    }

    /// Leaves an empty file. If no recording ever takes its place, its reader knows that one was lost.
    pub(super) fn announce(&self) {
        (self.announced).call_once(|| drop(self.folder().map(|folder| self.own_file_in(folder))));
    }

    /// False for a pipe or a device, which would get every checkpoint in turn, and if nothing is to be kept.
    pub fn can_be_replaced(&self) -> bool {
        self.folder().is_some() || self.one_file().is_some_and(recording::is_replaceable)
    }

    pub fn write(&self, recording: &Recording) -> Result<(), WriteError> {
        if let Some(folder) = self.folder() {
            let failed = |cause| WriteError::Folder(folder.into(), cause);
            recording::write(recording, &self.own_file_in(folder).map_err(failed)?)?;
        } else if let Some(file) = self.one_file() {
            recording::write(recording, file)?;
            *self.last_seen.lock() = self.stamp();
        }
        Ok(())
    }

    fn stamp(&self) -> Option<Stamp> {
        let file = self.one_file().filter(|it| recording::is_replaceable(it))?;
        let found = file.metadata().ok()?;
        Some((found.ino(), found.mtime(), found.mtime_nsec()))
    }

    /// Whether another process has written the one file since we did.
    pub fn has_other_writer(&self) -> bool {
        self.stamp()
            .is_some_and(|now| Some(now) != *self.last_seen.lock())
    }
}
