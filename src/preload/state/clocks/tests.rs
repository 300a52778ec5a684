use super::*;
use crate::journal::clock::{Place, STEPS};
use scope_advice_core::recording::KernelId;
use std::collections::BTreeSet;

fn streams<const N: usize>(roles: [Role; N]) -> (StreamClocks, [StreamId; N]) {
    let mut clocks = StreamClocks::default();
    let ids = roles.map(|role| clocks.add_stream(0, 0, role));
    (clocks, ids)
}

/// Returns the launch's own overlap, and that which it gives earlier launches.
fn start(
    clocks: &mut StreamClocks,
    id: StreamId,
    work: Work,
) -> (Option<Scope>, Vec<Option<Scope>>) {
    let level = clocks.overlap(id, work);
    let launch = QueuedLaunch {
        kernel: KernelId::default(),
        blocks_per_cluster: 1,
        overlap: level,
        reach: Scope::Gpu,
    };
    let earlier = clocks.issue(id, work, work.kernels.then_some(launch).as_slice());
    (level, earlier.iter().map(|launch| launch.overlap).collect())
}

const ALONE: (Option<Scope>, Vec<Option<Scope>>) = (None, Vec::new());

#[test]
fn unordered_kernels_overlap_both_ways() {
    let (mut clocks, [a, b]) = streams([Role::Blocking; 2]);
    assert_eq!(start(&mut clocks, a, Work::KERNEL), ALONE);
    assert_eq!(start(&mut clocks, a, Work::KERNEL), ALONE);
    assert_eq!(
        start(&mut clocks, b, Work::KERNEL),
        (Some(Scope::Gpu), vec![Some(Scope::Gpu)])
    );
}

#[test]
fn events_order_streams_transitively_but_only_up_to_their_record() {
    let (mut clocks, [a, b, c]) = streams([Role::NonBlocking; 3]);
    start(&mut clocks, a, Work::KERNEL);
    clocks.record_event(1, a);
    clocks.wait_for(b, &clocks.event(1));
    clocks.record_event(2, b);
    clocks.wait_for(c, &clocks.event(2));
    assert_eq!(start(&mut clocks, c, Work::KERNEL), ALONE);
    assert_eq!(start(&mut clocks, a, Work::KERNEL).0, Some(Scope::Gpu));
}

#[test]
fn the_legacy_stream_orders_blocking_streams_only() {
    let (mut clocks, [legacy, a, b, apart]) = streams([
        Role::Legacy,
        Role::Blocking,
        Role::Blocking,
        Role::NonBlocking,
    ]);
    for id in [a, legacy, b] {
        assert_eq!(start(&mut clocks, id, Work::KERNEL), ALONE);
    }
    assert_eq!(start(&mut clocks, apart, Work::KERNEL).0, Some(Scope::Gpu));
}

#[test]
fn a_host_wait_covers_only_what_came_before_it() {
    let (mut clocks, [a, b]) = streams([Role::NonBlocking; 2]);
    start(&mut clocks, a, Work::KERNEL);
    let waited_for = clocks.end_of(a);
    start(&mut clocks, a, Work::KERNEL);
    clocks.finish(&waited_for);
    assert_eq!(clocks.overlap(b, Work::KERNEL), Some(Scope::Gpu));
    clocks.close_stream(a);
    assert_eq!(clocks.overlap(b, Work::KERNEL), Some(Scope::Gpu));
    let all = clocks.end_of_context(0);
    clocks.finish(&all);
    assert_eq!(start(&mut clocks, b, Work::KERNEL), ALONE);
    assert_eq!(clocks.streams.len(), 1);
}

#[test]
fn a_copy_beside_a_kernel_needs_sys_scope() {
    let (mut clocks, [a, b]) = streams([Role::NonBlocking; 2]);
    start(&mut clocks, a, Work::KERNEL);
    assert_eq!(start(&mut clocks, b, Work::COPY).1, [Some(Scope::Sys)]);
    assert_eq!(start(&mut clocks, a, Work::KERNEL).0, Some(Scope::Sys));
}

#[test]
fn a_dependent_launch_overlaps_the_kernel_ahead_of_it() {
    let (mut clocks, [a]) = streams([Role::NonBlocking]);
    start(&mut clocks, a, Work::KERNEL);
    let early = Work {
        starts_early: true,
        ..Work::KERNEL
    };
    assert_eq!(
        start(&mut clocks, a, early),
        (Some(Scope::Gpu), vec![Some(Scope::Gpu)])
    );
}

#[test]
fn only_copies_reach_across_devices() {
    let (mut clocks, [a]) = streams([Role::Legacy]);
    let b = clocks.add_stream(1, 1, Role::Legacy);
    start(&mut clocks, a, Work::KERNEL);
    assert_eq!(start(&mut clocks, b, Work::KERNEL), ALONE);
    assert_eq!(start(&mut clocks, b, Work::COPY).1, [Some(Scope::Sys)]);
}

/// Fails unless eight times the size takes far less than 64 times the steps. The tree's depth adds a little.
pub fn assert_linear(name: &str, run: impl Fn(usize)) {
    let steps = |size| {
        let before = STEPS.get();
        run(size);
        STEPS.get() - before
    };
    let (small, large) = (steps(500), steps(4000));
    assert!(
        small > 0 && large < 20 * small,
        "{name}: {small} steps, then {large}"
    );
}

/// What follows each turn: it gets the main stream, the turn and the number of turns.
type After = fn(&mut StreamClocks, StreamId, usize, usize);

/// Each short-lived stream waits for the event that `waits_for` gives, works, and records the next event.
fn short_lived(count: usize, role: Role, waits_for: fn(usize) -> usize, after: After) -> usize {
    let (mut clocks, [main]) = streams([Role::Legacy]);
    let mut overlaps = 0;
    for turn in 1..=count {
        let id = clocks.add_stream(0, 0, role);
        clocks.wait_for(id, &clocks.event(waits_for(turn)));
        start(&mut clocks, id, Work::COPY);
        overlaps += usize::from(start(&mut clocks, id, Work::KERNEL).0.is_some());
        clocks.record_event(turn, id);
        clocks.close_stream(id);
        after(&mut clocks, main, turn, count);
    }
    overlaps
}

#[test]
fn short_lived_streams_cost_the_same_each_and_keep_their_order() {
    let nothing: After = |_, _, _, _| ();
    let joined: After = |clocks, main, turn, _| clocks.wait_for(main, &clocks.event(turn));
    let forked_again = |clocks: &mut StreamClocks, main, turn, _| {
        clocks.wait_for(main, &clocks.event(turn));
        clocks.record_event(0, main);
    };
    let in_waves: After = |clocks, main, turn, count| {
        clocks.wait_for(main, &clocks.event(turn));
        if turn % (count / 4) == 0 {
            clocks.record_event(0, main);
        }
    };
    let host_lags = |clocks: &mut StreamClocks, _, turn, _| clocks.finish(&clocks.event(turn / 2));
    let legacy = |clocks: &mut StreamClocks, main, _, _| drop(start(clocks, main, Work::KERNEL));
    let check = |name, role, waits_for, after, overlaps: fn(usize) -> usize| {
        assert_linear(name, |size| {
            assert_eq!(
                short_lived(size, role, waits_for, after),
                overlaps(size),
                "{name}"
            )
        });
    };
    for role in [Role::NonBlocking, Role::Blocking] {
        check("a chain", role, |turn| turn - 1, nothing, |_| 0);
        check(
            "a chain that the host follows",
            role,
            |turn| turn - 1,
            host_lags,
            |_| 0,
        );
        check("fork and join", role, |_| 0, forked_again, |_| 0);
    }
    let apart = Role::NonBlocking;
    check("a fan", apart, |_| 0, joined, |size| size - 1);
    check("fans in turn", apart, |_| 0, in_waves, |size| size - 4);
    check(
        "two chains",
        apart,
        |turn| turn.saturating_sub(2),
        joined,
        |size| size - 1,
    );
    check(
        "through the legacy stream",
        Role::Blocking,
        |_| 0,
        legacy,
        |_| 0,
    );
}

#[test]
fn a_stream_that_is_over_gives_its_slot_to_the_next() {
    let (mut clocks, []) = streams([]);
    for _ in 0..1000 {
        let id = clocks.add_stream(0, 0, Role::Blocking);
        assert_eq!(start(&mut clocks, id, Work::KERNEL), ALONE);
        clocks.close_stream(id);
        let all = clocks.end_of_context(0);
        clocks.finish(&all);
    }
    // One is the streams', and the others belong to the host, its thread, the device and the context.
    assert!(clocks.slots <= 11, "{} slots", clocks.slots);
}

/// A linear congruential generator, which gives numbers below its argument.
pub fn dice(mut state: u64) -> impl FnMut(usize) -> usize {
    move |sides| {
        state = state
            .wrapping_mul(6364136223846793005)
            .wrapping_add(1442695040888963407);
        (state >> 33) as usize % sides
    }
}

/// The reference keeps, for each stream, each event and the host, the set of all work that is over.
#[test]
fn random_programs_have_exactly_the_overlaps_that_sets_of_work_give() {
    type Over = BTreeSet<usize>;
    let mut seen = BTreeSet::new();
    for seed in 0..300 {
        let mut roll = dice(seed);
        let (mut clocks, [legacy]) = streams([Role::Legacy]);
        let mut live = vec![(legacy, Role::Legacy, Over::new())];
        let (mut events, mut host, mut of_blocking) =
            (vec![Over::new(); 4], Over::new(), Over::new());
        let mut issued: Vec<(Work, Option<Scope>)> = Vec::new();
        for _ in 0..300 {
            let (index, event) = (roll(live.len()), roll(events.len()));
            let (id, role, _) = live[index];
            let implicit = match role {
                Role::Legacy => of_blocking.clone(),
                Role::Blocking => live[0].2.clone(),
                Role::NonBlocking => Over::new(),
            };
            let own = &mut live[index].2;
            let step = roll(20);
            if step < 10 {
                own.extend(implicit);
                let work = if step < 2 { Work::COPY } else { Work::KERNEL };
                let unordered =
                    (0..issued.len()).filter(|it| !own.contains(it) && !host.contains(it));
                let unordered = Vec::from_iter(unordered);
                let level = unordered
                    .iter()
                    .filter_map(|&it| issued[it].0.scope())
                    .max();
                let mut wanted = BTreeSet::new();
                for other in unordered {
                    if issued[other].0.kernels && issued[other].1 < work.scope() {
                        issued[other].1 = work.scope();
                        wanted.insert(other as u32);
                    }
                }
                assert_eq!(clocks.overlap(id, work), level, "seed {seed}");
                // Its clusters' size names the launch.
                let launch = QueuedLaunch {
                    kernel: KernelId::default(),
                    blocks_per_cluster: issued.len() as u32,
                    overlap: level,
                    reach: Scope::Gpu,
                };
                let widened = clocks.issue(id, work, work.kernels.then_some(launch).as_slice());
                assert_eq!(
                    BTreeSet::from_iter(widened.iter().map(|it| it.blocks_per_cluster)),
                    wanted,
                    "seed {seed}"
                );
                own.insert(issued.len());
                issued.push((work, level));
                seen.insert(level);
                clocks.record_event(event, id);
                events[event] = own.clone();
            } else if step < 15 {
                clocks.wait_for(id, &clocks.event(event));
                own.extend(&events[event]);
            }
            if step < 15 && role == Role::Blocking {
                of_blocking.extend(own.iter());
            }
            match step {
                15 | 16 => {
                    let role = [Role::Blocking, Role::NonBlocking][roll(2)];
                    live.push((clocks.add_stream(0, 0, role), role, Over::new()));
                }
                17 if index > 0 => clocks.close_stream(live.remove(index).0),
                18 => {
                    clocks.finish(&clocks.event(event));
                    host.extend(&events[event]);
                }
                19 if roll(3) == 0 => {
                    let all = clocks.end_of_context(0);
                    clocks.finish(&all);
                    host.extend(0..issued.len());
                }
                _ => {}
            }
        }
    }
    assert_eq!(seen.len(), 3);
}

/// Where a kernel of one stream stands to the next of another, if `end` is how the host learns that it is over.
fn place(roles: [Role; 2], end: impl FnOnce(&mut StreamClocks, Clock, StreamId)) -> Place {
    let (mut clocks, [first, second]) = streams(roles);
    start(&mut clocks, first, Work::KERNEL);
    let (moment, clock) = (clocks.last_work(first), clocks.mark(first));
    end(&mut clocks, clock, second);
    clocks.start(second, Work::KERNEL).place_of(moment)
}

#[test]
fn the_default_stream_orders_also_what_the_host_has_seen_end() {
    let found = place([Role::Legacy, Role::Blocking], |clocks, clock, _| {
        clocks.find_over(&clock)
    });
    assert_eq!(found, Place::Before);
}

#[test]
fn only_this_threads_own_waits_and_events_are_sure_to_order() {
    let apart = [Role::NonBlocking; 2];
    assert_eq!(place(apart, |_, _, _| ()), Place::Beside);
    assert_eq!(
        place(apart, |clocks, clock, _| clocks.finish(&clock)),
        Place::Before
    );
    assert_eq!(
        place(apart, |clocks, clock, second| clocks
            .wait_for(second, &clock)),
        Place::Before
    );
    assert_eq!(
        place(apart, |clocks, clock, _| clocks.find_over(&clock)),
        Place::SeemsBefore
    );
    let elsewhere = |clocks: &mut StreamClocks, clock: Clock, _| {
        std::thread::scope(|scope| drop(scope.spawn(|| clocks.finish(&clock))));
    };
    assert_eq!(place(apart, elsewhere), Place::SeemsBefore);
}

#[test]
fn a_dependent_launch_can_overtake_all_back_to_the_last_ordinary_one() {
    let (mut clocks, [a]) = streams([Role::NonBlocking]);
    let early = Work {
        starts_early: true,
        ..Work::KERNEL
    };
    let moments = [early, Work::KERNEL, early].map(|work| {
        start(&mut clocks, a, work);
        clocks.last_work(a)
    });
    let mut places = |work| moments.map(|it| clocks.start(a, work).place_of(it));
    assert_eq!(places(early), [Place::Before, Place::Beside, Place::Beside]);
    assert_eq!(places(Work::KERNEL), [Place::Before; 3]);
}

#[test]
fn a_wait_for_the_context_only_seems_to_cover_other_threads_streams() {
    let (mut clocks, [own, theirs, next]) = streams([Role::NonBlocking; 3]);
    start(&mut clocks, own, Work::KERNEL);
    std::thread::scope(|scope| _ = scope.spawn(|| start(&mut clocks, theirs, Work::KERNEL)));
    let (all, of_thread) = (clocks.end_of_context(0), clocks.end_of_own_streams(0));
    clocks.find_over(&all);
    clocks.finish(&of_thread);
    let start = clocks.start(next, Work::KERNEL);
    let places = [own, theirs].map(|it| start.place_of(clocks.last_work(it)));
    assert_eq!(places, [Place::Before, Place::SeemsBefore]);
}
