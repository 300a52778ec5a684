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

#[derive(Clone, Copy)]
pub struct Switches<'a> {
    runtime: &'a [AtomicU32],
    driver: &'a [AtomicU32],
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
    let length = RUNTIME_CALLS + DRIVER_CALLS;
    let range = words as usize..(words as usize).checked_add(length * size_of::<u32>())?;
    let is_as_known = count == RUNTIME_CALLS && words.is_aligned() && driver.holds_writable(&range);
    // SAFETY: they lie in the driver's data, and the driver is never unloaded.
    is_as_known.then(|| unsafe { std::slice::from_raw_parts(words, length) })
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
        let switches = words.map(|words| {
            let (runtime, driver) = words.split_at(RUNTIME_CALLS);
            Switches { runtime, driver }
        });
        let switches = switches.filter(|it| all_are(it.runtime, 0) && all_are(it.driver, 0));
        (subscribe(), switches.filter(Switches::are_on))
    }

    fn are_on(&self) -> bool {
        let others = self.runtime.iter().filter(|word| word.load(Relaxed) != 1);
        all_are(self.driver, 1) && others.clone().count() <= MOST_LEFT_OFF && all_are(others, 0)
    }

    fn set(self, calls: &[u32], on: bool) {
        for &call in calls {
            self.driver[call as usize].store(on.into(), Relaxed);
        }
    }

    /// The Sanitizer does not need the runtime's calls, as it works for programs that have no runtime.
    pub fn turn_off(self) {
        self.runtime.iter().for_each(|word| word.store(0, Relaxed));
        self.set(&QUERIES, false);
        self.set(&LAUNCHES, false);
    }

    /// Before the first patch, so that the Sanitizer sees a patched kernel's launch as it expects to.
    pub fn turn_launches_on(self) {
        self.set(&LAUNCHES, true);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::ops::Range;

    const LENGTH: usize = RUNTIME_CALLS + DRIVER_CALLS;

    /// The words after subscribing sets all but those `left_off`, and we turn off what we may.
    fn after(before: u32, left_off: Range<usize>) -> Vec<u32> {
        let words = Vec::from_iter((0..LENGTH).map(|_| AtomicU32::new(before)));
        let set = (0..LENGTH).filter(|index| !left_off.contains(index));
        let subscribe = || set.for_each(|index| words[index].store(1, Relaxed));
        if let ((), Some(switches)) = Switches::among(Some(&words), subscribe) {
            switches.turn_off();
        }
        words.into_iter().map(AtomicU32::into_inner).collect()
    }

    fn count_off(words: &[u32]) -> usize {
        words.iter().filter(|&&word| word == 0).count()
    }

    #[test]
    fn only_the_calls_that_are_listed_go_unheard() {
        let as_driver_580 = after(0, 130..131);
        let (runtime, driver) = as_driver_580.split_at(RUNTIME_CALLS);
        assert_eq!(count_off(runtime), RUNTIME_CALLS);
        assert_eq!(count_off(driver), QUERIES.len() + LAUNCHES.len());
    }

    #[test]
    fn words_that_do_not_act_as_switches_are_left_alone() {
        assert_eq!(count_off(&after(1, 0..0)), 0, "another tool had set them");
        assert_eq!(count_off(&after(0, LENGTH - 1..LENGTH)), 1);
        assert_eq!(count_off(&after(0, 500..600)), 100);
    }
}
