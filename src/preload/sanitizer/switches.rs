//! Subscribing switches the tools' callbacks on for every CUDA call, wanted or not, which makes a loop of
//! small launches a seventh slower. No documented call switches them off again, so we do.
//!
//! The driver has a word for each call, and gives those of the runtime's calls to every runtime that asks.
//! Those of its own calls follow. This layout is not documented: we write only if subscribing is seen to
//! turn these words from zero to one, and otherwise leave the calls slow.

use super::bindings::*;
use crate::hooks::in_driver;
use crate::objects;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The UUID of the export table through which a runtime finds its words.
const RUNTIME_HOOKS: [u8; 16] = 0xa094798c_2e74_2e74_93f2_0800200c0a66_u128.to_be_bytes();
const RUNTIME_CALLS: usize = 1024;
/// Subscribing passes over one of the runtime's calls in driver 580.
const MOST_LEFT_OFF: usize = 8;
/// Up to the newest that is listed below. A driver with fewer has a zero where its next table starts.
const DRIVER_CALLS: usize = CALL_cuCtxGetDevice_v2 as usize + 1;

/// Frameworks make these with each launch. They change nothing that the Sanitizer could need to follow.
const QUERIES: [u32; 9] = [
    CALL_cuCtxGetCurrent,
    CALL_cuCtxGetDevice,
    CALL_cuCtxGetDevice_v2,
    CALL_cuCtxGetId,
    CALL_cuDevicePrimaryCtxGetState,
    CALL_cuKernelGetName,
    CALL_cuPointerGetAttribute,
    CALL_cuStreamIsCapturing,
    CALL_cuStreamIsCapturing_ptsz,
];
const LAUNCHES: [u32; 4] = [
    CALL_cuLaunchKernel,
    CALL_cuLaunchKernel_ptsz,
    CALL_cuLaunchKernelEx,
    CALL_cuLaunchKernelEx_ptsz,
];

/// The words after `DRIVER_CALLS` once the Sanitizer of CUDA 13.0 has subscribed to driver 580. The middle
/// part is for the steps of a launch. Clearing a wrong word can make the Sanitizer abort, so that part is
/// touched only where all three are just as here.
const KNOWN_EVENTS: [&str; 3] = [
    "1111111111100100100000000000",
    "010010010110000000000000",
    "0111111111111",
];
const LENGTH: usize = RUNTIME_CALLS
    + DRIVER_CALLS
    + KNOWN_EVENTS[0].len()
    + KNOWN_EVENTS[1].len()
    + KNOWN_EVENTS[2].len();

#[derive(Clone, Copy)]
pub struct Switches<'a> {
    runtime: &'a [AtomicU32],
    driver: &'a [AtomicU32],
    /// Empty if they are not the known ones.
    launch_steps: &'a [AtomicU32],
}

/// The runtime's words and the driver's, if the driver has that much writable data there.
fn words_of_driver() -> Option<&'static [AtomicU32]> {
    type GetExportTable = unsafe extern "C" fn(*mut *const usize, *const c_void) -> u32;
    type GetWords = unsafe extern "C" fn(*mut *const AtomicU32, *mut usize);
    const GET_WORDS: usize = 2;
    let lookup = Some(in_driver(c"cuGetExportTable")).filter(|&address| address != 0)?;
    let driver = objects::holding(lookup)?;
    let (mut table, mut words, mut count) = (std::ptr::null(), std::ptr::null(), 0);
    // SAFETY: the first is the driver's function of that name. The table starts with its size in bytes, and
    // its layout is fixed, since statically linked runtimes of all ages call through it.
    unsafe {
        let lookup = std::mem::transmute::<usize, GetExportTable>(lookup);
        let is_there = lookup(&mut table, RUNTIME_HOOKS.as_ptr().cast()) == 0 && !table.is_null();
        if !is_there
            || *table <= GET_WORDS * size_of::<usize>()
            || !driver.holds(*table.add(GET_WORDS))
        {
            return None;
        }
        std::mem::transmute::<usize, GetWords>(*table.add(GET_WORDS))(&mut words, &mut count);
    }
    let range = words as usize..(words as usize).checked_add(LENGTH * size_of::<u32>())?;
    let is_as_known = count == RUNTIME_CALLS && words.is_aligned() && driver.holds_writable(&range);
    // SAFETY: they lie in the driver's data, and the driver is never unloaded.
    is_as_known.then(|| unsafe { std::slice::from_raw_parts(words, LENGTH) })
}

fn digits(text: &str) -> impl Iterator<Item = u32> {
    text.bytes().map(|digit| (digit - b'0').into())
}

fn all_are<'a>(words: impl IntoIterator<Item = &'a AtomicU32>, value: u32) -> bool {
    words.into_iter().all(|word| word.load(Relaxed) == value)
}

impl<'a> Switches<'a> {
    /// Runs `subscribe`, and returns the switches if it is seen to have set them.
    pub fn set_by<T>(subscribe: impl FnOnce() -> T) -> (T, Option<Switches<'static>>) {
        Switches::among(words_of_driver(), subscribe)
    }

    fn among<T>(
        words: Option<&'a [AtomicU32]>,
        subscribe: impl FnOnce() -> T,
    ) -> (T, Option<Switches<'a>>) {
        let words = words.filter(|&words| all_are(words, 0));
        let subscribed = subscribe();
        (
            subscribed,
            words.map(Switches::new).filter(Switches::are_on),
        )
    }

    fn new(words: &'a [AtomicU32]) -> Switches<'a> {
        let (runtime, rest) = words.split_at(RUNTIME_CALLS);
        let (driver, events) = rest.split_at(DRIVER_CALLS);
        let found = events.iter().map(|word| word.load(Relaxed));
        let launch_steps = match found.eq(KNOWN_EVENTS.into_iter().flat_map(digits)) {
            true => &events[KNOWN_EVENTS[0].len()..][..KNOWN_EVENTS[1].len()],
            false => &[],
        };
        Switches {
            runtime,
            driver,
            launch_steps,
        }
    }

    fn are_on(&self) -> bool {
        let others = self.runtime.iter().filter(|word| word.load(Relaxed) != 1);
        all_are(self.driver, 1) && others.clone().count() <= MOST_LEFT_OFF && all_are(others, 0)
    }

    fn set_calls(self, calls: &[u32], on: bool) {
        for &call in calls {
            self.driver[call as usize].store(on.into(), Relaxed);
        }
    }

    /// The Sanitizer does not need the runtime's calls, as it works for programs that have no runtime.
    pub fn turn_off(self) {
        let all = self.runtime.iter().chain(self.launch_steps);
        all.for_each(|word| word.store(0, Relaxed));
        self.set_calls(&QUERIES, false);
        self.set_calls(&LAUNCHES, false);
    }

    /// Before the first patch, so that the Sanitizer sees a patched kernel's launch as it expects to.
    pub fn turn_launches_on(self) {
        for (word, value) in self.launch_steps.iter().zip(digits(KNOWN_EVENTS[1])) {
            word.store(value, Relaxed);
        }
        self.set_calls(&LAUNCHES, true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CALLS: usize = RUNTIME_CALLS + DRIVER_CALLS;

    /// As driver 580 leaves them, but for those that are `flipped`.
    fn subscribed(flipped: impl IntoIterator<Item = usize>) -> Vec<u32> {
        let mut words = vec![1; CALLS];
        words.extend(KNOWN_EVENTS.into_iter().flat_map(digits));
        flipped
            .into_iter()
            .chain([130])
            .for_each(|index| words[index] ^= 1);
        words
    }

    /// The words that we change, if subscribing takes them from `before` to `after`.
    fn changed(before: u32, after: &[u32], work: impl FnOnce(Switches)) -> Vec<usize> {
        let words = Vec::from_iter((0..LENGTH).map(|_| AtomicU32::new(before)));
        let pairs = words.iter().zip(after);
        let subscribe = || pairs.for_each(|(word, &value)| word.store(value, Relaxed));
        if let ((), Some(switches)) = Switches::among(Some(&words), subscribe) {
            work(switches);
        }
        Vec::from_iter((0..LENGTH).filter(|&index| words[index].load(Relaxed) != after[index]))
    }

    #[test]
    fn launches_go_unheard_until_the_first_patch() {
        let unheard = RUNTIME_CALLS - 1 + QUERIES.len();
        let off = changed(0, &subscribed([]), |it| it.turn_off());
        let (calls, steps) = off.split_at(unheard + LAUNCHES.len());
        assert!(calls.iter().all(|&index| index < CALLS));
        assert_eq!(steps, [1849, 1852, 1855, 1857, 1858]);
        let patched = changed(0, &subscribed([]), |it| {
            it.turn_off();
            it.turn_launches_on();
        });
        assert_eq!(patched.len(), unheard);
    }

    #[test]
    fn words_that_do_not_act_as_known_are_left_alone() {
        let off = |before, after: Vec<u32>| changed(before, &after, |it| it.turn_off());
        assert!(
            off(1, subscribed([])).is_empty(),
            "another tool had set them"
        );
        assert!(off(0, subscribed([CALLS - 1])).is_empty());
        assert!(off(0, subscribed(500..600)).is_empty());
        assert_eq!(off(0, subscribed([LENGTH - 1])).last(), Some(&(CALLS - 1)));
    }
}
