//! Puts many sources into one translation unit, each in a namespace of its own. Reading the headers
//! costs nvcc far more than a small program does, and nvdisasm is as slow to start.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

pub struct Unit {
    pub file: PathBuf,
    pub sources: Vec<PathBuf>,
}

/// Only sources with the same directives share a unit, so none sees a header or a macro that it lacks.
/// A source that is like no other is its own unit. The rest are written into `folder`.
pub fn units(sources: &[PathBuf], folder: &Path) -> Vec<Unit> {
    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for source in sources {
        let group = alike.entry(directives(source)).or_default();
        group.push(source.clone());
    }
    let unit = |(directives, sources): (Vec<String>, Vec<PathBuf>)| Unit {
        file: match &sources[..] {
            [only] => only.clone(),
            _ => write(&directives, &sources, folder),
        },
        sources,
    };
    alike.into_iter().map(unit).collect()
}

fn directives(source: &Path) -> Vec<String> {
    let text = fs::read_to_string(source).unwrap();
    let wanted = |line: &str| {
        let quoted = line
            .strip_prefix("#include \"")
            .and_then(|it| it.split('"').next());
        match quoted
            .map(|name| source.with_file_name(name))
            .filter(|it| it.exists())
        {
            Some(beside) => Some(format!("#include {beside:?}")),
            None => {
                (line.starts_with("#include") || line.starts_with("#define")).then(|| line.into())
            }
        }
    };
    text.lines().map(str::trim).filter_map(wanted).collect()
}

fn write(directives: &[String], sources: &[PathBuf], folder: &Path) -> PathBuf {
    // Headers must be read outside the namespaces. Their guards then empty the sources' own `#include`s.
    let headers = directives.iter().filter(|it| it.starts_with("#include"));
    let mut text = String::from_iter(headers.map(|line| format!("{line}\n")));
    // The name follows the sources' text, since a cache of what is compiled looks only at this file.
    let mut hasher = DefaultHasher::new();
    for (index, source) in sources.iter().enumerate() {
        text += &format!("namespace source_{index}_ {{\n#include {source:?}\n}}\n");
        (source, fs::read(source).unwrap()).hash(&mut hasher);
    }
    let file = folder.join(format!("unit-{:x}.cu", hasher.finish()));
    let draft = tempfile::NamedTempFile::new_in(folder).unwrap();
    fs::write(&draft, text).unwrap();
    draft.persist(&file).unwrap();
    file
}

impl Unit {
    /// The index of the source that a kernel of this mangled name is from.
    pub fn source_of(&self, kernel: &str) -> usize {
        if self.sources.len() == 1 {
            return 0;
        }
        let (_, rest) = kernel.split_once("source_").expect(kernel);
        rest.split_once('_').unwrap().0.parse().unwrap()
    }
}

/// A demangled name, without the namespace that it has in a unit.
#[allow(dead_code, reason = "only some of the test programs compare names")]
pub fn without_namespace(name: &str) -> String {
    let mut parts = name.split("source_");
    let first = parts.next().unwrap_or_default();
    let rest = parts.map(|part| part.split_once("_::").map_or(part, |it| it.1));
    [first].into_iter().chain(rest).collect()
}
