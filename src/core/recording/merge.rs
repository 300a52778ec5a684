//! Many recordings as one. Facts are put side by side, never intersected, so what one run needed
//! stays needed.
//!
//! Recordings of different versions of a program are merged too, and each difference is returned as
//! a [`Conflict`] for the caller to refuse or to note. A rebuild can go unseen only where the kernel
//! is compiled at run time from an unchanged source file, which looks like a new specialisation.

use crate::model::{GapCause, Kernel, Recording, RunId, SourceFile};
use std::collections::{BTreeMap, BTreeSet, HashMap};

#[derive(Debug, Default)]
pub struct Merged {
    pub recording: Recording,
    pub conflicts: Vec<Conflict>,
}

impl Merged {
    /// For where refusing the conflicts would lose a run.
    pub fn noting_conflicts(mut self) -> Recording {
        if let Some(run) = self.recording.runs.last_mut() {
            let note = |conflict| format!("Different builds are mixed: {conflict}.");
            run.notes.extend(self.conflicts.iter().map(note));
        }
        self.recording
    }
}

/// Evidence that two recordings are of different versions of a program.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Conflict {
    #[error("{file} changed between {} and {}", parts[0], parts[1])]
    Source { file: String, parts: [String; 2] },
    #[error("{} and {} hold different builds of kernel {kernel}", parts[0], parts[1])]
    Build { kernel: String, parts: [String; 2] },
}

/// Each part comes with a name for messages. Runs keep their order.
pub fn merge(parts: impl IntoIterator<Item = (String, Recording)>) -> Merged {
    let mut merger = Merger::default();
    for (name, part) in parts {
        merger.add(&name, part);
    }
    merger.finish()
}

#[derive(Default)]
struct Merger {
    merged: Merged,
    /// By kernel name: its places in the merged recording, with the part that brought each.
    kernels: HashMap<String, Vec<(usize, String)>>,
    /// By path: the part that gave the file its hash.
    hashed_by: HashMap<String, String>,
    changed_files: BTreeSet<String>,
}

impl Merger {
    fn add(&mut self, name: &str, part: Recording) {
        self.compare_builds(name, &part);
        let first_run = self.merged.recording.runs.len() as u32;
        self.merged.recording.runs.extend(part.runs);
        for mut kernel in part.kernels {
            let facts = kernel.facts.iter_mut().map(|facts| &mut facts.run);
            for run in facts.chain(kernel.gaps.iter_mut().map(|gap| &mut gap.run)) {
                *run = RunId(run.0 + first_run);
            }
            self.add_kernel(name, kernel);
        }
        for (path, file) in part.sources {
            self.add_source(name, path, file);
        }
    }

    fn add_kernel(&mut self, part: &str, kernel: Kernel) {
        let kernels = &mut self.merged.recording.kernels;
        let namesakes = self.kernels.entry(kernel.name.clone()).or_default();
        // Facts name sites and classes by number, so they move only between equal graphs.
        let same = |known: &Kernel| {
            (&known.build, known.code, known.arch) == (&kernel.build, kernel.code, kernel.arch)
                && known.graph == kernel.graph
        };
        match namesakes.iter().find(|(index, _)| same(&kernels[*index])) {
            Some((index, _)) => {
                let known = &mut kernels[*index];
                known.facts.extend(kernel.facts);
                known.gaps.extend(kernel.gaps);
                known.launched_from = known.launched_from.take().or(kernel.launched_from);
            }
            None => {
                namesakes.push((kernels.len(), part.to_owned()));
                kernels.push(kernel);
            }
        }
    }

    fn add_source(&mut self, part: &str, path: String, file: SourceFile) {
        let sources = &mut self.merged.recording.sources;
        let known = sources.entry(path.clone()).or_insert_with(|| SourceFile {
            library: file.library,
            ..SourceFile::default()
        });
        for copy in &file.hidden_copies {
            if !known.hidden_copies.contains(copy) {
                known.hidden_copies.push(copy.clone());
            }
        }
        known.newer_than = known.newer_than.take().or(file.newer_than);
        if known.sha256.is_none() && file.sha256.is_some() {
            known.sha256.clone_from(&file.sha256);
            self.hashed_by.insert(path.clone(), part.to_owned());
        }
        if file.sha256.is_none() || file.sha256 == known.sha256 {
            known.lines.extend(file.lines);
        } else if self.changed_files.insert(path.clone()) {
            let parts = [self.hashed_by[&path].clone(), part.to_owned()];
            (self.merged.conflicts).push(Conflict::Source { file: path, parts });
        }
    }

    /// One process may hold many builds under one name, and each input may launch other ones. So two
    /// parts conflict over a name only if they have no build of it in common.
    fn compare_builds(&mut self, name: &str, part: &Recording) {
        let mut by_name: BTreeMap<&str, Vec<&Kernel>> = BTreeMap::new();
        for kernel in &part.kernels {
            by_name.entry(&kernel.name).or_default().push(kernel);
        }
        let merged = &self.merged.recording;
        for (kernel_name, new) in by_name {
            let known = self.kernels.get(kernel_name).into_iter().flatten();
            let mut pairs = known.flat_map(|(index, from)| {
                new.iter()
                    .map(move |new| (&merged.kernels[*index], from, *new))
            });
            if pairs.clone().any(|(old, _, new)| old.build == new.build) {
                continue;
            }
            if let Some((_, from, _)) = pairs.find(|(old, _, new)| rebuilt(old, merged, new, part))
            {
                self.merged.conflicts.push(Conflict::Build {
                    kernel: crate::code::source::demangle(kernel_name),
                    parts: [from.clone(), name.to_owned()],
                });
            }
        }
    }

    fn finish(mut self) -> Merged {
        let recording = &mut self.merged.recording;
        // No version of such a file fits every line number, so nothing may patch it.
        for (path, file) in &mut recording.sources {
            if self.changed_files.contains(path) {
                file.sha256 = None;
            }
        }
        crate::code::copies::account_for_merge(recording);
        // A kernel that one input never launched is judged on the inputs that did.
        for kernel in &mut recording.kernels {
            if !kernel.facts.is_empty() {
                (kernel.gaps).retain(|gap| gap.cause != GapCause::NeverLaunched);
            }
        }
        self.merged
    }
}

/// Whether two builds with one name are versions of one kernel.
fn rebuilt(old: &Kernel, old_in: &Recording, new: &Kernel, new_in: &Recording) -> bool {
    let unread = old.graph.sites.is_empty() || new.graph.sites.is_empty();
    // One binary holds other code for another GPU, or for the other recorder.
    if unread || (old.arch, old.code) != (new.arch, new.code) {
        return false;
    }
    if old.module.is_some() && old.module == new.module {
        return true;
    }
    let (old_files, new_files) = (outermost_files(old), outermost_files(new));
    if old_files.is_empty() || new_files.is_empty() {
        // Nothing shows that they are unrelated, or made from the same text.
        return true;
    }
    let mut shared = old_files.intersection(&new_files);
    if old.module.is_some() || new.module.is_some() {
        return shared.next().is_some();
    }
    // Compiled at run time: specialisations, if the file's hash can tell when it changed.
    let hashed = |recording: &Recording, path: &str| {
        (recording.sources.get(path)).is_some_and(|file| file.sha256.is_some())
    };
    shared.any(|path| !hashed(old_in, path) || !hashed(new_in, path))
}

fn outermost_files(kernel: &Kernel) -> BTreeSet<&str> {
    let frames = (kernel.graph.sites.iter()).filter_map(|site| site.origin.frames.last());
    frames.map(|frame| &*frame.file).collect()
}
