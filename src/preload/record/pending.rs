//! The recorded launches that have not been seen to end, in their order.

use super::plan::Plan;
use crate::journal::Touched;
use scope_advice_core::shadow::StrongWords;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

/// What we expect of a result besides its counters, until one has come.
const USUAL_RESULT_WORDS: u64 = 256;
/// A launch adds `sa_begin`, `sa_sweep` and `sa_publish` to the driver's queue, and with TMA `sa_resolve`.
pub const ADDED_ENTRIES: usize = 3;
/// A graph takes one entry unless it is huge.
const GRAPH_KERNELS_PER_ENTRY: usize = 64;

/// What they take of the driver's queue and of the ring.
#[derive(Clone, Copy, Default)]
pub struct Load {
    pub launches: usize,
    pub entries: usize,
    /// Of kernels and of graphs.
    pub launch_calls: usize,
    pub largest_result_words: u64,
    pub longest_kernel: Duration,
}

#[derive(Clone)]
pub struct Expected {
    pub plan: Arc<Plan>,
    pub touched: Touched,
    /// The number of its launch call. The results of one graph can come in any order.
    call: u64,
    /// Those of the driver's queue that its end frees. In a graph only the last has any.
    entries: usize,
}

#[derive(Default)]
pub struct Pending {
    launches: VecDeque<Expected>,
    calls: u64,
    pub load: Load,
    /// No more results will come.
    pub is_closed: bool,
}

impl Pending {
    /// The plans are those of one launch call. Returns where each one's words will be.
    pub fn extend(&mut self, plans: &[Arc<Plan>]) -> Vec<Touched> {
        self.calls += 1;
        let push = |(index, plan): (usize, &Arc<Plan>)| {
            let resolves = usize::from(plan.geometry.log_capacity() > 0);
            let entries = usize::from(index + 1 == plans.len())
                * (ADDED_ENTRIES + resolves + index / GRAPH_KERNELS_PER_ENTRY);
            let (plan, touched) = (plan.clone(), Touched::default());
            let words = USUAL_RESULT_WORDS + plan.counters.len() as u64;
            self.note_result(words, Duration::ZERO);
            self.load.launches += 1;
            self.load.entries += entries;
            self.load.launch_calls += usize::from(entries > 0);
            self.launches.push_back(Expected {
                plan,
                touched: touched.clone(),
                call: self.calls,
                entries,
            });
            touched
        };
        plans.iter().enumerate().map(push).collect()
    }

    pub fn note_result(&mut self, words: u64, kernel_time: Duration) {
        self.load.largest_result_words = self.load.largest_result_words.max(words);
        self.load.longest_kernel = self.load.longest_kernel.max(kernel_time);
    }

    /// If its words have not come, they never will.
    pub fn remove(&mut self, place: usize) -> Option<Arc<Plan>> {
        let launch = self.launches.remove(place)?;
        launch.touched.set(StrongWords::unknown());
        self.load.launches -= 1;
        self.load.entries -= launch.entries;
        self.load.launch_calls -= usize::from(launch.entries > 0);
        Some(launch.plan)
    }

    pub fn remove_last(&mut self, count: usize) {
        for place in (0..self.launches.len()).rev().take(count) {
            self.remove(place);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.launches.iter().map(|it| &it.plan)
    }

    /// With its place.
    pub fn find(&self, ticket: u64) -> Option<(usize, Expected)> {
        let place = self.iter().position(|plan| plan.ticket == ticket)?;
        Some((place, self.launches[place].clone()))
    }

    /// How many launches are of earlier calls. Those have ended, so their results are lost.
    pub fn count_earlier(&self, launch: &Expected) -> usize {
        self.launches.partition_point(|it| it.call < launch.call)
    }
}
