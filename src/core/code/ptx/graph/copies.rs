//! Repeats each asynchronous access at every wait that may complete it.

use super::node::{Node, Role};
use crate::code::ptx::dataflow::Program;
use crate::code::ptx::isa::Completion;
use crate::code::ptx::{Error, limits};
use crate::model::{Awaited, Op};
use crate::reachability::{reachable_sparse, reversed};
use std::collections::BTreeMap;

/// One site stands for all copies that the rules could not tell apart.
pub fn echo_at_waits(program: &Program, nodes: &mut Vec<Node>) -> Result<(), Error> {
    let before = reversed(&nodes.iter().map(|node| node.next.clone()).collect());
    let copies_arrive = program
        .live()
        .any(|(_, own)| own.name() == "cp" && own.has("mbarrier"));
    let mut alike: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (index, node) in nodes.iter().enumerate() {
        if let (Role::Issue(completion), Op::Access(access)) = (node.role, &node.op) {
            let key = (
                completion,
                access.class,
                access.kind,
                access.space,
                access.strength,
                (access.shared.variable, access.shared.is_own),
            );
            alike.entry(key).or_default().push(index);
        }
    }
    let issues: usize = alike.values().map(Vec::len).sum();
    let mut steps = 0;
    for wait in 0..before.len() {
        let Role::Await(awaited) = nodes[wait].role else {
            continue;
        };
        nodes[wait].role = Role::Ordinary;
        // Any thread may wait on an mbarrier. A group is the waiting thread's own.
        let ancestors = || reachable_sparse(&before[wait], |it| &before[it]);
        let earlier = (awaited != Completion::Mbarrier).then(ancestors);
        steps += issues + earlier.as_ref().map_or(0, |it| it.len());
        limits::DEPENDENCES.check(steps)?;
        let mut last = wait;
        for (&(completion, ..), copies) in &alike {
            let copy = match &earlier {
                Some(earlier) if completion == awaited => {
                    copies.iter().find(|copy| earlier.contains(copy))
                }
                None if completion == awaited => copies.first(),
                None if completion == Completion::CopyGroup && copies_arrive => copies.first(),
                _ => None,
            };
            let Some(&copy) = copy else { continue };
            let echo = nodes.len();
            limits::SITES.check(echo)?;
            let next = std::mem::replace(&mut nodes[last].next, vec![echo]);
            let mut op = nodes[copy].op.clone();
            if let Op::Access(access) = &mut op {
                let instruction = program.instruction(nodes[wait].point);
                let is_for_source = instruction.is_some_and(|it| it.has("read"));
                access.awaited = Some(match is_for_source && access.kind.writes() {
                    true => Awaited::SourceOnly,
                    false => Awaited::Whole,
                });
                // It stands for the copies at any offset.
                access.shared.offsets = None;
            }
            nodes.push(Node {
                op,
                next,
                role: Role::Echo,
                ..nodes[copy].clone()
            });
            last = echo;
        }
    }
    Ok(())
}
