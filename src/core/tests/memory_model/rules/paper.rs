//! The published rules, where a trace has followed each thread.

use super::*;

/// Both fences are kept on some path, and stand among strong accesses.
const PROGRAM: &str = "\
0.0.0: st.volatile x = 1; fence.sc.gpu; red.relaxed.gpu f += 1
0.1.0: ld.relaxed.gpu f until 1; fence.sc.gpu; ld x";

/// One launch for each entry: the lines that its threads keep, or `None` if it was not traced.
fn findings(launches: &[Option<&[u32]>]) -> Findings {
    let mut recording = record(PROGRAM);
    let Kernel { graph, facts, .. } = &mut recording.kernels[0];
    let on_lines = |lines: &[u32]| {
        let is_on = |site: &Site| (site.origin.frames.iter()).any(|at| lines.contains(&at.line));
        let sites = graph.iter().filter(|(_, site)| is_on(site));
        sites.map(|(id, _)| id).collect()
    };
    let launch = |kept: &Option<&[u32]>| Facts {
        kept_by_threads: kept.map(on_lines),
        ..facts[0].clone()
    };
    *facts = launches.iter().map(launch).collect();
    let options = Options {
        paper: true,
        ..Options::default()
    };
    analysis::analyze(&recording, &options)
}

#[test]
fn a_fence_is_reported_if_no_thread_of_any_launch_keeps_it() {
    let advised = |launches: &[Option<&[u32]>]| fences(&findings(launches), Confidence::Paper);
    assert_eq!(advised(&[None]), "- -");
    assert_eq!(advised(&[Some(&[])]), "sc.cta sc.cta");
    assert_eq!(advised(&[Some(&[101]), Some(&[])]), "- sc.cta");
    assert_eq!(advised(&[Some(&[]), None]), "- -");
}

#[test]
fn our_own_advice_and_its_variant_stay_the_same() {
    let ours = |kept| {
        let verdicts = findings(&[kept]).verdicts.into_iter();
        let advice = verdicts.flat_map(|verdict| verdict.advice);
        Vec::from_iter(advice.filter(|it| it.confidence != Confidence::Paper))
    };
    assert!(!ours(None).is_empty());
    assert_eq!(ours(Some(&[])), ours(None));
}
