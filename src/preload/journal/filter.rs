//! The kernels that `--kernel` has passed over, to be listed if it matches none.

use parking_lot::Mutex;
use scope_advice_core::code::reader;
use scope_advice_core::report::kernel_name;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

const MOST_LISTED: usize = 20;

#[derive(Default)]
pub struct KernelFilter {
    parts: Vec<String>,
    has_matched: AtomicBool,
    /// Of those that may synchronize.
    passed_over: Mutex<BTreeSet<String>>,
}

impl KernelFilter {
    pub(super) fn new(parts: Vec<String>) -> KernelFilter {
        KernelFilter {
            parts,
            ..KernelFilter::default()
        }
    }

    pub fn selects(&self, kernel: &str) -> bool {
        reader::is_selected(&self.parts, kernel)
    }

    /// A kernel that may synchronize was launched.
    pub fn note_launch(&self, kernel: &str) {
        match self.selects(kernel) {
            true => self.has_matched.store(true, Relaxed),
            false => drop(self.passed_over.lock().insert(kernel_name(kernel))),
        }
    }

    pub(super) fn note(&self) -> Option<String> {
        let names = self.passed_over.lock();
        if self.has_matched.load(Relaxed) || names.is_empty() {
            return None;
        }
        let mut listed = Vec::from_iter(names.iter().take(MOST_LISTED).map(|it| format!("`{it}`")));
        if names.len() > MOST_LISTED {
            listed.push(format!("and {} more", names.len() - MOST_LISTED));
        }
        Some(format!(
            "The kernel filter `{}` matched nothing that synchronizes in this process. Give it a part of one of these: {}.",
            self.parts.join(","),
            listed.join(", ")
        ))
    }
}
