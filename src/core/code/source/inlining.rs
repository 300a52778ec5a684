//! Follows `.loc ... inlined_at` directives out to the user's line.
//!
//! `inlined_at` names a call by its coordinates alone. LLVM writes each inlined call once, straight
//! before its first use. So a later use, such as a copy in an unrolled loop, fits every earlier call
//! at those coordinates, and nothing in the PTX says which is meant. The code around it does not
//! either, since each round of a loop may skip other statements. This module then names all of
//! them. It may name too many lines, or none, and does not leave out the right one.

use super::library::{first_own, is_library, user_frame};
use crate::model::Location;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// With more lines than this to choose from, an instruction has no line.
const MOST_CANDIDATES: usize = 256;
const MOST_COMPARED_FRAMES: usize = 64;

/// A file's number, a line and a column.
pub type Coordinates = [u32; 3];

/// An `inlined_at`, with a number that stands for its `function_name`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Call {
    pub at: Coordinates,
    pub callee: usize,
}

/// Where an instruction comes from, as [`crate::model::Origin`] has it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CallChain {
    pub frames: Vec<Location>,
    /// Empty unless the user's line is in doubt.
    pub possible_callers: Vec<Vec<Location>>,
    /// The code has line information, and this instruction has none. The line that calls its
    /// function must not stand in for it.
    is_lost: bool,
}

impl CallChain {
    pub const LOST: CallChain = CallChain {
        frames: Vec::new(),
        possible_callers: Vec::new(),
        is_lost: true,
    };

    pub fn certain(frames: Vec<Location>) -> CallChain {
        CallChain {
            frames,
            ..CallChain::default()
        }
    }

    /// Joins the chain of an instruction and those of the real calls that lead to it, innermost first.
    pub fn join(chains: impl IntoIterator<Item = CallChain>) -> CallChain {
        let joined = chains
            .into_iter()
            .fold(CallChain::default(), CallChain::called_from);
        joined.settled()
    }

    fn called_from(mut self, outer: CallChain) -> CallChain {
        if self.is_lost {
            return self;
        }
        if self.possible_callers.is_empty() {
            let is_placed = first_own(&self.frames).is_some();
            if outer.is_lost && !is_placed {
                return CallChain::LOST;
            }
            self.frames.extend(outer.frames);
            if !is_placed {
                self.possible_callers = outer.possible_callers;
            }
            return self;
        }
        for way in std::mem::take(&mut self.possible_callers) {
            let way = CallChain::certain(way).called_from(outer.clone());
            if way.is_lost || self.possible_callers.len() > MOST_CANDIDATES {
                return CallChain::LOST;
            }
            let longer = (way.possible_callers.iter()).map(|rest| [&way.frames[..], rest].concat());
            self.possible_callers.extend(longer);
            if way.possible_callers.is_empty() {
                self.possible_callers.push(way.frames);
            }
        }
        self
    }

    /// Ways that all lead to one line leave no doubt that matters.
    fn settled(mut self) -> CallChain {
        let line = |way| user_frame(way).map(|frame| (&frame.file, frame.line));
        let Some((first, rest)) = self.possible_callers.split_first() else {
            return self;
        };
        if rest.iter().all(|way| line(way) == line(first)) {
            let user = first.iter().position(|frame| !is_library(&frame.file));
            self.frames
                .extend_from_slice(&first[..user.map_or(first.len(), |index| index + 1)]);
            self.possible_callers.clear();
        }
        self
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Caller {
    None,
    Position(usize),
    /// An index into [`Positions::doubts`].
    Doubt(usize),
}

#[derive(Debug)]
struct Position {
    at: Coordinates,
    caller: Caller,
    /// The number of frames that it stands for.
    size: usize,
    /// Outwards from here, the first position that is the user's or has no certain caller.
    end: usize,
}

/// For each line at which a chain may end, one position that leads there. `None` is no caller.
type Ways = BTreeMap<Option<Coordinates>, Option<usize>>;

/// Positions with the same coordinates, any of which an `inlined_at` may mean.
#[derive(Debug, Default)]
struct Candidates {
    first: usize,
    count: usize,
    differ: bool,
    ways: Ways,
    /// Where [`Positions::doubts`] has `ways` as they are now.
    doubt: Option<usize>,
}

/// The inlined copies of a function that have yet to write one of its inner calls.
#[derive(Debug, Default)]
struct Unwritten {
    candidates: Candidates,
    /// How many copies have been looked at.
    seen: usize,
}

/// The last directive. Only the next one tells whether it is a call or an instruction's own place.
#[derive(Clone, Copy, Debug)]
struct Pending {
    at: Coordinates,
    call: Option<Call>,
    /// The call, if it was written straight before.
    caller: Option<usize>,
}

/// The source positions of one function. Equal chains are one position.
#[derive(Debug, Default)]
pub struct Positions {
    all: Vec<Position>,
    ids: HashMap<(Coordinates, Caller), usize>,
    doubts: Vec<Ways>,
    /// The path, and whether it is a library's.
    files: HashMap<u32, (Arc<str>, bool)>,
    pending: Option<Pending>,
    current: Option<usize>,
    copies: HashMap<Call, (Vec<usize>, Candidates)>,
    unwritten: HashMap<(Call, Call), Unwritten>,
    /// For compilers that name an instruction's own `.loc` as a call.
    by_coordinates: HashMap<Coordinates, Candidates>,
}

impl Positions {
    pub fn name_file(&mut self, number: u32, path: &Arc<str>) {
        let entry = self.files.entry(number);
        entry.or_insert_with(|| (Arc::clone(path), is_library(path)));
    }

    /// Takes the next `.loc`.
    pub fn add(&mut self, at: Coordinates, call: Option<Call>) {
        let caller = match (self.pending.take(), call) {
            (Some(last), Some(call)) if last.at == call.at => Some(self.add_call(last, call)),
            (last, _) => {
                if let Some(last) = last {
                    self.place(last, None);
                }
                None
            }
        };
        self.pending = Some(Pending { at, call, caller });
    }

    /// The position of an instruction that comes now.
    pub fn next_instruction(&mut self) -> Option<usize> {
        if let Some(last) = self.pending.take() {
            self.current = Some(self.place(last, None));
        }
        self.current
    }

    /// A position with no line.
    pub fn nowhere(&mut self) -> usize {
        self.intern([0; 3], Caller::None)
    }

    fn add_call(&mut self, directive: Pending, call: Call) -> usize {
        let position = self.place(directive, Some(call));
        let (mut copies, mut candidates) = self.copies.remove(&call).unwrap_or_default();
        copies.push(position);
        self.include(&mut candidates, position);
        self.copies.insert(call, (copies, candidates));
        position
    }

    /// `inner` is the call that the directive itself stands for, if it is one.
    fn place(&mut self, directive: Pending, inner: Option<Call>) -> usize {
        let caller = directive.call.map(|call| {
            inner
                .and_then(|inner| self.owner_of_new_call(call, inner, directive.caller))
                .or(directive.caller)
                .unwrap_or_else(|| self.any_copy(call))
        });
        let position = self.intern(directive.at, caller.map_or(Caller::None, Caller::Position));
        let mut alike = self
            .by_coordinates
            .remove(&directive.at)
            .unwrap_or_default();
        self.include(&mut alike, position);
        self.by_coordinates.insert(directive.at, alike);
        position
    }

    /// A call is written once. So it belongs to a copy of its function that has not written it yet.
    fn owner_of_new_call(
        &mut self,
        outer: Call,
        inner: Call,
        known: Option<usize>,
    ) -> Option<usize> {
        let copies = &self.copies.get(&outer)?.0;
        let mut open = self.unwritten.remove(&(outer, inner)).unwrap_or_default();
        // A caller that was written straight before is the last copy.
        for &copy in &copies[open.seen..copies.len() - usize::from(known.is_some())] {
            self.include(&mut open.candidates, copy);
        }
        open.seen = copies.len();
        let mut owner = known;
        if known.is_none() && open.candidates.count > 0 {
            owner = Some(self.one_of(&mut open.candidates));
            if !open.candidates.differ {
                open.candidates.count -= 1;
            }
            if open.candidates.count == 0 {
                open.candidates = Candidates::default();
            }
        }
        self.unwritten.insert((outer, inner), open);
        owner
    }

    fn any_copy(&mut self, call: Call) -> usize {
        if let Some((copies, mut candidates)) = self.copies.remove(&call) {
            let position = self.one_of(&mut candidates);
            self.copies.insert(call, (copies, candidates));
            return position;
        }
        let Some(mut candidates) = self.by_coordinates.remove(&call.at) else {
            return self.intern(call.at, Caller::None);
        };
        let position = self.one_of(&mut candidates);
        self.by_coordinates.insert(call.at, candidates);
        position
    }

    fn include(&self, candidates: &mut Candidates, position: usize) {
        if candidates.count == 0 {
            candidates.first = position;
        }
        candidates.count += 1;
        candidates.differ |= position != candidates.first;
        let known = candidates.ways.len();
        let own = &self.all[position];
        if known > MOST_CANDIDATES || !self.is_library(own.at) {
            return;
        }
        let end = &self.all[own.end];
        match (own.caller, end.caller) {
            (_, Caller::Doubt(doubt)) => candidates.ways.extend(&self.doubts[doubt]),
            (Caller::Position(caller), _) => {
                candidates.ways.entry(Some(end.at)).or_insert(Some(caller));
            }
            _ => drop(candidates.ways.insert(None, None)),
        }
        if candidates.ways.len() > known {
            candidates.doubt = None;
        }
    }

    /// A position with what the candidates have in common.
    fn one_of(&mut self, candidates: &mut Candidates) -> usize {
        let at = self.all[candidates.first].at;
        if !candidates.differ {
            candidates.first
        } else if !self.is_library(at) {
            self.intern(at, Caller::None)
        } else if candidates.ways.len() > MOST_CANDIDATES {
            self.nowhere()
        } else {
            let doubt = *candidates.doubt.get_or_insert_with(|| {
                self.doubts.push(candidates.ways.clone());
                self.doubts.len() - 1
            });
            self.intern(at, Caller::Doubt(doubt))
        }
    }

    fn intern(&mut self, at: Coordinates, caller: Caller) -> usize {
        let id = *self.ids.entry((at, caller)).or_insert(self.all.len());
        if id == self.all.len() {
            let outer_size = match caller {
                Caller::None => 0,
                Caller::Position(caller) => self.all[caller].size,
                Caller::Doubt(doubt) => {
                    self.doubts[doubt].values().map(|&way| self.size(way)).sum()
                }
            };
            let end = match caller {
                Caller::Position(caller) if self.is_library(at) => self.all[caller].end,
                _ => id,
            };
            self.all.push(Position {
                at,
                caller,
                size: (1 + outer_size).min(u32::MAX as usize),
                end,
            });
        }
        id
    }

    fn is_library(&self, [file, ..]: Coordinates) -> bool {
        self.files.get(&file).is_some_and(|(_, library)| *library)
    }

    /// At most this many frames are in the chain that starts at a position.
    pub fn size(&self, position: Option<usize>) -> usize {
        position.map_or(0, |index| self.all[index].size)
    }

    fn certain_part(&self, position: Option<usize>) -> impl Iterator<Item = &Position> {
        let first = position.map(|index| &self.all[index]);
        std::iter::successors(first, |inner| match inner.caller {
            Caller::Position(caller) => Some(&self.all[caller]),
            _ => None,
        })
    }

    pub fn own_coordinates(&self, position: Option<usize>) -> Option<Coordinates> {
        position.map(|index| self.all[index].at)
    }

    /// Whether the first stands before the second, in the innermost function that holds both.
    pub fn precedes(&self, first: Option<usize>, second: Option<usize>) -> bool {
        let [first, second] = [first, second].map(|position| {
            let chain = self.certain_part(position).take(MOST_COMPARED_FRAMES);
            Vec::from_iter(chain.map(|own| own.at))
        });
        let mut pairs = first.iter().rev().zip(second.iter().rev());
        let parting = pairs.find(|(first, second)| first != second);
        parting
            .is_some_and(|(first, second)| first[0] == second[0] && first[1] != 0 && first < second)
    }

    /// To be passed through [`CallChain::join`].
    pub fn chain(&self, position: Option<usize>) -> CallChain {
        let Some(end) = position.map(|index| &self.all[self.all[index].end]) else {
            return CallChain::default();
        };
        let mut chain = self.certain_chain(position);
        if let (Caller::Doubt(doubt), false) = (end.caller, chain.is_lost) {
            for &way in self.doubts[doubt].values() {
                let way = self.certain_chain(way);
                if way.is_lost {
                    return CallChain::LOST;
                }
                chain.possible_callers.push(way.frames);
            }
        }
        chain
    }

    /// Line 0 is the compiler's way to say "no one line", and gives no frame.
    fn certain_chain(&self, position: Option<usize>) -> CallChain {
        if position.is_some_and(|index| self.all[self.all[index].end].at[1] == 0) {
            return CallChain::LOST;
        }
        let frames = self.certain_part(position).filter_map(|own| {
            let [file, line, column] = own.at;
            let file = Arc::clone(&self.files.get(&file)?.0);
            (line != 0).then_some(Location { file, line, column })
        });
        CallChain::certain(frames.collect())
    }
}
