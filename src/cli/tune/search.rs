//! Which sets of findings are measured, and which is kept.
//!
//! First each kernel runs with each of its findings alone, and with all. Gains do not add up: two fences may pay only
//! together. So findings that share a kernel are chosen as a set, and only a set that was itself measured is kept.

use super::kernel::{Set, TunedKernel, extended};
use super::profile::Profile;
use scope_advice_core::model::{Measured, Measurements, Ratio, SMALLEST_CHANGE};
use scope_advice_core::report::{Report, Suggestion};
use scope_advice_core::verify::{Estimate, Observed, Trials};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// In one kernel, by their estimates. Each costs a compile.
const MOST_ALONE: usize = 8;
/// A kernel with less of the GPU time is worth no further run.
const SMALLEST_SHARE: f64 = 0.005;
/// The high end of an interval over its low end, beyond which more rounds are wanted.
const VAGUE: f64 = 1.06;

pub struct Search<'r> {
    report: &'r Report<'r>,
    findings: Vec<&'r Suggestion>,
    pub kernels: Vec<TunedKernel>,
    /// Findings that are linked by the kernels that they are in.
    groups: Vec<Set>,
    /// The groups whose candidates have not yet been given to their kernels.
    before_final: Vec<Set>,
    profile: Profile,
}

impl<'r> Search<'r> {
    pub fn new(report: &'r Report<'r>, findings: Vec<&'r Suggestion>) -> Search<'r> {
        let mut by_build: BTreeMap<_, Set> = BTreeMap::new();
        for (index, finding) in findings.iter().enumerate() {
            for kernel in report.edited_kernels(&[finding]) {
                let own = by_build.entry((kernel.name, kernel.build)).or_default();
                own.insert(index);
            }
        }
        let (mut kernels, mut groups) = (Vec::new(), Vec::<Set>::new());
        for ((name, build), own) in by_build {
            let linked = groups.extract_if(.., |it| !it.is_disjoint(&own));
            let group = linked.fold(own.clone(), |all, it| &all | &it);
            groups.push(group);
            let all = report.recording().kernels.iter();
            let recorded = Vec::from_iter(all.filter(|it| it.name == name && it.build == build));
            let is_closed = own.iter().all(|&it| !findings[it].has_edit());
            kernels.push(TunedKernel::new(kernels.len(), &recorded, own, is_closed));
        }
        let mut search = Search {
            report,
            findings,
            kernels,
            before_final: groups.clone(),
            groups,
            profile: Profile::default(),
        };
        for index in 0..search.kernels.len() {
            let all = search.kernels[index].findings.clone();
            let mut best = Vec::from_iter(all.iter().copied());
            best.sort_by_key(|&it| Reverse(search.findings[it].gain_cycles));
            let alone = best.into_iter().take(MOST_ALONE).map(|it| Set::from([it]));
            search.begin(index, alone.chain([all]).collect());
        }
        search
    }

    fn begin(&mut self, kernel: usize, sets: Vec<Set>) {
        let kernel = &mut self.kernels[kernel];
        let (name, build) = (kernel.name.clone(), kernel.build.clone());
        kernel.begin(sets, |set| {
            let advice = Vec::from_iter(set.iter().map(|&it| self.findings[it]));
            let mut edited = self.report.edited_kernels(&advice).into_iter();
            let own = edited.find(|it| it.name == name && it.build == build);
            own.map_or(Vec::new(), |it| it.edits)
        });
    }

    pub fn running_kernels(&self) -> usize {
        self.kernels.iter().filter(|it| it.is_running).count()
    }

    pub fn trials(&self) -> Trials {
        Trials {
            are_timed: true,
            kernels: self.kernels.iter().map(TunedKernel::trial).collect(),
        }
    }

    pub fn add(&mut self, run: &[Observed], is_whole: bool) {
        self.profile.add(run, is_whole);
        self.kernels.iter_mut().for_each(|it| it.add(run));
    }

    /// Decides what the next run measures. Only if it `may_refine` does a wide interval call for one.
    pub fn plan_next_run(&mut self, may_refine: bool) {
        let least_ms = SMALLEST_SHARE * self.profile.total_ms();
        let profile = &self.profile;
        let matters = |kernel: &TunedKernel| kernel.total_ms(profile) >= least_ms;
        let matters = Vec::from_iter(self.kernels.iter().map(matters));
        for (kernel, &matters) in self.kernels.iter_mut().zip(&matters) {
            let is_open = |set| match kernel.estimate(set, profile).and_then(Estimate::ratio) {
                Some(it) => may_refine && it.high / it.low > VAGUE && it.high > SMALLEST_CHANGE,
                None => true,
            };
            if matters && kernel.has_advanced && kernel.sets().iter().any(is_open) {
                kernel.go_on();
            }
        }
        for group in std::mem::take(&mut self.before_final) {
            let is_own = |&it: &usize| !self.kernels[it].findings.is_disjoint(&group);
            let own = Vec::from_iter((0..self.kernels.len()).filter(is_own));
            if own.iter().any(|&it| self.kernels[it].is_running) {
                self.before_final.push(group);
                continue;
            }
            let candidates = self.candidates(&group);
            for index in own.into_iter().filter(|&it| matters[it]) {
                let kernel = &self.kernels[index];
                let is_new = |part: Set| !part.is_empty() && !kernel.sets().contains(&part);
                if kernel.has_advanced && candidates.iter().map(|it| kernel.part_of(it)).any(is_new)
                {
                    self.begin(index, candidates.clone());
                }
            }
        }
    }

    fn kernels_of(&self, set: &Set) -> impl Iterator<Item = &TunedKernel> {
        self.kernels
            .iter()
            .filter(|it| !it.findings.is_disjoint(set))
    }

    fn total_ms(&self, set: &Set) -> f64 {
        let kernels = self.kernels_of(set);
        kernels.map(|it| it.total_ms(&self.profile)).sum()
    }

    /// Of those of the set's kernels that were measured with it.
    fn measured_part(&self, set: &Set) -> Estimate {
        let estimate = |it: &TunedKernel| it.estimate(&it.part_of(set), &self.profile);
        self.kernels_of(set).filter_map(estimate).sum()
    }

    /// Of the set's kernels.
    fn ratio(&self, set: &Set) -> Option<Ratio> {
        extended(self.measured_part(set), self.total_ms(set))?.ratio()
    }

    /// Of work that takes `total_ms`, and includes the set's kernels.
    fn ratio_within(&self, set: &Set, total_ms: f64) -> Option<Ratio> {
        let measured = self.measured_part(set);
        let rest = Estimate::unchanged((total_ms - measured.before_ms).max(0.0));
        [measured, rest].into_iter().sum::<Estimate>().ratio()
    }

    /// In the order of preference: what is faster alone; the best of that; what is not slower alone, first without
    /// what should gain nothing; and all.
    fn candidates(&self, group: &Set) -> Vec<Set> {
        let alone = BTreeMap::from_iter(group.iter().map(|&it| (it, self.ratio(&[it].into()))));
        let those = |holds: fn(Option<Ratio>) -> bool| {
            Set::from_iter(group.iter().copied().filter(|it| holds(alone[it])))
        };
        let faster = those(|it| it.is_some_and(Ratio::is_faster));
        let saving = |&it: &usize| {
            let measured = self.measured_part(&[it].into());
            measured.before_ms - measured.after_ms
        };
        let best = (faster.iter().copied()).max_by(|a, b| saving(a).total_cmp(&saving(b)));
        let harmless = those(|it| !it.is_some_and(Ratio::is_slower));
        let should_gain = |it: &usize| faster.contains(it) || self.findings[*it].gain_cycles > 0;
        let promising = Set::from_iter(harmless.iter().copied().filter(should_gain));
        let best = Set::from_iter(best);
        let all = [faster, best, promising, harmless, group.clone()];
        all.into_iter().filter(|it| !it.is_empty()).collect()
    }

    /// A later candidate must be measurably better.
    fn choose(&self, group: &Set) -> Option<Set> {
        let total_ms = self.total_ms(group);
        (self.candidates(group).into_iter())
            .filter(|it| self.ratio(it).is_some_and(Ratio::is_faster))
            .filter_map(|it| Some((self.ratio_within(&it, total_ms)?, it)))
            .reduce(|best, next| {
                let is_better = next.0.low > best.0.speedup
                    && next.0.speedup > best.0.speedup * SMALLEST_CHANGE;
                if is_better { next } else { best }
            })
            .map(|it| it.1)
    }

    fn remark(&self, finding: usize, kept: Option<&Set>, has_figure: bool) -> Option<String> {
        let own = Set::from([finding]);
        let limit = |it: &TunedKernel| it.register_limit(&it.part_of(kept.unwrap_or(&own)));
        if let Some(limit) = self.kernels_of(&own).filter_map(limit).min() {
            return Some(format!(
                "it was held to {limit} registers a thread, or a launch could have failed or hung; \
                 a rebuild needs that limit too"
            ));
        }
        let problem = self.kernels_of(&own).find_map(|it| it.problem.clone());
        let is_tried = |it: &TunedKernel| it.has_tried(&own);
        (!has_figure).then(|| match problem {
            Some(problem) => problem,
            None if self.total_ms(&own) == 0.0 => {
                "no launch of its kernel's recorded build was timed".into()
            }
            None if !self.kernels_of(&own).any(is_tried) => {
                format!("only {MOST_ALONE} findings of a kernel are tried alone")
            }
            None => "too few launches of one shape were timed".into(),
        })
    }

    /// All that is known so far.
    pub fn measurements(&self) -> Measurements {
        let chosen = Vec::from_iter(self.groups.iter().filter_map(|it| self.choose(it)));
        let gpu_ms = self.profile.total_ms();
        let measured = |(index, finding): (usize, &&Suggestion)| {
            let own = Set::from([index]);
            let kept = chosen.iter().find(|it| it.contains(&index));
            let share = (self.total_ms(&own) / gpu_ms).min(1.0);
            let alone = self.ratio(&own);
            Measured {
                place: finding.place.clone(),
                confidence: finding.confidence,
                edits: self.report.hash_of(finding),
                share: if gpu_ms > 0.0 { share } else { 0.0 },
                alone,
                kept: kept.and_then(|it| self.ratio(it)),
                remark: self.remark(index, kept, alone.is_some()),
            }
        };
        let all = Set::from_iter(chosen.iter().flatten().copied());
        Measurements {
            findings: self.findings.iter().enumerate().map(measured).collect(),
            gpu_ms,
            untimed_launches: self.profile.untimed_launches(),
            program: self.ratio_within(&all, gpu_ms).filter(|_| !all.is_empty()),
        }
    }
}
