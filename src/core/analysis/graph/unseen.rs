//! Widens a recorded launch's sharing by what its groups do not show: its partners, and its own copies
//! that the recorder could not see.

use super::sharing::{Home, Memory, Words, runs_a_system_fence};
use crate::analysis::Condition;
use crate::model::{ClassId, Facts, Link, Partner, Scope, SiteGraph, SiteId, WordUse};
use std::collections::BTreeSet;

impl<'a> Memory<'a> {
    /// `without` is a condition that a test leaves out.
    pub fn open_to(&mut self, code: &SiteGraph, partner: &'a Partner, without: Option<Condition>) {
        let Partner { link, scope, .. } = *partner;
        if link.may_hand_over() {
            self.share_data(code, scope);
            self.outsiders = self.outsiders.max(Some(scope));
            self.boundary = Scope::Gpu;
        }
        for index in self.global_words(|sites| has_class_in(code, sites, &partner.classes)) {
            match link {
                Link::Reductions if without == Some(Condition::PartnerReduces) => {}
                Link::Reductions => self.keep_atomic(index, scope),
                _ if without == Some(Condition::PartnerSharesFlags) => {}
                _ => self.words[index].widen(scope, true),
            }
        }
        self.partners.push(partner);
    }

    /// A copy that was not seen may have touched any word, from any block.
    pub fn add_unseen_copies(&mut self, code: &SiteGraph, facts: &Facts) {
        if facts.unseen.is_empty() {
            return;
        }
        // Such a fence may be there because the copy goes to the host.
        let scope = match runs_a_system_fence(code, facts) {
            true => Scope::Sys,
            false => Scope::Gpu,
        };
        self.share_data(code, scope);
        self.is_coarse = true;
        let is_strong = |sites: &[SiteId]| WordUse::of(code, sites).strongly;
        let reduces = (facts.unseen.iter()).any(|class| is_strong(&self.classes[class.0 as usize]));
        if reduces || scope == Scope::Sys {
            for index in self.global_words(is_strong) {
                self.words[index].widen(scope, true);
            }
        }
        if scope == Scope::Sys {
            self.outsiders = Some(scope);
        }
    }

    /// Any plain word may be the other party's too. So may a strong one, as the flags are now general.
    fn share_data(&mut self, code: &SiteGraph, scope: Scope) {
        (self.is_exact, self.facts, self.hears_outsiders) = (false, None, true);
        for index in self.global_words(|sites| !WordUse::of(code, sites).strongly) {
            self.words[index].widen(scope, false);
        }
    }

    fn global_words(&self, is_wanted: impl Fn(&[SiteId]) -> bool) -> Vec<usize> {
        let is_found = |words: &Words| {
            !matches!(words.home, Home::SharedMemory | Home::Barrier)
                && is_wanted(&Vec::from_iter(self.sites(words)))
        };
        Vec::from_iter((0..self.words.len()).filter(|&index| is_found(&self.words[index])))
    }

    /// The partner that may use the words of this site, or else any that may use a flag of another kernel.
    pub fn partner_at(&self, code: &SiteGraph, site: SiteId) -> Option<&'a Partner> {
        let is_boundary = code.access(site).is_none();
        let fits = |it: &&Partner| match is_boundary {
            true => it.link.may_hand_over(),
            false => has_class_in(code, &[site], &it.classes),
        };
        let partners = self.partners.iter().copied();
        partners.filter(fits).min_by_key(|it| it.link)
    }
}

impl Words<'_> {
    fn widen(&mut self, scope: Scope, is_flag: bool) {
        self.level = self.level.max(scope);
        self.is_flag |= is_flag;
    }
}

fn has_class_in(code: &SiteGraph, sites: &[SiteId], classes: &BTreeSet<ClassId>) -> bool {
    let mut own = sites.iter().filter_map(|&site| code.access(site)?.class);
    own.any(|class| classes.contains(&class))
}
