//! Subscribing switches the tools' callbacks on for every CUDA call, wanted or not, which makes a loop of
//! small launches a seventh slower. No documented call switches them off again, so we do.
//!
//! The driver has a word for each call, and gives those of the runtime's calls to every runtime that asks.
//! Those of its own calls follow. This layout is not documented: we write only to words that were all zero
//! before subscribing and all one after, and otherwise leave the calls slow.

use super::bindings::*;
use crate::hooks::in_driver;
use crate::objects;
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The UUID of the export table through which a runtime finds its words.
const RUNTIME_HOOKS: [u8; 16] = 0xa094798c_2e74_2e74_93f2_0800200c0a66_u128.to_be_bytes();
const RUNTIME_CALLS: usize = 1024;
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

impl<'a> Switches<'a> {
    /// Runs `subscribe`, and returns the switches if it is seen to have set them all.
    pub fn set_by<T>(subscribe: impl FnOnce() -> T) -> (T, Option<Switches<'static>>) {
        Switches::among(words_of_driver(), subscribe)
    }

    fn among<T>(
        words: Option<&'a [AtomicU32]>,
        subscribe: impl FnOnce() -> T,
    ) -> (T, Option<Switches<'a>>) {
        let switches = words.map(|words| {
            let (runtime, driver) = words.split_at(RUNTIME_CALLS);
            // No call has the number 0.
            Switches {
                runtime: &runtime[1..],
                driver,
            }
        });
        let switches = switches.filter(|switches| switches.all_are(0));
        (subscribe(), switches.filter(|switches| switches.all_are(1)))
    }

    fn all_are(self, value: u32) -> bool {
        let mut all = self.runtime.iter().chain(&self.driver[1..]);
        all.all(|word| word.load(Relaxed) == value)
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

    const LENGTH: usize = RUNTIME_CALLS + DRIVER_CALLS;

    /// The words after subscribing sets those below `set` and we turn off what we may.
    fn after(before: u32, set: usize) -> Vec<u32> {
        let words = Vec::from_iter((0..LENGTH).map(|_| AtomicU32::new(before)));
        let subscribe = || words[..set].iter().for_each(|word| word.store(1, Relaxed));
        if let ((), Some(switches)) = Switches::among(Some(&words), subscribe) {
            switches.turn_off();
        }
        words.into_iter().map(AtomicU32::into_inner).collect()
    }

    #[test]
    fn only_the_calls_that_are_listed_go_unheard() {
        let words = after(0, LENGTH);
        let (runtime, driver) = words.split_at(RUNTIME_CALLS);
        assert!(runtime[1..].iter().all(|&word| word == 0));
        let off = driver.iter().filter(|&&word| word == 0);
        assert_eq!(off.count(), QUERIES.len() + LAUNCHES.len());
    }

    #[test]
    fn words_that_do_not_act_as_switches_are_left_alone() {
        assert_eq!(after(1, LENGTH), [1; LENGTH], "another tool had set them");
        let other_layout = after(0, LENGTH - 1);
        assert_eq!(other_layout[..LENGTH - 1], [1; LENGTH - 1]);
    }
}
