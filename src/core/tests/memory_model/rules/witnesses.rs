//! Why an operation is needed.

use super::*;
use Role::*;

fn story(witness: &Witness) -> Vec<(u8, Role, u32)> {
    let steps = witness.steps.iter();
    steps
        .map(|step| (step.party, step.role, line(&step.place)))
        .collect()
}

#[test]
fn a_witness_leads_from_the_write_through_the_flag_to_the_read() {
    let findings = analyze(&record(COUNTER));
    for (fence, duty, [writer, reader]) in
        [(101, Duty::Release, [0, 1]), (201, Duty::Acquire, [1, 0])]
    {
        let [witness] = &at(&findings, fence).witnesses[..] else {
            panic!("line {fence} has one duty");
        };
        assert_eq!((witness.duty, witness.level), (duty, Scope::Gpu));
        let expected = [
            (writer, PayloadWrite, 100),
            (writer, Fence, 101),
            (writer, Signal, 102),
            (reader, Wait, 200),
            (reader, Fence, 201),
            (reader, PayloadRead, 202),
        ];
        assert_eq!(story(witness), expected);
        let address = |word: &Option<Word>| word.as_ref().map(|word| word.address.0);
        let of = |variable: char| Some(0x1000 + 4 * u64::from(variable));
        assert_eq!(
            (address(&witness.payload), address(&witness.flag)),
            (of('x'), of('f'))
        );
    }
}

#[test]
fn a_witness_shows_the_barrier_that_brings_the_data() {
    let findings = analyze(&record(
        "0.0.0: st x = 1; bar.arrive 1
0.0.0: bar.sync 1; fence.sc.gpu; red.relaxed.gpu f += 1
0.1.0: ld.acquire.gpu f until 1; ld x",
    ));
    let steps = story(&at(&findings, 201).witnesses[0]);
    let lines = Vec::from_iter(steps.iter().map(|step| step.2));
    assert_eq!(lines, [100, 101, 200, 201, 202, 300, 301]);
    assert_eq!((steps[1].1, steps[2].1), (Hop, Hop));
}

#[test]
fn store_buffering_needs_the_fence_sc_order() {
    let findings = analyze(&record(
        "0.0.0: st.volatile f = 1; fence.sc.gpu; ld.volatile g
0.1.0: st.volatile g = 1; fence.sc.gpu; ld.volatile f",
    ));
    let witness = &at(&findings, 101).witnesses[0];
    assert_eq!(witness.duty, Duty::TotalOrder);
    assert_eq!(
        story(witness),
        [
            (0, Signal, 100),
            (0, Fence, 101),
            (0, Wait, 102),
            (1, Signal, 200)
        ]
    );
}

#[test]
fn a_relays_witness_reaches_the_data_beyond_the_other_flag() {
    let findings = analyze(&record(
        "0.0.0: st x = 1; fence.sc.gpu; st.volatile f = 1
0.1.0: ld.volatile f until 1; fence.sc.gpu; st.volatile g = 1
0.2.0: ld.volatile g until 1; fence.sc.gpu; ld x",
    ));
    let roles = [
        PayloadWrite,
        Fence,
        Signal,
        Wait,
        Fence,
        Signal,
        Wait,
        Fence,
        PayloadRead,
    ];
    let lines = [100, 101, 102, 200, 201, 202, 300, 301, 302];
    for (duty, parties) in [(Duty::Release, [2, 0, 1]), (Duty::Acquire, [1, 0, 2])] {
        let mut witnesses = at(&findings, 201).witnesses.iter();
        let witness = witnesses.find(|it| it.duty == duty).unwrap();
        let expected = (0..lines.len()).map(|at| (parties[at / 3], roles[at], lines[at]));
        assert_eq!(story(witness), Vec::from_iter(expected));
        let data = witness.payload.as_ref().map(|word| word.address.0);
        assert_eq!(data, Some(0x1000 + 4 * u64::from('x')));
    }
}
