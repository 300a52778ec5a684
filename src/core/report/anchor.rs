//! Names for places that outlast edits elsewhere in the file.
//!
//! A line is known by its text and its neighbours, not by its number. If both neighbours change, it is not found.

use crate::fix::Sources;
use crate::model::Place;
use serde::{Deserialize, Serialize};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::Path;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Anchor {
    Line {
        /// Relative to the current folder, if it is in there.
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

struct Occurrence {
    line: u32,
    above: String,
    below: String,
}

type ByText = BTreeMap<String, Vec<Occurrence>>;

pub struct Anchors<'s> {
    sources: &'s Sources<'s>,
    files: BTreeMap<&'s str, OnceCell<ByText>>,
}

fn squeezed(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn by_text(lines: &BTreeMap<u32, String>) -> ByText {
    let all = lines.iter().map(|(&line, text)| (line, squeezed(text)));
    let filled: Vec<_> = all.filter(|(_, text)| !text.is_empty()).collect();
    let text_at = |index: usize| filled.get(index).map_or(String::new(), |it| it.1.clone());
    let mut found = ByText::new();
    for (index, (line, text)) in filled.iter().enumerate() {
        found.entry(text.clone()).or_default().push(Occurrence {
            line: *line,
            above: text_at(index.wrapping_sub(1)),
            below: text_at(index + 1),
        });
    }
    found
}

impl<'s> Anchors<'s> {
    pub fn new(sources: &'s Sources<'s>) -> Self {
        let files = sources.files().map(|file| (file, OnceCell::new()));
        Anchors {
            sources,
            files: files.collect(),
        }
    }

    fn occurrences(&self, file: &str, text: &str) -> Option<&[Occurrence]> {
        let lines = self.sources.lines(file)?;
        Some(self.files[file].get_or_init(|| by_text(lines)).get(text)?)
    }

    pub fn of(&self, place: &Place) -> Anchor {
        match *place {
            Place::Code {
                ref kernel,
                ref function,
                offset,
            } => Anchor::Code {
                kernel: kernel.to_string(),
                function: function.to_string(),
                offset,
            },
            Place::Line { ref file, line } => {
                let text = squeezed(self.sources.text_at(place).unwrap_or_default());
                let alike = self.occurrences(file, &text).unwrap_or_default();
                let file = self.sources.path(file).to_owned();
                match alike.binary_search_by_key(&line, |one| one.line) {
                    Ok(earlier) => Anchor::Line {
                        file,
                        text,
                        above: alike[earlier].above.clone(),
                        below: alike[earlier].below.clone(),
                        earlier,
                    },
                    Err(_) => Anchor::Number { file, line },
                }
            }
        }
    }

    /// At most one place in each file whose path ends as the anchor's does.
    pub fn find(&self, anchor: &Anchor) -> Vec<Place> {
        let in_files = |end: &str, line_in: &dyn Fn(&str) -> Option<u32>| {
            let files = self
                .sources
                .files()
                .filter(|file| Path::new(file).ends_with(end));
            let place = |file: &str| {
                let (line, file) = (line_in(file)?, file.into());
                Some(Place::Line { file, line })
            };
            files.filter_map(place).collect()
        };
        match anchor {
            Anchor::Code {
                kernel,
                function,
                offset,
            } => vec![Place::Code {
                kernel: kernel.as_str().into(),
                function: function.as_str().into(),
                offset: *offset,
            }],
            Anchor::Number { file, line } => in_files(file, &|_| Some(*line)),
            Anchor::Line {
                file,
                text,
                above,
                below,
                earlier,
            } => in_files(file, &|file| {
                let alike = self.occurrences(file, text)?.iter().enumerate();
                let ranked = alike.map(|(index, one)| {
                    let neighbours = u8::from(one.above == *above) + u8::from(one.below == *below);
                    (neighbours, index == *earlier, one.line)
                });
                ranked.max().filter(|best| best.0 > 0).map(|best| best.2)
            }),
        }
    }
}
