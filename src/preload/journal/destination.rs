//! Where the recording goes: the command's spool, a folder, or one file.

use parking_lot::Mutex;
use scope_advice_core::config;
use scope_advice_core::model::Recording;
use scope_advice_core::recording::{self, EXTENSION};
use serde::Serialize;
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

pub struct Destination {
    spool: Option<PathBuf>,
    record: Option<PathBuf>,
    /// This process's one file in the spool or the folder, however often it is written.
    own_file: Mutex<Option<PathBuf>>,
    /// The one file, as we found or left it.
    last_seen: Mutex<Option<Stamp>>,
    announced: Once,
}

impl Destination {
    pub fn new(options: &config::Recorder) -> Destination {
        let destination = Destination {
            spool: options.spool.clone(),
            record: options.record.clone(),
            own_file: Mutex::default(),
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

    fn own_file_in(&self, folder: &Path, extension: &str) -> io::Result<PathBuf> {
        // A spool that is gone belonged to a command that has ended.
        if !self.has_command() {
            std::fs::create_dir_all(folder)?;
        }
        match &mut *self.own_file.lock() {
            Some(path) => Ok(path.clone()),
            none => Ok(none
                .insert(recording::new_process_file(folder, extension)?)
                .clone()),
        }
    }

    /// Leaves an empty file. If no recording ever takes its place, its reader knows that one was lost.
    pub(super) fn announce(&self) {
        let create = |folder| self.own_file_in(folder, EXTENSION);
        self.announced.call_once(|| drop(self.folder().map(create)));
    }

    /// False for a pipe or a device, which would get every checkpoint in turn, and if nothing is to be kept.
    pub fn can_be_replaced(&self) -> bool {
        self.folder().is_some() || self.one_file().is_some_and(recording::is_replaceable)
    }

    pub fn write(&self, recording: &Recording) -> Result<(), WriteError> {
        if let Some(folder) = self.folder() {
            let failed = |cause| WriteError::Folder(folder.into(), cause);
            let file = self.own_file_in(folder, EXTENSION).map_err(failed)?;
            recording::write(recording, &file)?;
        } else if let Some(file) = self.one_file() {
            recording::write(recording, file)?;
            *self.last_seen.lock() = self.stamp();
        }
        Ok(())
    }

    /// For a mode that leaves times in the spool, and no recording. Without a spool they are not asked for.
    pub(super) fn write_times<T: Serialize>(
        &self,
        extension: &str,
        times: impl FnOnce() -> T,
    ) -> io::Result<()> {
        let Some(spool) = &self.spool else {
            return Ok(());
        };
        let json = serde_json::to_vec(&times())?;
        recording::replace_file(&self.own_file_in(spool, extension)?, |file| {
            file.write_all(&json)
        })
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
