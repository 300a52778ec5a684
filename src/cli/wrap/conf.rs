//! `conf.yaml`, with the published wrapper's keys. Every error names its key.

use crate::console;
use anyhow::{Context, anyhow, bail, ensure};
use scope_advice_core::code::source;
use scope_advice_core::config::{BadValue, Seconds, Switch};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_norway::{Mapping, Value};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

const MAX_BYTES: u64 = 16 << 20;

const KEYS: &[&str] = &[
    "cmd",
    "args",
    "input_file",
    "tests",
    "redirect",
    "prolog",
    "kernels",
    "timeout",
];

pub const HELP: &str = "\
Example of a conf.yaml, with every key (only the first two are required):
  cmd: ./app              # the program
  input_file: inputs.txt  # one input a line, as further arguments
  args: --check           # arguments for every run
  tests: 10               # use only so many inputs
  redirect: false         # if true, each line names a file for stdin
  prolog: false           # if true, `bash ./prolog.sh LINE` sets each input up
  kernels: [scan, sum]    # record only these kernels
  timeout: 2m             # kill an input's run after this long";

#[derive(Debug, PartialEq)]
pub struct Conf {
    /// Where the file lies. Programs run here, and relative paths start here.
    pub folder: PathBuf,
    /// `cmd` and then `args`. Never empty. A program in `folder` goes before one on `PATH`.
    pub command: Vec<String>,
    pub input_file: PathBuf,
    pub tests: Option<usize>,
    pub redirect: bool,
    pub prolog: bool,
    pub kernels: Vec<String>,
    pub timeout: Option<Duration>,
}

impl Conf {
    pub fn read(path: &Path) -> anyhow::Result<Conf> {
        let text = read_text(path)?;
        let folder = path.parent().filter(|folder| *folder != Path::new(""));
        Conf::parse(&text, folder.unwrap_or(Path::new(".")))
            .with_context(|| path.display().to_string())
    }

    fn parse(text: &str, folder: &Path) -> anyhow::Result<Conf> {
        let entries = Entries::parse(text)?;
        let missing = |key, meaning| anyhow!("`{key}` is missing or empty: it names {meaning}");
        let mut command = match entries.0.get("cmd") {
            Some(Entry::One(program)) if folder.join(program).is_file() => vec![program.clone()],
            _ => entries.words("cmd")?,
        };
        if command.first().is_none_or(String::is_empty) {
            return Err(missing("cmd", "the program"));
        }
        if !command[0].contains('/') && folder.join(&command[0]).is_file() {
            command[0].insert_str(0, "./");
        }
        command.extend(entries.words("args")?);
        let input_file = (entries.one("input_file")?)
            .ok_or_else(|| missing("input_file", "a file with one input a line"))?;
        let tests = entries.one("tests")?.map(|text| {
            let count = text.parse().ok().filter(|count| *count > 0);
            count.with_context(|| format!("`tests` is {text:?}: expected a number from 1"))
        });
        let timeout: Option<Seconds> = entries.value("timeout")?;
        Ok(Conf {
            folder: folder.into(),
            command,
            input_file: folder.join(input_file),
            tests: tests.transpose()?,
            redirect: entries.value("redirect")? == Some(Switch(true)),
            prolog: entries.value("prolog")? == Some(Switch(true)),
            kernels: entries.list("kernels"),
            timeout: timeout.and_then(Seconds::limit),
        })
    }
}

pub fn read_text(path: &Path) -> anyhow::Result<String> {
    source::read_text(path, MAX_BYTES).with_context(|| format!("cannot read {}", path.display()))
}

/// What could not be decoded does no harm in a comment, but must not reach the program.
pub fn ensure_text(place: &str, text: &str) -> anyhow::Result<()> {
    ensure!(
        !text.contains([char::REPLACEMENT_CHARACTER, '\0', '\x1a']),
        "{place} is not UTF-8: save the file as UTF-8 text"
    );
    Ok(())
}

/// Text pasted from a page or a chat may hold these, and they do not part words.
pub fn warn_of_odd_spaces(place: &str, text: &str) {
    if let Some(space) = text.chars().find(|c| c.is_whitespace() && !c.is_ascii()) {
        let code = u32::from(space);
        console::warning(format_args!(
            "{place}: U+{code:04X} looks like a space, but does not separate arguments"
        ));
    }
}

/// The parser's time grows with the square of their depth.
const MOST_BRACKETS: usize = 2000;

enum Entry {
    One(String),
    List(Vec<String>),
}

/// The keys that have a value. Scalars keep their spelling, so that `1.50` and `0x10` reach the
/// program as they were written.
struct Entries(BTreeMap<String, Entry>);

impl Entries {
    fn parse(text: &str) -> anyhow::Result<Entries> {
        ensure!(
            text.matches(['[', '{']).count() <= MOST_BRACKETS,
            "it opens more than {MOST_BRACKETS} brackets; a value is one text, or one list of them"
        );
        let shapes = match serde_norway::from_str(text).context("not valid YAML")? {
            Value::Mapping(shapes) => shapes,
            Value::Null => return Ok(Entries(BTreeMap::new())),
            _ => bail!("expected lines of `key: value`, such as `cmd: ./app`"),
        };
        for key in shapes.keys() {
            ensure!(
                key.as_str().is_some_and(|key| KEYS.contains(&key)),
                "unknown key `{}`; the keys are {}",
                serde_norway::to_string(key)?.trim_end(),
                KEYS.join(", ")
            );
        }
        let entries = serde_norway::Deserializer::from_str(text).deserialize_map(Shaped(shapes))?;
        for key in entries.0.keys() {
            for value in entries.list(key) {
                ensure_text(&format!("`{key}`"), &value)?;
            }
        }
        Ok(entries)
    }

    fn list(&self, key: &str) -> Vec<String> {
        match self.0.get(key) {
            None => Vec::new(),
            Some(Entry::One(text)) => vec![text.clone()],
            Some(Entry::List(texts)) => texts.clone(),
        }
    }

    /// A list as it is, or a string split as a shell would.
    fn words(&self, key: &str) -> anyhow::Result<Vec<String>> {
        match self.0.get(key) {
            Some(Entry::One(line)) => {
                warn_of_odd_spaces(&format!("`{key}`"), line);
                shlex::split(line)
                    .with_context(|| format!("`{key}` has an open quote, or ends in a backslash"))
            }
            _ => Ok(self.list(key)),
        }
    }

    fn one(&self, key: &str) -> anyhow::Result<Option<&str>> {
        match self.0.get(key) {
            None => Ok(None),
            Some(Entry::One(text)) => Ok(Some(text.trim()).filter(|text| !text.is_empty())),
            Some(Entry::List(_)) => bail!("`{key}` is a list: expected one value"),
        }
    }

    fn value<T: FromStr<Err = BadValue>>(&self, key: &str) -> anyhow::Result<Option<T>> {
        let parse = |text: &str| {
            (text.parse()).map_err(|problem| anyhow!("`{key}` is {text:?}: {problem}"))
        };
        self.one(key)?.map(parse).transpose()
    }
}

/// A second reading, which knows from the first which values are lists. Only a reader that asks for
/// a string gets a scalar's own spelling.
struct Shaped(Mapping);

impl<'de> Visitor<'de> for Shaped {
    type Value = Entries;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("keys and values")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entries, A::Error> {
        let mut entries = BTreeMap::new();
        while let Some(key) = map.next_key::<String>()? {
            let entry = match self.0.get(&key) {
                None | Some(Value::Null) => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
                Some(Value::Sequence(_)) => Entry::List(map.next_value()?),
                Some(_) => Entry::One(map.next_value()?),
            };
            entries.insert(key, entry);
        }
        Ok(Entries(entries))
    }
}
