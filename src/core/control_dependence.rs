//! Which branches decide whether a node of a control-flow graph runs (Ferrante, Ottenstein and Warren).
//!
//! A loop is taken to end, so what follows a spin does not depend on it. Nor does anything depend on
//! the way not taken to a trap.

use crate::reachability::{Edges, digraph, immediate_dominators, reversed};

/// For each node, the branches that it directly depends on. Follow them on for the rest.
pub fn controllers(next: &Edges, is_exit: impl Fn(usize) -> bool) -> Edges {
    let end = next.len();
    let mut backwards = reversed(next);
    backwards.push((0..end).filter(|&node| is_exit(node)).collect());
    let joins = immediate_dominators(&digraph(&backwards, ()), end);

    let mut controllers = vec![Vec::new(); end];
    for (branch, ways) in next.iter().enumerate() {
        for &way in ways {
            // A node that reaches no exit has no join, and depends on whatever leads to it.
            let on_the_way = std::iter::successors(Some(way), |&node| joins[node]);
            for node in on_the_way.take_while(|&node| node != end && Some(node) != joins[branch]) {
                controllers[node].push(branch);
            }
        }
    }
    controllers
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_arm_depends_on_its_branch_and_the_join_does_not() {
        let next = vec![vec![1, 3], vec![2], vec![3], vec![]];
        let found = controllers(&next, |node| node == 3);
        assert_eq!(found, [vec![], vec![0], vec![0], vec![]]);
    }

    #[test]
    fn code_after_a_spin_depends_on_it_only_if_the_spin_can_give_up() {
        let next = vec![vec![1, 2], vec![0, 4], vec![3], vec![], vec![]];
        assert_eq!(controllers(&next, |node| node >= 3)[2], [0]);
        let traps = controllers(&next, |node| node == 3);
        assert_eq!((&traps[2], &traps[4]), (&vec![], &vec![1]));
    }

    #[test]
    fn an_endless_loop_depends_on_the_way_into_it() {
        let next = vec![vec![1, 3], vec![2], vec![1], vec![]];
        let found = controllers(&next, |node| node == 3);
        assert_eq!((&found[1], &found[2]), (&vec![0, 2], &vec![1]));
    }
}
