//! The small phrases that all formats share.

use crate::code::source;
use crate::model::{MemoryKind, ProxySpace, Recording, RunId, Scope, Word};
use serde::Serialize;
use std::fmt;

pub struct Note {
    pub label: &'static str,
    pub text: String,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.label, self.text)
    }
}

/// `text` with control and direction characters escaped, so that it shows as what it is.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unprintable(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

pub fn is_unprintable(c: char) -> bool {
    let marks = matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}');
    let breaks_or_turns = matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    marks || breaks_or_turns || (c.is_control() && c != '\t')
}

/// Indented, with nothing in its strings that a terminal would act on.
pub fn pretty_json(value: &impl Serialize) -> String {
    let text = serde_json::to_string_pretty(value).expect("all keys are strings");
    let mut escaped = String::with_capacity(text.len() + 1);
    for c in text.chars() {
        if c != '\n' && is_unprintable(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped + "\n"
}

pub fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some(_) => text.chars().take(most - 1).chain(['…']).collect(),
        None => text.to_owned(),
    }
}

/// Counts come from a file, so they may be anything.
pub fn sum(counts: impl IntoIterator<Item = u64>) -> u64 {
    counts.into_iter().fold(0, u64::saturating_add)
}

/// `12,345`
pub fn number(value: u64) -> String {
    let digits = value.to_string();
    let mut grouped = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            grouped.push(',');
        }
        grouped.push(digit);
    }
    grouped
}

/// `1.2M`, for estimates.
pub fn roughly(value: u64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    match units.into_iter().find(|unit| value as f64 >= unit.0) {
        Some((size, unit)) => format!("{:.1}{unit}", value as f64 / size),
        None => value.to_string(),
    }
}

/// Of a fraction from 0 to 1.
pub fn percent(part: f64) -> String {
    match part * 100.0 {
        percent @ 9.95.. => format!("{percent:.0}%"),
        percent => format!("{percent:.1}%"),
    }
}

/// `1 launch`, `2 launches`
pub fn count(value: impl TryInto<u64>, noun: &str) -> String {
    let value = value.try_into().unwrap_or(u64::MAX);
    let ending = match value {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", number(value))
}

/// `2 operations and 1 kernel`, without what there is none of.
pub fn counts(all: &[(usize, &str)]) -> String {
    let some = all.iter().filter(|it| it.0 > 0);
    list(some.map(|&(value, noun)| count(value, noun)), usize::MAX)
}

/// `a, b, c and 4 more`
pub fn list(items: impl IntoIterator<Item = String>, most: usize) -> String {
    let mut items: Vec<_> = items.into_iter().collect();
    if items.len() > most {
        let more = items.drain(most..).count();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
        None => String::new(),
    }
}

/// A sentence as a clause of a diagnostic: no capital, no full stop.
pub fn clause(sentence: &str) -> String {
    let mut clause = sentence.trim().to_owned();
    if clause.contains(". ") {
        return clause;
    }
    clause.truncate(clause.trim_end_matches('.').len());
    let first_word = clause.split(' ').next().unwrap_or_default();
    let is_plain_word = first_word.chars().skip(1).all(|c| c.is_ascii_lowercase());
    if let Some(first) = clause.get_mut(..1).filter(|_| is_plain_word) {
        first.make_ascii_lowercase();
    }
    clause
}

pub fn proxy_space(space: ProxySpace) -> &'static str {
    match space {
        ProxySpace::SharedCta => "the block's shared memory",
        ProxySpace::SharedCluster => "the cluster's shared memory",
        ProxySpace::Global => "global memory",
        ProxySpace::All => "all memory",
    }
}

/// Who shares a word at this scope.
pub fn parties(scope: Scope) -> &'static str {
    match scope {
        Scope::Block => "threads of one block",
        Scope::Cluster => "blocks of one cluster",
        Scope::Gpu => "different blocks",
        Scope::Sys => "the GPU and the CPU or another device",
    }
}

/// The variable that holds the word, in backticks. Other memory is described in several words.
pub fn variable(word: &Word) -> Option<String> {
    let name = &word.allocation.as_ref()?.name;
    let full = source::demangle(name);
    // A kernel's own variable is known by its last name.
    let short = full
        .rsplit_once(")::")
        .filter(|_| word.memory == MemoryKind::Shared);
    (!name.contains(' ')).then(|| format!("`{}`", short.map_or(&*full, |it| it.1)))
}

/// `byte 16 of allocation 3 (cuMemAlloc), which has 256 bytes, at 0x7f10`
pub fn word(word: &Word) -> String {
    let mut text = word.address.to_string();
    if let Some(allocation) = &word.allocation {
        let offset = number(word.address.0.saturating_sub(allocation.base.0));
        let name = variable(word).unwrap_or_else(|| allocation.name.clone());
        let size = count(allocation.bytes, "byte");
        text = match word.memory {
            MemoryKind::Shared => format!("the array at byte {offset} of {name}"),
            // A variable whose address is not known.
            _ if allocation.base.0 == 0 => format!("byte {offset} of {name}, which has {size}"),
            _ => format!("byte {offset} of {name}, which has {size}, at {text}"),
        };
    }
    text + match word.memory {
        MemoryKind::Device => "",
        MemoryKind::Managed => ", in managed memory",
        MemoryKind::Host => ", in host memory",
        MemoryKind::Peer => ", in memory that another device can reach",
        MemoryKind::Exported => ", in memory that another process can reach",
        MemoryKind::Multicast => ", in multicast memory",
        MemoryKind::Shared => ", in shared memory",
        MemoryKind::Unknown => ", in memory that the driver did not know",
    }
}

/// The input's label, or else the command and its process.
pub fn run(recording: &Recording, id: RunId) -> String {
    let Some(run) = recording.runs.get(id.0 as usize) else {
        return "a run".into();
    };
    run.label.clone().unwrap_or_else(|| {
        let command = shorten(&run.command.join(" "), 60);
        match (recording.runs.len(), command.is_empty()) {
            (1, _) => "the run".into(),
            (_, true) => format!("process {}", run.pid),
            (_, false) => format!("`{command}` (process {})", run.pid),
        }
    })
}

/// Keeps both ends, as a place ends in its line or offset.
pub fn cut_middle(text: &str, most: usize) -> String {
    let length = text.chars().count();
    if length <= most {
        return text.to_owned();
    }
    let tail = text.chars().skip(length - most / 2);
    shorten(text, most / 2).chars().chain(tail).collect()
}
