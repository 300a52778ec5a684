//! The baseline file: findings that are known, so that only new ones show.

use super::anchor::{Anchor, Anchors};
use super::error::{BaselineError, Error};
use super::words;
use crate::code::source;
use crate::fix::Sources;
use crate::model::{Findings, Race};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::Path;

const FORMAT: u64 = 1;
const MAX_BYTES: u64 = 64 << 20;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    scope_advice_baseline: u64,
    #[serde(default)]
    pub advice: BTreeSet<Anchor>,
    /// The places of each race's accesses.
    #[serde(default)]
    pub races: BTreeSet<BTreeSet<Anchor>>,
}

pub fn render(findings: &Findings, sources: &Sources) -> String {
    let anchors = Anchors::new(sources);
    let advised = findings.verdicts.iter().filter(|v| !v.advice.is_empty());
    let of_race = |race: &Race| race.places().map(|place| anchors.of(place)).collect();
    words::pretty_json(&Baseline {
        scope_advice_baseline: FORMAT,
        advice: advised.map(|verdict| anchors.of(&verdict.place)).collect(),
        races: findings.races.iter().map(of_race).collect(),
    })
}

pub fn read(path: &Path) -> Result<Baseline, Error> {
    parse(path).map_err(|problem| Error::Baseline {
        path: path.to_owned(),
        problem,
    })
}

fn parse(path: &Path) -> Result<Baseline, BaselineError> {
    let text = source::read_text(path, MAX_BYTES)?;
    let json: serde_json::Value = serde_json::from_str(&text).map_err(BaselineError::NotJson)?;
    match json["scope_advice_baseline"].as_u64() {
        Some(FORMAT) => serde_json::from_value(json).map_err(BaselineError::Entry),
        Some(found) => Err(BaselineError::Format {
            found,
            known: FORMAT,
        }),
        None => Err(BaselineError::OtherFile),
    }
}
