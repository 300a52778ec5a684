use super::*;
use crate::journal::clock::{Clock, STEPS, Timeline};
use scope_advice_core::model::*;
use scope_advice_core::recording::KernelId;

/// Streams, each of which has the slot of its number.
#[derive(Default)]
struct Program {
    overlaps: Overlaps,
    partners: Partners,
    streams: Vec<Timeline>,
    counter: u64,
}

const KERNEL: Party = Party::Kernel(KernelId(0));

fn word(number: u64) -> Touched {
    Touched::known(StrongWords::of_transfer([(
        4 * number..4 * number + 4,
        true,
    )]))
}

impl Program {
    fn issue(&mut self, stream: usize, follows: Option<usize>, party: Party, touched: Touched) {
        self.streams
            .extend((self.streams.len()..=stream).map(Timeline::new));
        let followed = follows.map_or_else(Clock::default, |it| self.streams[it].clock().clone());
        let own = &mut self.streams[stream];
        own.learn(&followed, &mut self.counter);
        let start = Start {
            stream: own.clock().clone(),
            ..Start::default()
        };
        let (moment, pieces) = (
            own.tick(&mut self.counter),
            vec![Piece::new(party, touched)],
        );
        self.overlaps.push(Issued {
            start,
            moment,
            device: 0,
            seems_over: false,
            pieces,
            pairs: Some(Arc::default()),
        });
        self.overlaps.advance(&mut self.partners);
    }

    /// The kernel's, with copies.
    fn links(&self) -> Vec<Link> {
        let kernel = scope_advice_core::code::reader::kernel_without_sites("k", CodeKind::Ptx, 90);
        let partners = self.partners.by_kernel(&[&kernel]).remove(0).into_iter();
        partners
            .filter(|it| it.name == "a copy")
            .map(|it| it.link)
            .collect()
    }

    fn entries(&self) -> usize {
        let parties = self
            .overlaps
            .streams
            .values()
            .flat_map(|it| it.by_party.values());
        parties.map(Vec::len).sum()
    }
}

#[test]
fn a_launch_is_compared_with_later_work_once_its_result_has_come() {
    let (mut program, result) = (Program::default(), Touched::default());
    program.issue(0, None, KERNEL, result.clone());
    program.issue(1, None, Party::Copy, word(7));
    assert_eq!(program.links(), []);
    result.set(word(7).words().clone());
    program.issue(1, None, Party::Copy, word(8));
    assert_eq!(program.links(), [Link::Flags]);
}

#[test]
fn a_launch_that_never_ends_is_taken_as_unrecorded() {
    let mut program = Program::default();
    program.issue(0, None, KERNEL, Touched::default());
    (0..MOST_WAITING).for_each(|_| program.issue(1, None, Party::Copy, word(8)));
    assert_eq!(
        (program.links(), program.overlaps.waiting.len()),
        (vec![Link::Unrecorded], 0)
    );
}

#[test]
fn old_work_is_merged_and_never_forgotten() {
    for (last, wanted) in [
        (0, vec![Link::Timing]),
        (9990, vec![Link::Flags]),
        (20_000, vec![]),
    ] {
        let mut program = Program::default();
        (0..1000).for_each(|turn| program.issue(0, None, Party::Copy, word(10 * turn)));
        program.issue(1, None, KERNEL, word(last));
        assert_eq!(program.links(), wanted);
        assert!(program.entries() <= MOST_ENTRIES + 1);
    }
}

#[test]
fn thousands_of_streams_keep_their_order_at_a_bounded_cost() {
    const STREAMS: usize = 3000;
    for (is_chain, wanted) in [(true, vec![]), (false, vec![Link::Timing])] {
        let (mut program, before) = (Program::default(), STEPS.get());
        for stream in 0..STREAMS {
            program.issue(
                stream,
                stream.checked_sub(1).filter(|_| is_chain),
                Party::Copy,
                word(stream as u64),
            );
        }
        program.issue(STREAMS, is_chain.then_some(STREAMS - 1), KERNEL, word(0));
        assert_eq!(program.links(), wanted);
        assert!(
            program.entries() < 4 * MOST_STREAMS
                && STEPS.get() - before < (16 * MOST_STREAMS * STREAMS) as u64
        );
    }
}

#[test]
fn the_crowd_is_over_once_all_its_streams_are() {
    const STREAMS: usize = 2 * MOST_STREAMS;
    let mut program = Program::default();
    (0..STREAMS).for_each(|stream| program.issue(stream, None, Party::Copy, word(stream as u64)));
    (0..STREAMS).for_each(|stream| program.issue(STREAMS, Some(stream), Party::Fill, word(0)));
    program.issue(STREAMS, None, KERNEL, word(0));
    assert_eq!(program.links(), []);
}
