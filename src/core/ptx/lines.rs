//! Source positions from `.loc`, chained through `inlined_at`.

use super::Error;
use super::module::Module;
use super::text::Cursor;
use crate::model::Location;
use std::collections::HashMap;
use std::sync::Arc;

/// A file's number, a line and a column.
type Coordinates = [u32; 3];

#[derive(Debug)]
struct Position {
    at: Coordinates,
    inlined_at: Option<usize>,
    depth: usize,
}

/// The positions of one function.
#[derive(Debug, Default)]
pub struct Positions {
    all: Vec<Position>,
    /// `inlined_at` gives only coordinates, and means the last `.loc` that had them.
    latest: HashMap<Coordinates, usize>,
    files: HashMap<u32, Arc<str>>,
}

impl Positions {
    pub fn current(&self) -> Option<usize> {
        self.all.len().checked_sub(1)
    }

    pub fn add_file(&mut self, (number, path): (u32, Arc<str>)) {
        self.files.insert(number, path);
    }

    /// Reads what follows `.loc`.
    pub fn read_loc(&mut self, cursor: &mut Cursor) -> Result<(), Error> {
        let at = read_coordinates(cursor)?;
        let mut inlined_at = None;
        while cursor.eat(b',') {
            let mut start = cursor.clone();
            match cursor.name() {
                Some("function_name") => {
                    cursor.name().or_else(|| cursor.dotted());
                    if cursor.eat(b'+') {
                        cursor.number()?;
                    }
                }
                Some("inlined_at") => {
                    let call = read_coordinates(cursor)?;
                    let known = self.latest.get(&call).copied();
                    inlined_at = Some(known.unwrap_or_else(|| self.push(call, None)));
                }
                _ => return Err(start.expected("`function_name` or `inlined_at`")),
            }
        }
        self.push(at, inlined_at);
        Ok(())
    }

    fn push(&mut self, at: Coordinates, inlined_at: Option<usize>) -> usize {
        self.latest.insert(at, self.all.len());
        let depth = 1 + self.depth(inlined_at);
        self.all.push(Position {
            at,
            inlined_at,
            depth,
        });
        self.all.len() - 1
    }

    /// The length of the chain that starts at a position.
    pub fn depth(&self, position: Option<usize>) -> usize {
        position.map_or(0, |index| self.all[index].depth)
    }

    /// Innermost first. Line 0 is the compiler's way to say "no one line", and gives no frame.
    pub fn frames(
        &self,
        module: &Module,
        position: Option<usize>,
    ) -> impl Iterator<Item = Location> {
        let chain = std::iter::successors(position, |&inner| self.all[inner].inlined_at);
        chain.filter_map(|index| {
            let [file, line, column] = self.all[index].at;
            let file = module
                .files
                .get(&file)
                .or_else(|| self.files.get(&file))?
                .clone();
            (line != 0).then_some(Location { file, line, column })
        })
    }
}

fn read_coordinates(cursor: &mut Cursor) -> Result<Coordinates, Error> {
    Ok([cursor.number()?, cursor.number()?, cursor.number()?])
}
