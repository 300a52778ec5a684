//! Finds the pairs of work that could run at once, and has their words compared.
//!
//! Work is taken in the order in which it was issued, each piece once its words are known. Old work is
//! merged, so that a piece costs the same however long the program runs. A link to merged work is in doubt.

#[cfg(test)]
mod tests;

use super::clock::{Moment, Place, Slot, Start};
use rustc_hash::FxHashMap;
use scope_advice_core::recording::{Partners, Party, Side};
use scope_advice_core::shadow::StrongWords;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, LazyLock, OnceLock};

/// Of one party in one stream.
const MOST_ENTRIES: usize = 64;
const MOST_STREAMS: usize = 256;
/// So much work may queue behind a launch that has not ended. That launch then counts as unrecorded.
const MOST_WAITING: usize = 1 << 14;
/// Holds the work of the streams that there was no room for. No clock has this slot.
const CROWD: Slot = Slot::MAX;

/// The words of a piece of work. Those of a recorded launch come with its result.
#[derive(Clone, Default)]
pub struct Touched(Arc<OnceLock<StrongWords>>);

impl Touched {
    pub fn known(words: StrongWords) -> Touched {
        Touched(Arc::new(words.into()))
    }

    pub fn unknown() -> Touched {
        static UNKNOWN: LazyLock<Touched> =
            LazyLock::new(|| Touched::known(StrongWords::unknown()));
        UNKNOWN.clone()
    }

    /// Only the first call counts.
    pub fn set(&self, words: StrongWords) {
        let _ = self.0.set(words);
    }

    pub fn is_known(&self) -> bool {
        self.0.get().is_some()
    }

    fn words(&self) -> &StrongWords {
        self.0.get_or_init(StrongWords::unknown)
    }
}

/// A launch, a copy, a fill or a stream memory operation.
#[derive(Clone)]
pub struct Piece {
    pub party: Party,
    pub touched: Touched,
    /// See [`Side::is_awaited`].
    pub is_awaited: bool,
}

impl Piece {
    pub fn new(party: Party, touched: Touched) -> Piece {
        Piece {
            party,
            touched,
            is_awaited: false,
        }
    }

    /// For the nodes of a graph that are not told apart.
    pub fn hidden() -> Piece {
        Piece::new(Party::Hidden, Touched::unknown())
    }

    fn looks_outwards(&self) -> bool {
        self.party == Party::StreamMemoryOperation || self.touched.words().looks_outwards()
    }

    fn side(&self) -> Side<'_> {
        Side {
            party: &self.party,
            words: self.touched.words(),
            is_awaited: self.is_awaited,
        }
    }
}

/// The pieces of one graph that can run beside each other, by their places. `None` if they are not known.
pub type Pairs = Option<Arc<[[usize; 2]]>>;

/// What one call put into a stream.
pub struct Issued {
    pub start: Start,
    pub moment: Moment,
    pub device: u32,
    /// Programs take it to be over when the call returns, though it may not be.
    pub seems_over: bool,
    pub pieces: Vec<Piece>,
    pub pairs: Pairs,
}

struct Entry {
    piece: Piece,
    time: u64,
    is_certain: bool,
}

impl Entry {
    fn in_doubt(piece: Piece, time: u64) -> Entry {
        Entry {
            piece,
            time,
            is_certain: false,
        }
    }
}

/// One stream's work. Each party's is oldest first.
#[derive(Default)]
struct History {
    last: u64,
    by_party: BTreeMap<(Party, u32), Vec<Entry>>,
}

impl History {
    fn add(&mut self, device: u32, entry: Entry) {
        self.last = self.last.max(entry.time);
        let key = (entry.piece.party.clone(), device);
        let entries = self.by_party.entry(key).or_default();
        // What can run beside the earlier of two like pieces can run beside the later.
        let like = |it: &Entry| {
            (it.is_certain, it.piece.is_awaited) == (entry.is_certain, entry.piece.is_awaited)
                && it.piece.touched.words() == entry.piece.touched.words()
        };
        if let Some(place) = entries.iter().rposition(like) {
            entries.remove(place);
        }
        entries.push(entry);
        if entries.len() > MOST_ENTRIES {
            let old = Vec::from_iter(entries.drain(..MOST_ENTRIES / 2));
            let words = StrongWords::union(old.iter().map(|it| it.piece.touched.words()));
            let piece = Piece::new(old[0].piece.party.clone(), Touched::known(words));
            let time = old.iter().map(|it| it.time).max().unwrap_or_default();
            entries.insert(0, Entry::in_doubt(piece, time));
        }
    }
}

#[derive(Default)]
pub struct Overlaps {
    waiting: VecDeque<Issued>,
    streams: FxHashMap<Slot, History>,
    /// Where the streams in the crowd end.
    crowd: Vec<Moment>,
}

impl Overlaps {
    pub fn push(&mut self, issued: Issued) {
        self.waiting.push_back(issued);
    }

    /// Takes all work up to the first launch that has no result yet.
    pub fn advance(&mut self, partners: &mut Partners) {
        while let Some(first) = self.waiting.front()
            && (self.waiting.len() > MOST_WAITING
                || first.pieces.iter().rev().all(|it| it.touched.is_known()))
            && let Some(issued) = self.waiting.pop_front()
        {
            self.take(issued, partners);
        }
    }

    fn take(&mut self, issued: Issued, partners: &mut Partners) {
        let Issued {
            start,
            moment,
            device,
            seems_over,
            pieces,
            pairs,
        } = issued;
        pieces.iter().for_each(|it| partners.note_work(it.side()));
        let is_over = |&end: &Moment| start.place_of(end) == Place::Before;
        let is_crowd_over = !self.crowd.is_empty() && self.crowd.iter().rev().all(is_over);
        if is_crowd_over {
            self.crowd.clear();
        }
        self.compare(&start, device, &pieces, partners);
        if is_crowd_over {
            self.move_work(CROWD, moment.slot, moment.time);
        }
        for pair in pairs.iter().flat_map(|it| it.iter()) {
            partners.note_pair(pair.map(|place| pieces[place].side()), true);
        }
        for piece in pieces {
            if pairs.is_none() {
                partners.note_pair([piece.side(), Piece::hidden().side()], true);
            }
            let entry = Entry {
                piece,
                time: moment.time,
                is_certain: !seems_over,
            };
            let history = self.streams.entry(moment.slot).or_default();
            history.add(device, entry);
        }
        if self.streams.len() > MOST_STREAMS {
            self.make_room(&start, moment);
        }
    }

    fn compare(&self, start: &Start, device: u32, pieces: &[Piece], partners: &mut Partners) {
        let has_kernel = pieces.iter().any(|it| it.party.is_kernel());
        for (&slot, history) in &self.streams {
            let place = |time| match slot {
                CROWD if self.crowd.is_empty() => Place::Before,
                CROWD => Place::Beside,
                _ => start.place_of(Moment { slot, time }),
            };
            if place(history.last) == Place::Before {
                continue;
            }
            for ((party, their_device), entries) in &history.by_party {
                if !has_kernel && !party.is_kernel() {
                    continue;
                }
                let placed = entries.iter().rev().map(|it| (it, place(it.time)));
                for (entry, place) in placed.take_while(|it| it.1 != Place::Before) {
                    for piece in pieces {
                        let counts = match (party.is_kernel(), piece.party.is_kernel()) {
                            // Those of two devices meet only in memory whose kind says so.
                            (true, true) => *their_device == device,
                            (false, false) => false,
                            // Programs test for the end of a copy before they use its buffer.
                            _ => {
                                place == Place::Beside
                                    || [piece, &entry.piece].into_iter().any(Piece::looks_outwards)
                            }
                        };
                        if counts {
                            let is_certain = entry.is_certain && place == Place::Beside;
                            partners.note_pair([entry.piece.side(), piece.side()], is_certain);
                        }
                    }
                }
            }
        }
    }

    /// Moves the older streams' work to `now`, if it is over by then, and else into the crowd.
    fn make_room(&mut self, start: &Start, now: Moment) {
        let mut oldest = Vec::from_iter(self.streams.iter().map(|(&slot, it)| (it.last, slot)));
        oldest.retain(|(_, slot)| ![CROWD, now.slot].contains(slot));
        oldest.sort_unstable();
        for &(time, slot) in &oldest[..MOST_STREAMS / 2] {
            let is_over = start.place_of(Moment { slot, time }) == Place::Before;
            self.crowd
                .extend((!is_over).then_some(Moment { slot, time }));
            self.move_work(slot, if is_over { now.slot } else { CROWD }, now.time);
        }
    }

    fn move_work(&mut self, from: Slot, to: Slot, time: u64) {
        let history = self.streams.remove(&from).unwrap_or_default();
        let to = self.streams.entry(to).or_default();
        for ((_, device), entries) in history.by_party {
            for Entry { piece, .. } in entries {
                to.add(device, Entry::in_doubt(piece, time));
            }
        }
    }
}
