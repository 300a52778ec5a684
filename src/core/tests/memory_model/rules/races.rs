//! Possible races.

use super::*;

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
        // The owner reads its own flag plainly.
        "0.0.0: st.volatile f = 1; ld f\n0.1.0: ld.volatile f",
        "0.0.0: st p = 1\n0.1.0: st q = 1",
        "0.0.0: ld x\n0.1.0: ld x",
    ] {
        assert_eq!(races(program), [], "{program}");
    }
}
