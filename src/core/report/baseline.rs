//! The baseline file: findings that are known, so that only new ones show.
//!
//! A line is known by its text and its neighbours, not by its number, so it is found again after
//! other lines come and go. In doubt an entry matches nothing, and the finding shows.

use super::sources::Sources;
use super::{Error, Report};
use crate::model::{Place, Race};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::Path;

const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 64 << 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    scope_advice_baseline: u64,
    #[serde(default)]
    advice: BTreeSet<Anchor>,
    /// The places of each race's accesses.
    #[serde(default)]
    races: BTreeSet<BTreeSet<Anchor>>,
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Anchor {
    Line {
        /// Relative to the folder in which the baseline was made, if it is in there.
        file: String,
        /// With each run of white space as one space.
        text: String,
        /// The nearest lines that are not blank.
        above: String,
        below: String,
        /// How many earlier lines have the same text.
        earlier: usize,
    },
    /// A line whose text was not recorded.
    Number { file: String, line: u32 },
    Code {
        kernel: String,
        function: String,
        offset: u32,
    },
}

fn squeezed(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn neighbours(lines: &BTreeMap<u32, String>, line: u32) -> (String, String) {
    let filled = |(_, text): (&u32, &String)| Some(squeezed(text)).filter(|text| !text.is_empty());
    let above = lines.range(..line).rev().find_map(filled);
    let below = lines.range(line..).skip(1).find_map(filled);
    (above.unwrap_or_default(), below.unwrap_or_default())
}

fn lines_with(lines: &BTreeMap<u32, String>, text: &str) -> impl Iterator<Item = u32> {
    let same = move |line: &str| line.split_whitespace().eq(text.split_whitespace());
    lines
        .iter()
        .filter(move |(_, line)| same(line))
        .map(|(&number, _)| number)
}

impl Anchor {
    pub fn of(sources: &Sources, place: &Place) -> Anchor {
        match place {
            Place::Code {
                kernel,
                function,
                offset,
            } => Anchor::Code {
                kernel: kernel.to_string(),
                function: function.to_string(),
                offset: *offset,
            },
            &Place::Line { ref file, line } => {
                let known = sources.lines(file).zip(sources.text_at(place));
                let file = sources.path(file).to_owned();
                let Some((lines, text)) = known else {
                    return Anchor::Number { file, line };
                };
                let (above, below) = neighbours(lines, line);
                Anchor::Line {
                    file,
                    text: squeezed(text),
                    above,
                    below,
                    earlier: lines_with(lines, text)
                        .take_while(|&other| other < line)
                        .count(),
                }
            }
        }
    }

    fn matches(&self, sources: &Sources, place: &Place) -> bool {
        let (
            Anchor::Line {
                file,
                text,
                above,
                below,
                earlier,
            },
            Place::Line { file: path, line },
        ) = (self, place)
        else {
            return !matches!(self, Anchor::Line { .. }) && *self == Anchor::of(sources, place);
        };
        let same_text = sources
            .text_at(place)
            .is_some_and(|now| squeezed(now) == *text);
        let same_file = Path::new(&**path).ends_with(file);
        let Some(lines) = sources.lines(path).filter(|_| same_text && same_file) else {
            return false;
        };
        let alike: Vec<_> = lines_with(lines, text).collect();
        let likeness = |index: usize| {
            let now = neighbours(lines, alike[index]);
            (
                u8::from(now.0 == *above) + u8::from(now.1 == *below),
                index == *earlier,
            )
        };
        let best = (0..alike.len()).max_by_key(|&index| likeness(index));
        best.is_some_and(|best| alike[best] == *line && likeness(best).0 > 0)
    }
}

impl Baseline {
    pub fn has_advice(&self, sources: &Sources, place: &Place) -> bool {
        self.advice
            .iter()
            .any(|anchor| anchor.matches(sources, place))
    }

    pub fn has_race(&self, sources: &Sources, race: &Race) -> bool {
        self.races.iter().any(|anchors| {
            let is_known = |place| anchors.iter().any(|anchor| anchor.matches(sources, place));
            race.accesses.iter().all(|access| is_known(&access.place))
        })
    }
}

/// A baseline file that suppresses every finding of the report, also those suppressed now.
pub fn baseline(report: &Report) -> String {
    let anchor = |place| Anchor::of(&report.sources, place);
    let advised = report
        .judged
        .verdicts
        .iter()
        .filter(|v| !v.advice.is_empty());
    let races = report.judged.races.iter();
    super::json::pretty(&Baseline {
        scope_advice_baseline: FORMAT,
        advice: advised.map(|verdict| anchor(&verdict.place)).collect(),
        races: races
            .map(|race| race.accesses.iter().map(|a| anchor(&a.place)).collect())
            .collect(),
    })
}

pub fn read(path: &Path) -> Result<Baseline, Error> {
    parse(path).map_err(|problem| Error::Baseline {
        path: path.to_owned(),
        problem: super::printable(&problem),
    })
}

fn parse(path: &Path) -> Result<Baseline, String> {
    let mut text = String::new();
    let file = std::fs::File::open(path).map_err(|error| error.to_string())?;
    let length = file.take(MAX_BYTES + 1).read_to_string(&mut text);
    if length.map_err(|error| error.to_string())? as u64 > MAX_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_BYTES >> 20));
    }
    let json: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("it is not JSON: {error}"))?;
    match json["scope_advice_baseline"].as_u64() {
        Some(FORMAT) => serde_json::from_value(json).map_err(|error| error.to_string()),
        Some(other) => Err(format!(
            "it has format {other}, and this version reads format {FORMAT}"
        )),
        None => Err("it has no `scope_advice_baseline` number, so it is some other file".into()),
    }
}
