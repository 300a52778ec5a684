//! The input file: one input a line, split into words as a shell would, but never expanded.

use super::conf::{self, Conf};
use crate::console;
use anyhow::{Context, bail, ensure};
use std::ffi::OsString;

const SHELL_OPERATORS: &[&str] = &["<", ">", ">>", "|", "&&", ";", "2>&1"];
const LABEL_CHARS: usize = 60;

pub struct Input {
    /// "input 2 (--size 64)".
    pub label: String,
    /// Under `redirect`, exactly one: the file.
    pub words: Vec<OsString>,
}

/// Blank lines and comments are not inputs, and do not count towards `tests`.
pub fn read(conf: &Conf) -> anyhow::Result<Vec<Input>> {
    let text = conf::read_text(&conf.input_file).context("`input_file`")?;
    let file = conf.input_file.display();
    let lines = text.lines().flat_map(|line| line.split('\r'));
    let lines = (1..).zip(lines.map(str::trim_ascii));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
    let mut inputs = Vec::new();
    for (number, line) in lines.take(conf.tests.unwrap_or(usize::MAX)) {
        let place = format!("{file}:{number}");
        conf::ensure_text(&place, line)?;
        conf::warn_of_odd_spaces(&place, line);
        let words = words(line, conf).with_context(|| place.clone())?;
        let operator = |word: &&OsString| SHELL_OPERATORS.iter().any(|each| *word == each);
        if let Some(word) = words.iter().find(operator) {
            console::warning(format_args!(
                "{place}: {word:?} is passed as an argument, since no shell reads the line"
            ));
        }
        let label = format!("input {} ({})", inputs.len() + 1, shortened(line));
        inputs.push(Input { label, words });
    }
    ensure!(!inputs.is_empty(), "`input_file` {file} holds no input");
    if let Some(tests) = conf.tests.filter(|tests| *tests > inputs.len()) {
        let found = console::counted(inputs.len(), "input");
        console::warning(format_args!("`tests` is {tests}, and {file} holds {found}"));
    }
    Ok(inputs)
}

fn words(line: &str, conf: &Conf) -> anyhow::Result<Vec<OsString>> {
    if conf.redirect && conf.folder.join(line).exists() {
        return Ok(vec![line.into()]);
    }
    match shlex::split(line) {
        Some(words) if !conf.redirect || words.len() == 1 => {
            Ok(words.into_iter().map(OsString::from).collect())
        }
        // A file whose name has spaces or quotes, which is missing or is yet to be made.
        _ if conf.redirect => Ok(vec![line.into()]),
        _ => bail!("the line has an open quote, or ends in a backslash"),
    }
}

fn shortened(line: &str) -> String {
    match line.char_indices().nth(LABEL_CHARS) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line.to_owned(),
    }
}
