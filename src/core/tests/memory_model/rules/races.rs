//! Possible races.

use super::*;

const DEKKER: &str = "\
0.0.0: st.relaxed.gpu f = 1; fence.sc.gpu; ld.relaxed.gpu g if 0 guards 1; st x = 1
0.1.0: st.relaxed.gpu g = 1; fence.sc.gpu; ld.relaxed.gpu f if 0 guards 1; st x = 2";

/// The lines of each race, and its explanation.
fn races(program: &str) -> Vec<(Vec<u32>, String)> {
    let races = analyze(&record(program)).races.into_iter();
    let lines = |race: &Race| race.accesses.iter().map(|it| line(&it.place)).collect();
    races.map(|race| (lines(&race), race.why)).collect()
}

#[test]
fn a_race_says_what_is_missing() {
    for (from, to, lines, missing) in [
        (
            "fence.sc.gpu; ld x",
            "ld x",
            [100, 201],
            "An acquire is missing",
        ),
        (
            "fence.sc.gpu; red",
            "red",
            [100, 202],
            "A release is missing",
        ),
        (
            "fence.sc.gpu; ld x",
            "fence.sc.cta; ld x",
            [100, 202],
            "need gpu scope",
        ),
        (
            "fence.sc.gpu; ",
            "",
            [100, 201],
            "neither a release nor an acquire",
        ),
        ("ld.relaxed.gpu f until 1; ", "", [100, 201], "No flag"),
    ] {
        let found = races(&COUNTER.replace(from, to));
        assert!(
            matches!(&found[..], [(at, why)] if *at == lines && why.contains(missing)),
            "{found:?}"
        );
    }
}

#[test]
fn atomics_of_too_narrow_a_scope_race() {
    let found = races("0.0.0: red.relaxed.cta f += 1\n0.1.0: red.relaxed.gpu f += 1");
    assert!(matches!(&found[..], [(at, why)] if *at == [100, 200] && why.contains("gpu scope")));
}

#[test]
fn fences_near_a_race_get_no_advice() {
    let findings = analyze(&record(&COUNTER.replace("fence.sc.gpu; ld x", "ld x")));
    let fence = at(&findings, 101);
    assert_eq!((fence.status, fence.advice.len()), (Status::Needed, 0));
    assert!(fence.caveats[0].contains("race"));
}

#[test]
fn poor_facts_report_no_race_and_still_keep_the_fences() {
    let plain_flag =
        "0.0.0: st x = 1; fence.sc.gpu; st f = 1\n0.1.0: ld f until 1; fence.sc.gpu; ld x";
    assert_eq!(races(plain_flag).len(), 2);
    let coarse = format!("with: coarse\n{plain_flag}");
    assert_eq!((races(&coarse), safe(&coarse)), (Vec::new(), "- -".into()));
}

#[test]
fn common_idioms_are_no_race() {
    for program in [
        COUNTER,
        // The last user resets the counter.
        &format!("{COUNTER}; st f = 0"),
        // A hop before the flag, between `sc` fences.
        "0.0.0: st x = 1; fence.sc.gpu; syncthreads
0.0.0: syncthreads; red.relaxed.gpu f += 1
0.1.0: ld.relaxed.gpu f until 1; fence.sc.gpu; ld x",
        // Two links, as in a look-back.
        "0.0.0: st x = 1; st.release.gpu f = 1
0.1.0: ld.acquire.gpu f until 1; st.release.gpu g = 1
0.2.0: ld.acquire.gpu g until 1; ld x",
        // Between `sc` fences, a third party needs no release.
        "0.0.0: st x = 1; fence.sc.gpu; st.relaxed.gpu f = 1
0.1.0: ld.acquire.gpu f until 1; st.relaxed.gpu g = 1
0.2.0: ld.relaxed.gpu g until 1; fence.sc.gpu; ld x",
        DEKKER,
        // The owner reads its own flag plainly.
        "0.0.0: st.volatile f = 1; ld f\n0.1.0: ld.volatile f",
        "0.0.0: st p = 1\n0.1.0: st q = 1",
        "0.0.0: ld x\n0.1.0: ld x",
    ] {
        assert_eq!(races(program), [], "{program}");
    }
}

#[test]
fn near_misses_of_the_idioms_are_races() {
    for program in [
        DEKKER.replace("fence.sc.gpu", "fence.acq_rel.gpu"),
        DEKKER.replacen("fence.sc.gpu", "fence.sc.cta", 1),
        // The winner lets the other in, with no release.
        DEKKER.replace(
            "guards 1; st x = 1",
            "guards 2; st x = 1; st.relaxed.gpu f = 0",
        ),
        "0.0.0: st x = 1; fence.sc.gpu; st.relaxed.gpu f = 1
0.1.0: ld.acquire.gpu f until 1; st.relaxed.gpu g = 1
0.2.0: ld.relaxed.gpu g until 1; fence.acq_rel.gpu; ld x"
            .into(),
    ] {
        assert_eq!(races(&program).len(), 1, "{program}");
    }
}

#[test]
fn bytes_of_one_word_are_a_flag_only_if_a_read_steers() {
    let beside = |second: &str| {
        let program = COUNTER_IN_ONE_BLOCK.replacen("st x", "st p = 1; syncwarp; st x", 1);
        safe(&format!("{program}\n0.1.0: {second}"))
    };
    assert_eq!(beside("st q = 1"), safe(COUNTER_IN_ONE_BLOCK));
    assert_eq!(beside("ld q"), safe(COUNTER_IN_ONE_BLOCK));
    assert_eq!(beside("ld q until 1"), "- -");
}

#[test]
fn a_recording_of_format_1_keeps_its_races() {
    let stale = COUNTER
        .replace("st x = 1; fence.sc.gpu", "st.volatile x = 1; fence.sc.cta")
        .replace("ld x", "ld.volatile x");
    let kinds = |program: &str, is_format_1| {
        let mut recording = record(program);
        recording.kernels[0].graph.is_format_1 = is_format_1;
        Vec::from_iter(analyze(&recording).races.iter().map(|race| race.kind))
    };
    assert_eq!(kinds(&stale, false), [RaceKind::StaleRead]);
    assert_eq!(kinds(&stale, true), []);
    assert_eq!(kinds(DEKKER, true), [RaceKind::DataRace]);
}
