//! Findings that the user has set aside, by a comment or in a baseline.
//!
//! A suppressed line stays as it is written. That is stronger than was advised, so the other advice
//! still holds.

use super::anchor::{Anchor, Anchors};
use super::baseline::Baseline;
use super::words;
use crate::fix::Sources;
use crate::model::{Findings, Place, Status};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

const MARKER: &str = "scope-advice:";
pub const ADVICE_WORD: &str = "ignore";
pub const RACE_WORD: &str = "ignore-race";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum By {
    Comment,
    Baseline,
}

pub struct Suppressed {
    pub advice: BTreeMap<Place, By>,
    /// One for each race.
    pub races: Vec<Option<By>>,
}

impl Suppressed {
    pub fn find(findings: &Findings, sources: &Sources, baseline: &Baseline) -> Suppressed {
        let anchors = Anchors::new(sources);
        let find = |all: &BTreeSet<Anchor>| {
            BTreeSet::from_iter(all.iter().flat_map(|it| anchors.find(it)))
        };
        let known_advice = find(&baseline.advice);
        let known_races = Vec::from_iter(baseline.races.iter().map(find));
        let by = |commented: bool, known: bool| match commented {
            true => Some(By::Comment),
            false => known.then_some(By::Baseline),
        };
        let advised = findings.verdicts.iter().filter(|v| !v.advice.is_empty());
        let advice = advised.filter_map(|verdict| {
            let place = &verdict.place;
            let commented = has_comment(sources, place, ADVICE_WORD);
            Some((place.clone(), by(commented, known_advice.contains(place))?))
        });
        let races = findings.races.iter().map(|race| {
            let commented = race.places().any(|it| has_comment(sources, it, RACE_WORD));
            let is_known = |places: &BTreeSet<Place>| race.places().all(|it| places.contains(it));
            by(commented, known_races.iter().any(is_known))
        });
        Suppressed {
            advice: advice.collect(),
            races: races.collect(),
        }
    }

    pub fn leave_out(&self, findings: &Findings) -> Findings {
        let mut rest = findings.clone();
        let mut races = self.races.iter();
        rest.races
            .retain(|_| races.next().is_some_and(Option::is_none));
        for verdict in &mut rest.verdicts {
            if self.advice.contains_key(&verdict.place) {
                verdict.advice.clear();
                if verdict.status == Status::Advice {
                    verdict.status = Status::Needed;
                }
            }
        }
        rest
    }
}

/// What to write instead, if a comment at the place names this tool and does not have the word.
pub fn correction(sources: &Sources, place: &Place, word: &str) -> Option<String> {
    const NAME: &[u8] = b"scopeadvice";
    let names_us = |comment: &&str| {
        let mut letters = comment.to_ascii_lowercase().into_bytes();
        letters.retain(u8::is_ascii_lowercase);
        (letters.windows(NAME.len()))
            .any(|part| strsim::generic_damerau_levenshtein(part, NAME) <= 2)
    };
    let comment = comments(sources, place).into_iter().find(names_us)?;
    let comment = words::shorten(comment.lines().next()?.trim(), 60);
    (!has_comment(sources, place, word))
        .then(|| format!("`{comment}` does not suppress this: write `{MARKER} {word}`"))
}

fn has_comment(sources: &Sources, place: &Place, word: &str) -> bool {
    let comments = comments(sources, place).into_iter();
    let mut directions = comments.flat_map(|comment| comment.split(MARKER).skip(1));
    let ends_word = |c: char| !c.is_alphabetic() && c != '-';
    directions.any(|rest| rest.trim_start().split(ends_word).next() == Some(word))
}

/// Those on the line, and on the lines of comment just above it.
fn comments<'s>(sources: &'s Sources, place: &Place) -> Vec<&'s str> {
    let Some((code, line)) = sources.code_at(place) else {
        return Vec::new();
    };
    let comments_on = |line| {
        let bytes = code.line_span(line);
        let first = code.comments.partition_point(|it| it.end <= bytes.start);
        (code.comments[first..].iter()).take_while(move |it| it.start < bytes.end)
    };
    let only_comment =
        |&line: &u32| code.tokens_on(line).is_empty() && comments_on(line).count() > 0;
    let above = (1..line).rev().take_while(only_comment);
    let spans = above.chain([line]).flat_map(comments_on);
    spans.map(|span| &code.text[span.clone()]).collect()
}
