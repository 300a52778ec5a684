//! Matches the values that are passed with the objects that receive them. A value that none
//! receives, or an object that receives something else, is a doubt.

use super::found::Atomics;
use super::object::{Role, is_null};
use super::search::Search;
use super::spelling::Template;
use crate::fix::rewrite::expression;
use std::collections::HashSet;

impl Search<'_> {
    pub fn finish(mut self) -> Atomics {
        let (slots, mut filled) = (std::mem::take(&mut self.slots), HashSet::new());
        for (spelling, mention, value) in std::mem::take(&mut self.passed) {
            for slot in slots.iter().filter(|it| it.tokens == value.tokens) {
                self.relate(spelling, slot.spelling);
                filled.insert(slot.tokens.clone());
            }
            if !filled.contains(&value.tokens) {
                let is_barrier = self.found.spellings[spelling].template == Template::Barrier;
                let role = match value.callee(self.code).map(|it| self.code.word(it)) {
                    Some("init") if is_barrier => Role::Harmless,
                    _ => value.role_alone(self.code),
                };
                self.take(spelling, mention, &value, role);
            }
        }
        for slot in slots.iter().filter(|it| it.is_typed) {
            if !filled.contains(&slot.tokens) && !is_null(self.code, &slot.tokens) {
                self.doubt(slot.spelling, slot.tokens.start);
            }
        }
        for (spelling, parameter) in std::mem::take(&mut self.redeclared) {
            match self.parameters.get(&parameter) {
                Some(&other) => self.relate(spelling, other),
                None => self.doubt(spelling, parameter),
            }
        }
        // A value that was lost from sight may turn up where its type cannot be checked.
        let lost = self.found.doubts.clone();
        let unfilled = slots.iter().filter(|it| !filled.contains(&it.tokens));
        let open = unfilled.filter(|it| {
            let may_give =
                |at| expression::is_call(self.code, at) || self.visited.contains_key(&at);
            it.tokens.clone().any(may_give)
        });
        let open = Vec::from_iter(open.map(|it| it.spelling).chain(self.aggregated.clone()));
        for spelling in open {
            let spellings = &self.found.spellings;
            let kind = |it: usize| (spellings[it].template, spellings[it].scope);
            if let Some(&(_, token)) = lost.iter().find(|it| kind(it.0) == kind(spelling)) {
                self.doubt(spelling, token);
            }
        }
        self.found.uses.sort_by_key(|it| it.expression.tokens.start);
        self.found.doubts.sort_by_key(|it| it.1);
        self.found
    }
}
