//! Work of one kind that the host has not waited for, oldest first.

use crate::journal::clock::{Clock, Moment, Slot, Timeline};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::hash::Hash;

/// Of equal items in one stream it keeps the last: what can run beside an earlier one can run beside that.
pub struct Unfinished<T> {
    /// A clock has here the time up to which all items are over. Those that wait for it start from there.
    bookmark: Slot,
    items: BTreeMap<u64, (Slot, T)>,
    times: FxHashMap<(Slot, T), u64>,
}

/// What is over before a stream's next work starts: what it waits for, and what the host has waited for.
pub struct View<'a> {
    pub stream: &'a mut Timeline,
    pub host: &'a Clock,
    pub counter: &'a mut u64,
}

impl<T: Copy + Eq + Hash> Unfinished<T> {
    pub fn new(bookmark: Slot) -> Self {
        Unfinished {
            bookmark,
            items: BTreeMap::new(),
            times: FxHashMap::default(),
        }
    }

    /// No other item has this moment.
    pub fn push(&mut self, Moment { slot, time }: Moment, item: T) {
        if let Some(earlier) = self.times.insert((slot, item), time) {
            self.items.remove(&earlier);
        }
        self.items.insert(time, (slot, item));
    }

    pub fn remove(&mut self, key: (Slot, T)) {
        if let Some(time) = self.times.remove(&key) {
            self.items.remove(&time);
        }
    }

    /// The oldest item that can run beside the stream's next work.
    pub fn first_unordered(&self, view: &mut View) -> Option<(Slot, T)> {
        if self.items.is_empty() {
            return None;
        }
        let clocks = [view.stream.clock(), view.host];
        let start = (clocks[0].time_of(self.bookmark)).max(clocks[1].time_of(self.bookmark));
        let (mut over, mut count) = (start, 0);
        let unordered = self.items.range(start + 1..).find(|&(&time, &(slot, _))| {
            let is_over = (clocks.iter()).any(|clock| clock.knows(Moment { slot, time }));
            if is_over {
                (over, count) = (time, count + 1);
            }
            !is_over
        });
        // One item is read again as fast as a bookmark is moved.
        if count > 1 {
            view.stream.note(self.bookmark, over, view.counter);
        }
        unordered.map(|(_, &key)| key)
    }

    pub fn take_unordered(&mut self, view: &mut View) -> Option<(Slot, T)> {
        self.first_unordered(view).inspect(|&key| self.remove(key))
    }

    pub fn forget_oldest(&mut self, host: &Clock) {
        while let Some((&time, &(slot, item))) = self.items.first_key_value()
            && host.knows(Moment { slot, time })
        {
            self.remove((slot, item));
        }
    }
}
