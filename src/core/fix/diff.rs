//! The advice for many lines as one unified diff.
//!
//! Advice that is left alone leaves its line stronger than it need be, so the rest is still valid.

use super::file::File;
use super::rewrite::{self, TextEdit};
use super::shortfall::Shortfall;
use super::sources::Sources;
use crate::model::{Confidence, Place, Verdict};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Diff<'p> {
    /// Bytes, as a source file need not be UTF-8.
    pub bytes: Vec<u8>,
    /// Each file that it changes, relative to the root, as it is afterwards.
    pub files: Vec<(PathBuf, Vec<u8>)>,
    /// How many lines it edits.
    pub edited: usize,
    pub left_alone: Vec<(&'p Place, Shortfall)>,
    pub requires: BTreeSet<&'static str>,
}

/// A place to edit, its line's number, and the advice that it gets.
type Line<'p> = (&'p Place, u32, Confidence);

impl<'p> Diff<'p> {
    /// Gives each of `places` the advice of its own confidence, which is `set` or safe. Paths are
    /// relative to `root`, and files outside it are left alone.
    pub fn new(
        sources: &Sources,
        verdicts: &[Verdict],
        places: &BTreeMap<&'p Place, Confidence>,
        set: Confidence,
        root: &Path,
    ) -> Diff<'p> {
        let mut diff = Diff::default();
        let mut by_name: BTreeMap<&str, Vec<Line>> = BTreeMap::new();
        for (&place, &confidence) in places {
            match sources.editable(place) {
                Ok((name, line)) => by_name
                    .entry(name)
                    .or_default()
                    .push((place, line, confidence)),
                Err(shortfall) => diff.left_alone.push((place, shortfall)),
            }
        }
        let mut files: BTreeMap<PathBuf, (File, &str, Vec<Line>)> = BTreeMap::new();
        for (name, lines) in by_name {
            match File::open(sources.recording, name, root) {
                Ok(file) => {
                    let path = file.path.clone();
                    let (.., known) = files.entry(path).or_insert((file, name, Vec::new()));
                    known.extend(lines);
                }
                Err(shortfall) => diff.leave(&lines, shortfall),
            }
        }
        for (file, name, lines) in files.values() {
            if has_other_name(sources, verdicts, name, &root.join(&file.path)) {
                diff.leave(lines, Shortfall::TwoPaths);
                continue;
            }
            let [safe, mut operations] = [Confidence::Safe, set]
                .map(|set| rewrite::operations(sources.recording, verdicts, name, set));
            for (_, line, _) in lines.iter().filter(|line| line.2 == Confidence::Safe) {
                operations.extend(safe.get(line).map(|own| (*line, own.clone())));
            }
            let (program, mut edits) = (sources.program(name), Vec::new());
            for &(place, line, _) in lines {
                let fix = rewrite::fix(&file.code, line, &operations, &program);
                let own = fix.guarded(&file.code);
                if own.iter().any(|edit| clashes(edit, &edits)) {
                    diff.left_alone.push((place, Shortfall::Overlap));
                    continue;
                }
                edits.extend(own);
                edits = rewrite::in_order(edits);
                diff.edited += usize::from(!fix.edits.is_empty());
                diff.requires.extend(fix.requires);
                for why in fix.shortfalls {
                    diff.left_alone.push(match fix.edits.is_empty() {
                        true => (place, why),
                        false => (place, Shortfall::InPart(why.into())),
                    });
                }
            }
            if !edits.is_empty() {
                let [hunks, edited] = file.edit(&edits);
                diff.bytes.extend(hunks);
                diff.files.push((file.path.clone(), edited));
            }
        }
        diff
    }

    fn leave(&mut self, lines: &[Line<'p>], why: Shortfall) {
        self.left_alone
            .extend(lines.iter().map(|line| (line.0, why.clone())));
    }
}

/// Two lines may share an edit, of a declaration or an `#include`. That is no clash.
fn clashes(edit: &TextEdit, sorted: &[TextEdit]) -> bool {
    let next = sorted.partition_point(|other| other.span.end <= edit.span.start);
    sorted
        .get(next)
        .is_some_and(|other| other != edit && other.span.start < edit.span.end)
}

/// Whether some other path of the recording leads to the same file, whose verdicts could differ.
fn has_other_name(sources: &Sources, verdicts: &[Verdict], name: &str, path: &Path) -> bool {
    let recorded = &sources.recording.sources;
    let real = |path: &Path| path.canonicalize().ok();
    recorded.iter().any(|(other, file)| {
        other != name
            && file.sha256 == recorded[name].sha256
            && verdicts.iter().any(|it| it.place.file() == Some(other))
            && (real(other.as_ref()).zip(real(path))).is_none_or(|(other, own)| other == own)
    })
}
