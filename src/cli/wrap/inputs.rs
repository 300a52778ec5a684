//! The input file: one input a line, split into words as a shell would, but never expanded.

use super::conf::Conf;
use super::text;
use crate::console;
use anyhow::{Context, bail, ensure};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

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
    let text = text::read(&conf.input_file).context("`input_file`")?;
    let file = conf.input_file.display();
    let lines = (1..).zip(text.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii));
    let lines = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with(b"#"));
    let mut inputs = Vec::new();
    for (number, line) in lines.take(conf.tests.unwrap_or(usize::MAX)) {
        let words = words(line, conf).with_context(|| format!("{file}:{number}"))?;
        text::warn_of_odd_spaces(&format!("{file}:{number}"), &String::from_utf8_lossy(line));
        let operator = |word: &&OsString| SHELL_OPERATORS.iter().any(|each| *word == each);
        if let Some(word) = words.iter().find(operator) {
            console::warning(format_args!(
                "{file}:{number}: {word:?} is passed as an argument, since no shell reads the line"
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

fn words(line: &[u8], conf: &Conf) -> anyhow::Result<Vec<OsString>> {
    let whole = OsStr::from_bytes(line);
    if conf.redirect && conf.folder.join(whole).exists() {
        return Ok(vec![whole.into()]);
    }
    match shlex::bytes::split(line) {
        Some(words) if !conf.redirect || words.len() == 1 => {
            Ok(words.into_iter().map(OsString::from_vec).collect())
        }
        // A file whose name has spaces or quotes, which is missing or is yet to be made.
        _ if conf.redirect => Ok(vec![whole.into()]),
        _ => bail!("the line has an open quote, or ends in a backslash"),
    }
}

fn shortened(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line);
    match line.char_indices().nth(LABEL_CHARS) {
        Some((end, _)) => format!("{}...", &line[..end]),
        None => line.into_owned(),
    }
}
