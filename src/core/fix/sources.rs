//! The recording's source text.

use super::owner;
use super::rewrite::{self, Definitions, Fix, Language, Operations, Program, Source};
use super::shortfall::Shortfall;
use crate::model::{Place, Recording};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// The extensions of files that are compiled, and not included.
const TRANSLATION_UNITS: [&str; 4] = ["cu", "cpp", "cc", "cxx"];

pub struct Sources<'a> {
    pub recording: &'a Recording,
    /// The files that were recorded whole.
    code: BTreeMap<&'a str, OnceCell<Source>>,
    definitions: OnceCell<Definitions>,
    /// By kernel.
    libraries: Vec<Option<String>>,
    /// Each file that does not fit the program, with a line that shows it. See [`super::stale_files`].
    pub stale: BTreeMap<&'a str, u32>,
    /// Paths under it are shown relative to it.
    pub folder: Option<PathBuf>,
}

impl<'a> Sources<'a> {
    pub fn new(recording: &'a Recording) -> Self {
        let whole = recording.sources.iter().filter(|(_, file)| {
            let last = file.lines.last_key_value();
            !file.library && last.is_some_and(|(&last, _)| last as usize == file.lines.len())
        });
        Sources {
            recording,
            code: whole
                .map(|(path, _)| (path.as_str(), OnceCell::new()))
                .collect(),
            definitions: OnceCell::new(),
            libraries: recording.kernels.iter().map(owner::library_of).collect(),
            stale: BTreeMap::new(),
            folder: std::env::current_dir()
                .ok()
                .filter(|folder| folder.parent().is_some()),
        }
    }

    pub fn code(&self, file: &str) -> Option<&Source> {
        Some(self.code.get(file)?.get_or_init(|| {
            let lines = self.recording.sources[file].lines.values();
            let text = lines.flat_map(|line| [line.as_str(), "\n"]).collect();
            Source::new(text, Language::of(file))
        }))
    }

    /// Of all the user's files that were recorded.
    pub fn definitions(&self) -> &Definitions {
        self.definitions.get_or_init(|| {
            let mut definitions = Definitions::default();
            let all = self.code.keys().filter_map(|file| self.code(file));
            all.for_each(|code| definitions.add(code));
            definitions
        })
    }

    pub fn program(&self, file: &str) -> Program<'_> {
        let others = self.code.keys().filter(|other| **other != file);
        let extension = Path::new(file).extension().unwrap_or_default();
        Program {
            defined: self.definitions(),
            other_files: others.filter_map(|it| Some(&**self.code(it)?)).collect(),
            is_header: !TRANSLATION_UNITS.iter().any(|it| extension == *it),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.recording.sources.keys().map(String::as_str)
    }

    pub fn code_at(&self, place: &Place) -> Option<(&Source, u32)> {
        let (file, line) = place.line()?;
        Some((self.code(file)?, line))
    }

    /// The place's file and line, unless it is plain that they cannot be edited.
    pub fn editable<'p>(&self, place: &'p Place) -> Result<(&'p str, u32), Shortfall> {
        let (file, line) = match place.line() {
            Some(at) => at,
            None if self.lacks_lineinfo(place) => return Err(Shortfall::NoLineInfo),
            None => return Err(Shortfall::InstalledLibrary),
        };
        match (self.recording.sources.get(file), self.stale.get(file)) {
            (Some(recorded), _) if recorded.library => Err(Shortfall::LibraryHeader),
            (_, Some(&line)) => Err(Shortfall::Stale(line)),
            _ => Ok((file, line)),
        }
    }

    /// The edits to the recorded text of a line, given all the operations of its file.
    pub fn fix(&self, place: &Place, operations: &Operations) -> Result<Fix, Shortfall> {
        let (file, line) = self.editable(place)?;
        let code = self.code(file).ok_or(Shortfall::NotRecorded)?;
        Ok(rewrite::fix(code, line, operations, &self.program(file)))
    }

    /// The binary that is older than the file, if there is one.
    pub fn older_binary(&self, file: &str) -> Option<&'a str> {
        self.recording.sources.get(file)?.newer_than.as_deref()
    }

    pub fn lines(&self, file: &str) -> Option<&'a BTreeMap<u32, String>> {
        Some(&self.recording.sources.get(file)?.lines)
    }

    pub fn text_at(&self, place: &Place) -> Option<&'a str> {
        let (file, line) = place.line()?;
        self.lines(file)?.get(&line).map(String::as_str)
    }

    pub fn path<'p>(&self, file: &'p str) -> &'p str {
        let inside = |folder| Path::new(file).strip_prefix(folder).ok()?.to_str();
        self.folder.as_ref().and_then(inside).unwrap_or(file)
    }

    /// The binary that holds the kernel.
    pub fn module(&self, kernel: &str) -> Option<&'a str> {
        let holder = self.recording.kernels.iter().find(|k| k.name == kernel);
        holder?.module.as_deref()
    }

    /// The library that the kernel with this index belongs to. `None` for the user's own.
    pub fn library(&self, kernel: usize) -> Option<&str> {
        self.libraries[kernel].as_deref()
    }

    /// Whether the place has no line, in code that the user could compile again.
    pub fn lacks_lineinfo(&self, place: &Place) -> bool {
        let Place::Code { kernel, .. } = place else {
            return false;
        };
        let holder = self
            .recording
            .kernels
            .iter()
            .position(|it| it.name == **kernel);
        holder.is_none_or(|index| self.library(index).is_none())
    }
}
