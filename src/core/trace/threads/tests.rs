use super::*;
use crate::model::{Access, Order, Origin, Scope, Semantics, Site, Space, Strength};
use crate::shadow::layout::{SA_EVENT_ACCESS, SA_EVENT_SYNC};

// The sites of a kernel that loops over all but the last.
const STORE: u32 = 0;
const VOLATILE_STORE: u32 = 1;
const LOAD: u32 = 2;
const VOLATILE_LOAD: u32 = 3;
const ATOMIC: u32 = 4;
const FIRST: u32 = 5;
const SECOND: u32 = 6;
const SYSTEM: u32 = 7;
const IN_BLOCK: u32 = 8;
const LAST_STORE: u32 = 9;

fn roles() -> Roles {
    let access = |site, kind, strength| {
        Op::Access(Access {
            class: Some(ClassId(site)),
            ..Access::new(kind, Space::Global, strength)
        })
    };
    let order = Order::Sc;
    let at = |scope| Semantics { scope, order };
    let ops = [
        access(STORE, AccessKind::Store, Strength::Plain),
        access(VOLATILE_STORE, AccessKind::Store, Strength::Volatile),
        access(LOAD, AccessKind::Load, Strength::Plain),
        access(VOLATILE_LOAD, AccessKind::Load, Strength::Volatile),
        access(ATOMIC, AccessKind::Atomic, Strength::Scoped(at(Scope::Gpu))),
        Op::Fence(at(Scope::Gpu)),
        Op::Fence(at(Scope::Gpu)),
        Op::Fence(at(Scope::Sys)),
        Op::Fence(at(Scope::Block)),
        access(LAST_STORE, AccessKind::Store, Strength::Plain),
    ];
    let site = |(id, op)| Site {
        op,
        next: match id {
            LAST_STORE => vec![],
            _ => vec![SiteId(id + 1), SiteId(0)],
        },
        origin: Origin::default(),
    };
    Roles::new(&SiteGraph::new((0..).zip(ops).map(site).collect(), 10))
}

fn event(block: u32, thread: u16, site: u32, address: u64) -> SaEvent {
    let is_fence = (FIRST..=IN_BLOCK).contains(&site);
    let kind = match is_fence {
        true => SA_EVENT_LANE_FENCE,
        false => SA_EVENT_ACCESS,
    };
    SaEvent {
        kind: kind as u16,
        block,
        owner: block,
        thread,
        site,
        slot: site,
        address,
        bytes: if is_fence { 0 } else { 4 },
        ..SaEvent::default()
    }
}

fn kept_within(most_entries: usize, events: &[SaEvent]) -> Option<Vec<u32>> {
    let (roles, mut threads, mut fold) = (roles(), Threads::default(), Fold::default());
    threads.follow_within(most_entries, &roles, events);
    (events.iter().filter_map(Touch::of)).for_each(|touch| fold.add(touch));
    let kept = threads.into_fenced_words()?.kept(&roles, &fold);
    Some(kept.into_iter().map(|site| site.0).collect())
}

fn kept(events: &[SaEvent]) -> Vec<u32> {
    kept_within(MOST_ENTRIES, events).unwrap()
}

/// One thread runs these sites on a word, and then another block runs `other` on it.
fn kept_by(sites: &[u32], other: u32) -> Vec<u32> {
    let own = sites.iter().map(|&site| event(0, 0, site, 64));
    kept(&Vec::from_iter(own.chain([event(1, 0, other, 64)])))
}

#[test]
fn a_store_keeps_the_next_fence_and_a_plain_load_the_previous() {
    assert_eq!(kept_by(&[FIRST, STORE, SECOND, FIRST], LOAD), [SECOND]);
    assert_eq!(kept_by(&[FIRST, VOLATILE_STORE, SECOND], LOAD), [SECOND]);
    assert_eq!(kept_by(&[SECOND, FIRST, LOAD, SECOND], ATOMIC), [FIRST]);
    assert_eq!(
        kept_by(&[FIRST, ATOMIC, VOLATILE_LOAD, SECOND], STORE),
        [0; 0]
    );
}

#[test]
fn a_system_fence_takes_the_place_of_a_gpu_fence_and_a_block_fence_does_not() {
    assert_eq!(kept_by(&[STORE, SYSTEM, FIRST], LOAD), [SYSTEM]);
    assert_eq!(kept_by(&[STORE, IN_BLOCK, FIRST], LOAD), [FIRST]);
}

#[test]
fn only_a_word_that_several_blocks_touch_and_one_writes_counts() {
    assert_eq!(kept_by(&[FIRST, LOAD], LOAD), [0; 0]);
    let stored = [event(0, 0, STORE, 64), event(0, 0, FIRST, 0)];
    let with = |other| kept(&[&stored[..], &[other]].concat());
    assert_eq!(with(event(0, 1, LOAD, 64)), [0; 0]);
    assert_eq!(with(event(1, 0, STORE, 68)), [0; 0]);
    assert_eq!(with(event(1, 0, LOAD, 64)), [FIRST]);
}

#[test]
fn a_fence_that_only_the_warps_leader_ran_is_not_another_lanes() {
    let of_warp = SaEvent {
        kind: SA_EVENT_SYNC as u16,
        ..event(0, 1, SECOND, 0)
    };
    let events = [
        event(0, 1, STORE, 64),
        event(0, 0, FIRST, 0),
        event(1, 1, FIRST, 0),
        of_warp,
        event(2, 0, LOAD, 64),
    ];
    assert_eq!(kept(&events), [0; 0]);
}

#[test]
fn a_range_counts_to_its_last_word_across_pages() {
    let range = SaEvent {
        bytes: 1000,
        ..event(0, 0, STORE, 200)
    };
    let read_at = |address| kept(&[range, event(0, 0, FIRST, 0), event(1, 0, STORE, address)]);
    assert_eq!(
        [196, 200, 1196, 1200].map(|it| read_at(it).len()),
        [0, 1, 1, 0]
    );
}

#[test]
fn a_launch_past_the_limit_has_no_answer() {
    let stores = |site, step: u64| Vec::from_iter((0..100).map(|at| event(0, 0, site, at * step)));
    assert_eq!(kept_within(100, &stores(STORE, 256)), None);
    assert!(kept_within(3, &stores(STORE, 4)).is_some());
    assert!(kept_within(0, &stores(LAST_STORE, 256)).is_some());
    let threads = Vec::from_iter((0..100).map(|thread| event(0, thread, FIRST, 0)));
    assert_eq!(kept_within(99, &threads), None);
    let rounds = [event(0, 0, STORE, 0), event(0, 0, FIRST, 0)].repeat(100);
    assert!(kept_within(3, &rounds).is_some());
}

/// The rule as it is stated, with a search from each access.
fn kept_by_definition(events: &[SaEvent]) -> Vec<u32> {
    let mut kept = BTreeSet::new();
    for (at, own) in events.iter().enumerate() {
        let on_word = || (events.iter()).filter(|it| it.bytes > 0 && it.address == own.address);
        let is_shared = on_word().any(|it| it.block != own.block)
            && on_word().any(|it| [STORE, VOLATILE_STORE, ATOMIC].contains(&it.site));
        let is_own_fence = |it: &&SaEvent| {
            (it.block, it.thread) == (own.block, own.thread) && (FIRST..=SYSTEM).contains(&it.site)
        };
        let fence = match own.site {
            STORE | VOLATILE_STORE => events[at..].iter().find(is_own_fence),
            LOAD => events[..at].iter().rfind(is_own_fence),
            _ => None,
        };
        kept.extend(fence.filter(|_| is_shared).map(|it| it.site));
    }
    kept.into_iter().collect()
}

#[test]
fn interleaved_threads_get_what_the_rule_says() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut outcomes = BTreeSet::new();
    for _ in 0..2000 {
        let any = |_| {
            let (site, address) = (random.u32(..LAST_STORE), 248 + 4 * random.u64(..5));
            event(random.u32(..2), random.u16(..2), site, address)
        };
        let events = Vec::from_iter((0..24).map(any));
        assert_eq!(kept(&events), kept_by_definition(&events));
        outcomes.insert(kept(&events));
    }
    assert_eq!(outcomes.len(), 8);
}
