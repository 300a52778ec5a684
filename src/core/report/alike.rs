//! Reasons that differ only in a name or a number, said once. A job can overlap hundreds of pairs of
//! kernels, and each pair has its own reason.

use super::data::Report;
use super::words;
use std::collections::{BTreeMap, BTreeSet};

/// How many of the names or numbers that differ are shown.
const SHOWN: usize = 2;

/// Words and values in turn, starting and ending with words. A value is a number, or in backticks.
fn pieces(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while let Some((start, end)) = first_value(text) {
        pieces.extend([&text[..start], &text[start..end]]);
        text = &text[end..];
    }
    pieces.push(text);
    pieces
}

fn first_value(text: &str) -> Option<(usize, usize)> {
    let mut before = ' ';
    let start = text.find(|c: char| {
        let starts_word = " (".contains(std::mem::replace(&mut before, c));
        c == '`' || (starts_word && c.is_ascii_digit())
    })?;
    let rest = &text[start..];
    let length = match rest.strip_prefix('`') {
        Some(name) => name.find('`')? + 2,
        None => {
            let word = rest.split(' ').next()?;
            word.trim_end_matches(|c: char| !c.is_alphanumeric()).len()
        }
    };
    Some((start, start + length))
}

/// What alike reasons have in common. With `--all` each stands alone.
pub fn key<'t>(report: &Report, reason: &'t str) -> Vec<&'t str> {
    match report.options.all {
        true => vec![reason],
        false => pieces(reason).into_iter().step_by(2).collect(),
    }
}

/// One clause for each group of alike reasons, in the order of their first.
pub fn merge<'t>(report: &Report, reasons: impl IntoIterator<Item = &'t str>) -> Vec<String> {
    let mut groups: Vec<Vec<Vec<&str>>> = Vec::new();
    let mut numbers = BTreeMap::new();
    for reason in reasons {
        let number = *numbers.entry(key(report, reason)).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[number].push(pieces(reason));
    }
    let clause = |group: &Vec<Vec<&str>>| {
        let piece = |at: usize| one_of(group.iter().map(|pieces| pieces[at]).collect());
        words::clause(&String::from_iter((0..group[0].len()).map(piece)))
    };
    groups.iter().map(clause).collect()
}

fn one_of(values: BTreeSet<&str>) -> String {
    let shown = Vec::from_iter(values.iter().copied().take(SHOWN));
    match values.len() - shown.len() {
        0 => shown.join(" or "),
        more if shown[0].starts_with('`') => format!("{} or {more} more", shown.join(", ")),
        _ => format!("{}, …", shown.join(", ")),
    }
}
