//! Race-free programs with mbarriers, cluster barriers, bulk copies, proxy fences and fences to move.

use super::mutate::{self, Dice};
use super::program::{Action, Hopper, Knowledge, Program};
use super::trial::{Subject, Unfit};
use super::{HOPPER, text};
use std::sync::LazyLock;

const MOST_STATEMENTS: usize = 26;

static STARTS: LazyLock<Vec<Program>> =
    LazyLock::new(|| text::parse_all(HOPPER).into_iter().map(|it| it.1).collect());

pub fn subject(seed: u64) -> Subject {
    let dice = &mut Dice::new(seed);
    loop {
        let (mut program, mutations) = match seed % 4 {
            0 => (STARTS[dice.below(STARTS.len())].clone(), 1..=4),
            1 if seed % 8 == 1 => (text::parse(&fences_for_all(dice)), 0..=2),
            _ => (text::parse(&chain(dice)), 0..=3),
        };
        for _ in 0..dice.within(mutations) {
            match dice.below(6) {
                0 => {
                    let (thread, action) = (
                        dice.below(program.threads.len()),
                        Action::Hopper(dice.hopper()),
                    );
                    dice.insert(&mut program.threads[thread], action);
                }
                1 => mutate::add_barrier_everywhere(&mut program, dice),
                _ => mutate::mutate(&mut program, dice),
            }
        }
        if dice.percent(12) {
            program.knowledge = dice.pick(&[
                Knowledge::Coarse,
                Knowledge::Streams,
                Knowledge::FirstStream,
                Knowledge::Inspected,
            ]);
        }
        if dice.percent(25) {
            mutate::share_lines(&mut program, dice);
        }
        program.shared_code |= dice.percent(40);
        program.generic |= dice.percent(5);
        program.exits |= dice.percent(40);
        program.allocations |= dice.percent(70);
        program.strict_proxies = dice.percent(50);
        let is_own = |&it: &_| match program.at(it).action {
            Action::Access(access) => access.variable.is_mbarrier(),
            Action::Barrier(barrier) => barrier == super::program::Barrier::ClusterWait,
            Action::Hopper(hopper) => !matches!(hopper, Hopper::WaitForCopies { .. }),
            Action::Fence(_) => false,
        };
        if program.spots().len() > MOST_STATEMENTS || !program.spots().iter().any(is_own) {
            continue;
        }
        match Subject::new(&program) {
            Ok(subject) => return subject,
            Err(Unfit::Racy(race)) => mutate::mend(&mut program, race, dice),
            Err(_) => continue,
        }
        if let Ok(subject) = Subject::new(&program) {
            return subject;
        }
    }
}

/// Each thread hands over to the next. The first and the last use one word, often one of them by a copy.
fn chain(dice: &mut Dice) -> String {
    let count = dice.pick(&[2, 2, 3, 3, 4]);
    let seats = Vec::from_iter((0..count).map(|id| {
        if id == 0 {
            (0, 0)
        } else {
            dice.pick(&[(0, 0), (0, 0), (0, 0), (0, 1), (0, 1), (0, 1), (1, 0)])
        }
    }));
    let word = match seats[count - 1] {
        (0, 0) => dice.pick(&['x', 't', 'd', 'D']),
        (0, _) => dice.pick(&['x', 'd', 'D']),
        _ => 'x',
    };
    let mut threads = vec![vec![end_of_chain(word, dice)]];
    threads.resize(count, Vec::new());
    let (mut phases, mut counted) = ([0; 3], 0);
    for id in 1..count {
        let (from, to) = (seats[id - 1], seats[id]);
        threads[id - 1].extend(dice.percent(35).then(|| proxy_fence(dice)));
        let [signal, wait] = match dice.below(if from.0 == to.0 { 9 } else { 1 }) {
            0 => [
                format!("st.release.gpu f = {id}"),
                format!("ld.acquire.gpu f until {id}"),
            ],
            1 if from == to => [(); 2].map(|()| format!("bar.sync {id}")),
            7 if from == to => {
                for other in (0..count).filter(|&it| it + 1 != id && it != id && seats[it] == to) {
                    threads[other].push("syncthreads".into());
                }
                ["syncthreads"; 2].map(String::from)
            }
            7 | 8 => {
                counted += 1;
                [
                    "red.release.gpu g += 1".into(),
                    format!("ld.acquire.gpu g until {counted}"),
                ]
            }
            1..=3 => {
                let which = if from == to && dice.percent(60) {
                    2
                } else {
                    to.1
                };
                phases[which] += 1;
                let (name, scope) = (
                    ['n', 'N', 'm'][which],
                    if from == to {
                        dice.pick(&["cta", "cluster", "cluster"])
                    } else {
                        "cluster"
                    },
                );
                [
                    format!("red.release.{scope} {name} += 1"),
                    format!("ld.acquire.{scope} {name} until {}", phases[which]),
                ]
            }
            _ => {
                let barrier = dice.pick(&[
                    "cluster.arrive; cluster.wait",
                    "cluster.arrive; cluster.wait",
                    "fence.acq_rel.cluster; cluster.arrive.relaxed; cluster.wait",
                ]);
                for other in (0..count).filter(|&it| it + 1 != id && it != id && dice.percent(60)) {
                    threads[other].push(barrier.into());
                }
                [barrier; 2].map(String::from)
            }
        };
        threads[id - 1].push(signal);
        threads[id].push(wait);
    }
    threads[count - 1].extend(dice.percent(60).then(|| proxy_fence(dice)));
    threads[count - 1].push(end_of_chain(
        if dice.percent(85) { word } else { 'z' },
        dice,
    ));
    let last = match dice.percent(25) {
        true => "; cluster.arrive; cluster.wait",
        false => "",
    };
    let rows = seats
        .iter()
        .zip(threads)
        .map(|(seat, all)| format!("0.{}.{}: {}{last}\n", seat.0, seat.1, all.join("; ")));
    rows.collect()
}

fn proxy_fence(dice: &mut Dice) -> String {
    format!(
        "fence.proxy.async{}",
        dice.pick(&["", "", "", ".global", ".shared::cta", ".shared::cluster"])
    )
}

fn end_of_chain(word: char, dice: &mut Dice) -> String {
    let wait = dice.pick(&[
        "acquire.cta m until 1",
        "acquire.cluster m until 1",
        "relaxed.cta m until 1; fence.sc.gpu",
    ]);
    match (dice.below(6), word) {
        (0, 'x') => "st s = 3; fence.proxy.async; copy x = s; wait_group".into(),
        (1, 'x') => format!("copy s = x on m; ld.{wait}; ld s"),
        (0, 't') => format!("copy t = u on m; ld.{wait}"),
        (1, 't') => format!("copy y = t; wait_group{}", dice.pick(&["", ".read"])),
        (0 | 1, 'd') => "copy d = u on n; ld.acquire.cluster n until 1".into(),
        (0 | 1, 'D') => "copy D = u on N; ld.acquire.cluster N until 1".into(),
        (2 | 3, _) => format!("ld {word}"),
        _ => format!("st {word} = {}", dice.within(1..=2)),
    }
}

/// Two threads of a block run one fence, and one of them then signals to another block.
fn fences_for_all(dice: &mut Dice) -> String {
    let fence = dice.pick(&[
        "fence.sc.gpu",
        "fence.sc.gpu",
        "fence.acq_rel.gpu",
        "fence.release.gpu",
    ]);
    let common = match dice.below(3) {
        0 => format!("{fence} @ 1; syncthreads @ 2"),
        1 => format!("syncthreads @ 2; {fence} @ 1"),
        _ => format!("{fence} @ 1"),
    };
    let signal = dice.pick(&[
        "st.relaxed.gpu f = 1",
        "red.relaxed.gpu f += 1",
        "st.volatile f = 1",
    ]);
    let other = dice.pick(&["ld z", "ld z", "ld.relaxed.gpu g", "st.relaxed.gpu g = 1"]);
    let reads = dice.pick(&["ld x", "ld x; ld y", "ld y", "st.relaxed.gpu g = 2; ld x"]);
    let acquire = dice.pick(&["fence.sc.gpu", "fence.sc.gpu", "fence.acquire.gpu"]);
    format!(
        "with: shared-code\n0.0.0: st x = 1 @ 4; {common}; fork @ 3; {signal}\n0.0.0: st y = 1 @ 4; {common}; fork @ 3; {other}\n\
         0.1.0: ld.relaxed.gpu f until 1; {acquire}; {reads}"
    )
}
