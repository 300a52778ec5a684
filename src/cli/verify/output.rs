//! Comparing stdout line by line. Lines that vary without the advice, such as timings, say nothing
//! about it, so they are counted and left out.

use sha2::{Digest, Sha256};
use std::io::{self, BufRead, BufReader, Read};

/// Past either, the rest of the output is compared as one line, by its hash.
const KEPT_BYTES: u64 = 1 << 20;
const KEPT_LINES: usize = 10_000;
const SHOWN_CHARS: usize = 120;

pub struct Output(Vec<Vec<u8>>);

impl Output {
    pub fn read(stream: impl Read) -> io::Result<Output> {
        let mut start = BufReader::new(stream).take(KEPT_BYTES);
        let mut lines = Vec::new();
        while lines.len() < KEPT_LINES {
            let mut line = Vec::new();
            if start.read_until(b'\n', &mut line)? == 0 {
                break;
            }
            lines.push(line);
        }
        let (mut rest, mut hash, mut bytes) = (start.into_inner(), Sha256::new(), 0);
        while let chunk @ [_, ..] = rest.fill_buf()? {
            hash.update(chunk);
            let length = chunk.len();
            rest.consume(length);
            bytes += length;
        }
        if bytes > 0 {
            let hex = String::from_iter(hash.finalize().iter().map(|byte| format!("{byte:02x}")));
            lines.push(format!("({bytes} more bytes, SHA-256 {hex})").into_bytes());
        }
        Ok(Output(lines))
    }
}

/// What all runs without the advice printed alike.
pub struct Expected<'a> {
    /// `None` where a line varies.
    lines: Vec<Option<&'a [u8]>>,
    same_length: bool,
}

impl<'a> Expected<'a> {
    pub fn from(outputs: &[&'a Output]) -> Expected<'a> {
        let longest = outputs.iter().map(|each| each.0.len()).max().unwrap_or(0);
        let line = |index: usize| {
            let first = outputs[0].0.get(index)?;
            let alike = outputs.iter().all(|each| each.0.get(index) == Some(first));
            alike.then_some(&first[..])
        };
        Expected {
            lines: (0..longest).map(line).collect(),
            same_length: outputs.iter().all(|each| each.0.len() == longest),
        }
    }

    pub fn compared_lines(&self) -> usize {
        self.lines.iter().flatten().count()
    }

    pub fn varying_lines(&self) -> usize {
        self.lines.len() - self.compared_lines()
    }

    /// The first difference, as a clause.
    pub fn difference(&self, output: &Output) -> Option<String> {
        let differs = |(index, expected): (usize, &Option<&[u8]>)| {
            let (expected, found) = ((*expected)?, output.0.get(index).map(Vec::as_slice));
            (found != Some(expected)).then(|| {
                let (found, expected) = (found.map_or("missing".into(), shown), shown(expected));
                format!("line {} of stdout is {found}, not {expected}", index + 1)
            })
        };
        let (found, expected) = (output.0.len(), self.lines.len());
        self.lines.iter().enumerate().find_map(differs).or_else(|| {
            (self.same_length && found != expected)
                .then(|| format!("the number of lines on stdout is {found}, not {expected}"))
        })
    }
}

fn shown(line: &[u8]) -> String {
    let text = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line));
    format!("{:?}", String::from_iter(text.chars().take(SHOWN_CHARS)))
}
