//! A source file on disk, and its diff in the form that `git apply` takes.

use super::rewrite::{self, Language, Source, TextEdit};
use super::shortfall::Shortfall;
use crate::code::source;
use crate::model::Recording;
use similar::TextDiff;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

pub struct File {
    /// Relative to the root.
    pub path: PathBuf,
    /// The byte-order mark, if there is one. It stays first, whatever happens to the first line.
    mark: String,
    pub code: Source,
    /// It is not UTF-8, so each of its bytes was read as one character.
    bytewise: bool,
}

impl File {
    /// The file under `root` that is, byte for byte, the one that was recorded as `name`.
    pub fn open(recording: &Recording, name: &str, root: &Path) -> Result<File, Shortfall> {
        let hash = recording
            .sources
            .get(name)
            .and_then(|file| file.sha256.as_ref());
        let hash = hash.ok_or(Shortfall::NotRecorded)?;
        let root = root
            .canonicalize()
            .map_err(|_| Shortfall::NotFound(root.into()))?;
        let mut reason = None;
        // A recording from another machine or checkout names the file under some other folder.
        let parts: Vec<_> = Path::new(name).components().collect();
        let tails = (0..parts.len()).map(|skipped| &parts[skipped..]);
        let tails =
            tails.filter(|tail| tail.iter().all(|part| matches!(part, Component::Normal(_))));
        let recorded = root.join(name);
        let tails = tails.map(|tail| root.join(PathBuf::from_iter(tail)));
        let candidates = [recorded.clone()].into_iter().chain(tails);
        for candidate in candidates.filter_map(|path| path.canonicalize().ok()) {
            let Ok(path) = candidate.strip_prefix(&root) else {
                continue;
            };
            match read(&candidate) {
                Ok(bytes) if source::sha256_hex(&bytes) == *hash => {
                    return Ok(File::new(path, name, bytes));
                }
                Ok(_) => reason.get_or_insert(Shortfall::Changed),
                Err(shortfall) => reason.get_or_insert(shortfall),
            };
            if recorded.canonicalize().is_ok_and(|it| it == candidate) {
                break;
            }
        }
        Err(reason.unwrap_or_else(|| outside(&root, &recorded)))
    }

    fn new(path: &Path, name: &str, bytes: Vec<u8>) -> File {
        let text = String::from_utf8(bytes);
        let bytewise = text.is_err();
        let mut mark =
            text.unwrap_or_else(|it| it.into_bytes().into_iter().map(char::from).collect());
        let text = mark.split_off(mark.len() - mark.trim_start_matches('\u{feff}').len());
        File {
            path: path.to_owned(),
            mark,
            code: Source::new(text, Language::of(name)),
            bytewise,
        }
    }

    /// The diff, and the file as it is after that.
    pub fn edit(&self, edits: &[TextEdit]) -> [Vec<u8>; 2] {
        let old = &self.code.text;
        let new = rewrite::apply(old, 0..old.len(), edits);
        let [old, new] = [old, &new].map(|text| self.mark.clone() + text);
        // As for git, only a line feed ends a line.
        let lines = [&old, &new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let [a, b] = ["a/", "b/"].map(|side| quoted(side, &self.path));
        // After a `diff --git` line, git would take the paths from the top of the repository.
        let mut text = format!("--- {a}\n+++ {b}\n");
        let diff = TextDiff::from_slices(&lines[0], &lines[1]);
        for hunk in diff.unified_diff().iter_hunks() {
            text += &format!("{}\n", hunk.header());
            for change in hunk.iter_changes() {
                text += &format!("{}{}", change.tag(), change.value());
                if !change.value().ends_with('\n') {
                    text += "\n\\ No newline at end of file\n";
                }
            }
        }
        [&text, &new].map(|text| match self.bytewise {
            true => text.chars().map(|c| c as u8).collect(),
            false => text.as_bytes().to_vec(),
        })
    }
}

/// Says where to apply the diff instead: at the top of the file's repository, or else in the
/// nearest folder that holds both.
fn outside(root: &Path, file: &Path) -> Shortfall {
    let file = file.canonicalize().unwrap_or_default();
    let folders = || file.ancestors().skip(1);
    let repository = folders().find(|folder| folder.join(".git").exists());
    let shared = folders().find(|folder| root.starts_with(folder) && folder.parent().is_some());
    let root = root.to_owned();
    match repository.or(shared).or(file.parent()).map(Path::to_owned) {
        Some(better) => Shortfall::OutsideRoot { root, better },
        None => Shortfall::NotFound(root),
    }
}

fn read(path: &Path) -> Result<Vec<u8>, Shortfall> {
    let unreadable = |error: std::io::Error| Shortfall::Unreadable(error.kind());
    let metadata = path.metadata().map_err(unreadable)?;
    if !metadata.is_file() || metadata.len() > source::MAX_SOURCE_BYTES {
        return Err(Shortfall::NotSource);
    }
    std::fs::read(path).map_err(unreadable)
}

/// A path as git writes it: in C's quotes and escapes if it holds anything unusual.
fn quoted(side: &str, path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes();
    let escaped = bytes.iter().map(|&byte| match byte {
        b'"' | b'\\' => format!("\\{}", char::from(byte)),
        b' '..=b'~' => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    });
    match escaped.collect::<String>() {
        name if name.contains([' ', '\\']) => format!("\"{side}{name}\""),
        name => format!("{side}{name}"),
    }
}
