//! Puts one race-free program through the analysis, applies the advice, and compares behaviours.

use super::lower::{Lowered, lower};
use super::program::{Action, Barrier, Hopper, Program, Spot, Usage, Variable};
use crate::checker::{self, Behaviour, Limits, Outcome};
use scope_advice_core::analysis::{self, Options};
use scope_advice_core::model::{self, Confidence, Findings, Order, Rework, Scope, Semantics};
use std::collections::BTreeMap;

/// Bounds the time that one program takes. Larger ones are left out.
const STEPS: u64 = 20_000;

/// What becomes of all copies of one operation.
#[derive(Clone)]
pub struct Edit {
    pub spots: Vec<Spot>,
    pub to: model::Edit,
    /// For a fence that moves: the statements that it then follows.
    pub after: Vec<Spot>,
}

impl Edit {
    pub fn set(spots: Vec<Spot>, to: Semantics) -> Edit {
        Edit {
            spots,
            to: model::Edit::Set(to),
            after: Vec::new(),
        }
    }
}

/// A program that is free of races, and can finish.
#[derive(Debug)]
pub struct Subject {
    pub program: Program,
    behaviour: Behaviour,
}

#[derive(Debug)]
pub enum Unfit {
    Racy([Spot; 2]),
    Invalid,
    TooLarge,
    NeverFinishes,
}

/// What edits did to a program.
pub struct Harm {
    pub edited: Program,
    /// The accesses that race, and the outcome that is new, in words.
    pub race: Option<String>,
    pub outcome: Option<String>,
}

pub struct Advised {
    pub findings: Findings,
    /// The safe advice; or the paper's, if the options ask for it.
    pub edits: Vec<Edit>,
}

impl Subject {
    pub fn new(program: &Program) -> Result<Subject, Unfit> {
        if !program.is_valid() {
            return Err(Unfit::Invalid);
        }
        let compiled = program.compile();
        let limits = Limits {
            steps: STEPS,
            stop_at_race: true,
        };
        let behaviour = checker::explore(&compiled.code, limits).ok_or(Unfit::TooLarge)?;
        if let Some(race) = behaviour.race {
            return Err(Unfit::Racy(race.map(|position| compiled.spot(position))));
        }
        if !behaviour
            .outcomes
            .iter()
            .any(|outcome| outcome.stalled.is_empty())
        {
            return Err(Unfit::NeverFinishes);
        }
        Ok(Subject {
            program: program.clone(),
            behaviour,
        })
    }

    pub fn lower(&self) -> Lowered {
        let compiled = self.program.compile();
        let reached = self
            .behaviour
            .reached
            .iter()
            .map(|&position| compiled.spot(position));
        lower(&self.program, &reached.collect(), &self.overtaken())
    }

    /// The counters that can pass a value while a thread waits for it, which then waits for ever.
    pub fn overtaken(&self) -> Vec<Variable> {
        let mut variables = Vec::new();
        for outcome in &self.behaviour.outcomes {
            for &id in &outcome.stalled {
                let accesses = self.program.threads[id]
                    .statements
                    .iter()
                    .filter_map(|it| it.action.access());
                let values = &outcome.registers[id];
                for (index, read) in accesses.filter(|it| it.usage != Usage::Unused).enumerate() {
                    let wanted = match read.usage {
                        Usage::Until { value, .. } => value,
                        Usage::UntilTicket => values[index - 1],
                        _ => continue,
                    };
                    variables.extend((values[index].abs() > wanted.abs()).then_some(read.variable));
                }
            }
        }
        variables
    }

    pub fn advise(&self, options: &Options) -> Advised {
        let lowered = self.lower();
        let findings = analysis::analyze(&lowered.recording, options);
        let wanted = if options.paper {
            Confidence::Paper
        } else {
            Confidence::Safe
        };
        let mut edits = Vec::new();
        for verdict in &findings.verdicts {
            for advice in verdict
                .advice
                .iter()
                .filter(|advice| advice.confidence == wanted)
            {
                let copies = lowered
                    .sites
                    .iter()
                    .filter(|(_, site)| verdict.copies.contains(site));
                edits.push(Edit {
                    spots: copies.map(|(&spot, _)| spot).collect(),
                    to: advice.edit(),
                    after: Vec::from_iter(lowered.sites.keys().copied().filter(|&it| {
                        let (at, next) =
                            (lowered.sites[&it], lowered.firsts.get(&(it.0, it.1 + 1)));
                        let mut landings = advice.landings.iter();
                        landings.any(|(kernel, it)| {
                            (*kernel, it.branch, Some(&it.way)) == (at.kernel, at.site, next)
                        })
                    })),
                });
            }
        }
        Advised { findings, edits }
    }

    /// `None` if the edited program has no race, and no outcome that this one lacks.
    pub fn harm(&self, edits: &[Edit]) -> Option<Harm> {
        if edits.is_empty() {
            return None;
        }
        let edited = apply(&self.program, edits);
        assert!(
            edited.is_valid(),
            "the advice for\n{}is not PTX:\n{edited}",
            self.program
        );
        let compiled = edited.compile();
        let behaviour =
            checker::explore(&compiled.code, Limits::NONE).expect("edits add few events");
        // A fence in a new place may order more.
        let adds_fence = |it: &Edit| {
            !it.after.is_empty() || it.to.rework() == Some(model::Rework::BlockFenceBefore)
        };
        assert!(
            edits.iter().any(adds_fence) || self.behaviour.outcomes.is_subset(&behaviour.outcomes),
            "the advice strengthens\n{}or the checker loses an outcome of\n{edited}",
            self.program
        );
        let new = behaviour
            .outcomes
            .difference(&self.behaviour.outcomes)
            .next();
        let race = behaviour.race.map(|race| {
            let [first, second] = race.map(|position| {
                format!(
                    "`{}` in thread {}",
                    edited.at(compiled.spot(position)),
                    position.thread
                )
            });
            format!("{first} and {second}")
        });
        let outcome = new.map(|outcome| describe(&edited, outcome));
        (race.is_some() || outcome.is_some()).then_some(Harm {
            edited,
            race,
            outcome,
        })
    }

    /// Of the operations that ran: how many there are, and how many could go one step weaker, with
    /// no harm, than `edits` leave them.
    pub fn missed_weakenings(&self, edits: &[Edit]) -> (usize, usize) {
        let compiled = self.program.compile();
        let mut operations = BTreeMap::<_, Vec<Spot>>::new();
        for spot in self.program.spots() {
            let action = self.program.at(spot).action;
            if let Some(semantics) = action
                .semantics()
                .filter(|_| action.access().is_none_or(|it| !it.variable.is_mbarrier()))
            {
                let kind = action.access().map(|access| access.kind);
                operations
                    .entry((self.program.line(spot), kind, semantics))
                    .or_default()
                    .push(spot);
            }
        }
        let reached = &self.behaviour.reached;
        operations.retain(|_, spots| reached.iter().any(|&at| spots.contains(&compiled.spot(at))));
        let missed = operations.iter().filter(|((.., original), spots)| {
            let advised = edits.iter().find(|edit| edit.spots.contains(&spots[0]));
            let Some(left) = advised.map_or(Some(*original), |edit| {
                edit.to.semantics().filter(|_| edit.after.is_empty())
            }) else {
                return false;
            };
            let action = self.program.at(spots[0]).action;
            // All orders of a block fence cost the same, so the advice never changes one.
            let is_block_fence = action.access().is_none() && left.scope == Scope::Block;
            let orders = if is_block_fence { &[] } else { action.orders() };
            self.steps_down(left, orders).into_iter().any(|to| {
                let step = Edit::set(spots.to_vec(), to);
                self.harm(&[edits, &[step]].concat()).is_none()
            })
        });
        (operations.len(), missed.count())
    }

    /// Cluster scope is a step only in a program that has clusters.
    fn steps_down(&self, from: Semantics, orders: &[Order]) -> Vec<Semantics> {
        let has_clusters = self
            .program
            .threads
            .iter()
            .any(|thread| thread.seat.block > 0);
        let mut scopes = Scope::ALL.into_iter().rev();
        let narrower =
            scopes.find(|&scope| scope < from.scope && (has_clusters || scope != Scope::Cluster));
        let weaker = orders
            .iter()
            .filter(|&&order| order != from.order && from.order.includes(order));
        let weaker = weaker.map(|&order| Semantics { order, ..from });
        weaker
            .chain(narrower.map(|scope| Semantics { scope, ..from }))
            .collect()
    }
}

fn apply(program: &Program, edits: &[Edit]) -> Program {
    let mut edited = program.clone();
    let by_spot: BTreeMap<_, _> = edits
        .iter()
        .flat_map(|edit| edit.spots.iter().map(|&spot| (spot, edit.to)))
        .collect();
    let landed = edits.iter().flat_map(|edit| {
        edit.after
            .iter()
            .filter_map(|&spot| Some((spot, edit.to.semantics()?)))
    });
    let landed = Vec::from_iter(landed);
    let block_fence = Action::Fence(Semantics {
        scope: Scope::Block,
        order: Order::Sc,
    });
    for spot in program.spots().into_iter().rev() {
        let thread = &mut edited.threads[spot.0];
        for (_, fence) in landed.iter().filter(|it| it.0 == spot) {
            thread.insert(spot.1 + 1, Action::Fence(*fence));
        }
        let action = &mut thread.statements[spot.1].action;
        match (by_spot.get(&spot).copied(), *action) {
            (None, _) => {}
            (Some(model::Edit::Rework(_, Rework::Space(space))), _) => {
                *action = Action::Hopper(Hopper::ProxyFence(space))
            }
            (Some(edit), Action::Barrier(Barrier::ClusterArrive { .. })) => {
                *action = Action::Barrier(Barrier::ClusterArrive {
                    releases: edit.semantics().is_some_and(|it| it.order.releases()),
                });
                if edit.rework() == Some(Rework::BlockFenceBefore) {
                    thread.insert(
                        spot.1,
                        Action::Fence(Semantics {
                            scope: Scope::Block,
                            order: Order::AcqRel,
                        }),
                    );
                }
            }
            (Some(model::Edit::Set(to)), _) => {
                *action
                    .semantics_mut()
                    .expect("advice is for scoped operations") = to
            }
            (
                Some(model::Edit::Rework(
                    _,
                    Rework::ToSignal {
                        leaves_block_fence: true,
                        ..
                    },
                )),
                _,
            ) => *action = block_fence,
            (Some(_), old) => {
                assert!(
                    old.access().is_none(),
                    "advice removes an access of\n{program}"
                );
                thread.remove(spot.1);
            }
        }
    }
    edited
}

fn describe(program: &Program, outcome: &Outcome) -> String {
    let mut parts = Vec::new();
    for (id, (thread, values)) in program.threads.iter().zip(&outcome.registers).enumerate() {
        let accesses = thread
            .statements
            .iter()
            .filter_map(|statement| statement.action.access());
        let reads = accesses
            .filter(|access| access.usage != Usage::Unused)
            .zip(values);
        let reads: Vec<_> = reads
            .map(|(access, value)| format!("{}={value}", access.variable.0))
            .collect();
        if !reads.is_empty() {
            parts.push(format!("thread {id} reads {}", reads.join(" ")));
        }
    }
    parts.extend(
        outcome
            .stalled
            .iter()
            .map(|id| format!("thread {id} waits")),
    );
    let compiled = program.compile();
    let results = compiled.code.results.iter().zip(&outcome.memory);
    parts.extend(
        results.map(|(&id, value)| format!("{} ends as {value}", compiled.variables[id].0)),
    );
    parts.join(", ")
}

impl std::fmt::Display for Harm {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "with the advice:\n{}", self.edited)?;
        if let Some(race) = &self.race {
            writeln!(f, "new race: {race}")?;
        }
        self.outcome
            .iter()
            .try_for_each(|outcome| writeln!(f, "new outcome: {outcome}"))
    }
}
