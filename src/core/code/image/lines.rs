//! Joins a cubin's two line tables: machine code to source lines, and machine code to PTX lines.
//!
//! ptxas starts a new source row only when the innermost line changes. So where two calls of one
//! inlined function adjoin, the second seems to have the first one's callers. A row's callers are
//! therefore believed only for the PTX that the row started on. Where that leaves a location in
//! doubt there is none: this module may miss a line, and does not give a wrong one.

use super::cubin::{Cubin, PTX_SECTION};
use super::directives::Directives;
use super::line_table::{LineTable, MAX_LINES, Pc};
use crate::code::source::{self, CallChain};
use crate::model::Location;
use object::ObjectSection;
use std::collections::{HashMap, HashSet};

#[derive(Debug)]
pub struct SourceLines<'a> {
    source: LineTable,
    ptx: LineTable,
    pub(super) texts: Vec<PtxText<'a>>,
}

/// The PTX of one translation unit. Its line directives and comments have become blank lines.
#[derive(Debug, Default)]
pub(super) struct PtxText<'a> {
    section: &'a str,
    pub lines: Vec<&'a [u8]>,
    /// For each line, the first line of its paragraph. No line directive stood within a paragraph.
    paragraphs: Vec<usize>,
    /// By paragraph.
    frames: HashMap<usize, Evidence>,
    /// The lines that some row of the source table holds for, whether or not it can be believed.
    has_row: HashSet<usize>,
    pub directives: Directives,
}

#[derive(Debug)]
enum Evidence {
    /// The innermost frame alone.
    Innermost(Vec<Location>),
    Whole(Vec<Location>),
    Conflicting,
}

impl<'a> PtxText<'a> {
    fn new(section: &'a str, bytes: &'a [u8]) -> PtxText<'a> {
        let lines: Vec<_> = bytes.split(|byte| *byte == 0).collect();
        let mut paragraph = 0;
        let paragraphs = lines.iter().enumerate().map(|(index, line)| {
            if line.trim_ascii().is_empty() {
                paragraph = index;
            }
            paragraph
        });
        PtxText {
            section,
            paragraphs: paragraphs.collect(),
            lines,
            ..PtxText::default()
        }
    }

    /// Where ptxas says that the line with this index came from. Empty if that is not known.
    fn frames(&self, line: usize) -> &[Location] {
        match self.frames.get(&self.paragraphs[line]) {
            Some(Evidence::Innermost(frames) | Evidence::Whole(frames)) => frames,
            _ => &[],
        }
    }

    fn learn(&mut self, line: usize, new: Evidence) {
        use Evidence::{Conflicting, Innermost, Whole};
        let paragraph = self.paragraphs[line];
        let merged = match (self.frames.remove(&paragraph), new) {
            (None, new) => new,
            (Some(Whole(old)), Whole(new)) if old == new => Whole(old),
            (Some(Innermost(old)), Innermost(new)) if old == new => Innermost(old),
            (Some(Whole(whole)), Innermost(part)) | (Some(Innermost(part)), Whole(whole))
                if whole.starts_with(&part) =>
            {
                Whole(whole)
            }
            _ => Conflicting,
        };
        self.frames.insert(paragraph, merged);
    }
}

impl<'a> SourceLines<'a> {
    pub fn read(cubin: &Cubin<'a>) -> SourceLines<'a> {
        let sections = cubin.sections_starting(&[PTX_SECTION]);
        let texts = sections.filter_map(|it| Some((it.name().ok()?, it.data().ok()?)));
        let mut texts = Vec::from_iter(texts);
        let mut ends = texts
            .iter()
            .flat_map(|(_, text)| memchr::memchr_iter(0, text));
        if ends.nth(MAX_LINES).is_some() {
            texts.clear();
        }
        let texts = texts
            .into_iter()
            .map(|(name, text)| PtxText::new(name, text));
        let mut lines = SourceLines {
            source: LineTable::read(cubin, ".debug_line"),
            ptx: LineTable::read(cubin, ".nv_debug_line_sass"),
            texts: texts.collect(),
        };
        let starts: Vec<_> = lines.ptx.rows().map(|row| row.start).collect();
        for pc in starts {
            if let Some((text, line)) = lines.ptx_line(pc)
                && lines.source.row_at(pc).is_some()
            {
                lines.texts[text].has_row.insert(line);
                if let Some(evidence) = lines.evidence(pc) {
                    lines.texts[text].learn(line, evidence);
                }
            }
        }
        for text in &mut lines.texts {
            text.directives =
                Directives::recover(&text.lines, &text.has_row, |line| text.frames(line));
        }
        lines
    }

    /// Where the instruction at `offset` of a section came from.
    pub fn chain(&self, section: usize, offset: u32) -> CallChain {
        let pc = (section, offset);
        match (self.ptx_line(pc), self.evidence(pc)) {
            (Some((text, line)), _) => self.texts[text].directives.chain(line),
            // Without the PTX, only what one directive says is certain: a place and its call.
            (None, Some(Evidence::Whole(mut frames) | Evidence::Innermost(mut frames))) => {
                if frames.len() > 2 && frames[..2].iter().all(|it| source::is_library(&it.file)) {
                    return CallChain::LOST;
                }
                frames.truncate(2);
                CallChain::certain(frames)
            }
            (None, _) => CallChain::default(),
        }
    }

    /// The line of PTX that an instruction was compiled from.
    pub fn ptx_text(&self, section: usize, offset: u32) -> Option<&'a str> {
        let (text, line) = self.ptx_line((section, offset))?;
        str::from_utf8(self.texts[text].lines[line]).ok()
    }

    fn ptx_line(&self, pc: Pc) -> Option<(usize, usize)> {
        let location = &self.ptx.row_at(pc)?.location;
        let text = match self.texts.as_slice() {
            [only] if only.section == PTX_SECTION => 0,
            texts => texts
                .iter()
                .position(|text| *text.section == *location.file)?,
        };
        let line = (location.line as usize).checked_sub(1)?;
        (line < self.texts[text].lines.len()).then_some((text, line))
    }

    fn evidence(&self, pc: Pc) -> Option<Evidence> {
        let row = self
            .source
            .row_at(pc)
            .filter(|row| row.location.line != 0)?;
        if row.start == pc || !row.is_inlined() {
            let frames = self.source.frames(row);
            return frames
                .iter()
                .all(|frame| frame.line != 0)
                .then_some(Evidence::Whole(frames));
        }
        let is_users = !source::is_library(&row.location.file);
        is_users.then(|| Evidence::Innermost(vec![row.location.clone()]))
    }
}
