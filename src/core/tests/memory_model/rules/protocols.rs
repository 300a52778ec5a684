//! What locks, counters and statuses gain. `kept.txt` has the programs that only look like them.

use super::*;

/// `?` stands for the lock, and `#` for what is done under it.
const SECTION: &str =
    "atom.relaxed.gpu ? = 1 from 0 until 0; fence.sc.gpu; #; fence.sc.gpu; st.volatile ? = 0";

fn under(lock: &str, work: &str) -> String {
    SECTION.replace('?', lock).replace('#', work)
}

fn in_two_blocks(first: &str, second: &str) -> String {
    format!("0.0.0: {first}\n0.1.0: {second}")
}

fn checks(program: &str, line: u32) -> String {
    let findings = analyze(&record(program));
    let given = advice(at(&findings, line), Confidence::Safe).unwrap();
    String::from_iter(given.assumptions.iter().map(|it| &*it.text))
}

#[test]
fn volatile_data_under_a_lock_is_no_flag() {
    let program = in_two_blocks(
        &under("f", "st.volatile x = 1"),
        &under("f", "ld.volatile x"),
    );
    assert_eq!(
        safe(&program),
        "acquire.gpu release.gpu acquire.gpu release.gpu"
    );
    assert_eq!(checks(&program, 101), "");

    let mut old = record(&program);
    old.kernels[0].graph.is_format_1 = true;
    assert_eq!(fences(&analyze(&old), Confidence::Safe), "- - - -");
}

#[test]
fn a_look_at_the_data_with_no_lock_keeps_the_fences_next_to_it() {
    let second = format!("{}; ld.volatile x", under("f", "ld y"));
    let program = in_two_blocks(&under("f", "st.volatile x = 1; st y = 1"), &second);
    assert_eq!(safe(&program), "- - acquire.gpu -");
}

#[test]
fn a_lock_in_shared_memory_stays_in_its_block_inside_one_for_the_grid() {
    let nested = under("f", &format!("st x = 1; {}; ld x", under("s", "st t = 1")));
    let expected = "acquire.gpu sc.cta sc.cta release.gpu";
    assert_eq!(
        safe(&in_two_blocks(&nested, &nested)),
        [expected; 2].join(" ")
    );
}

#[test]
fn a_ticket_lock_needs_only_release_and_acquire() {
    let thread = "atom.relaxed.gpu g += 1 ticket; ld.volatile f until ticket; fence.sc.gpu; st x = 1; \
                  fence.sc.gpu; red.relaxed.gpu f += 1";
    let program = in_two_blocks(thread, thread);
    assert_eq!(
        safe(&program),
        "acquire.gpu release.gpu acquire.gpu release.gpu"
    );
    assert!(checks(&program, 102).contains("neither wraps round nor passes"));
}

#[test]
fn a_look_back_may_use_the_status_that_it_reads() {
    let program = in_two_blocks(
        "st.volatile a = 1; fence.sc.gpu; st.volatile f = 1; fence.sc.gpu; st.volatile f = 2; fence.sc.gpu",
        "ld.volatile f until set; fence.sc.gpu; ld.volatile a",
    );
    assert_eq!(safe(&program), "release.gpu release.gpu sc.cta acquire.gpu");
    assert!(checks(&program, 201).contains("zero when the kernel starts"));
    assert_eq!(safe(&program.replace(" f ", " u ")), "- - sc.cta -");
}

#[test]
fn a_counter_that_no_release_precedes_leaves_a_private_lock_alone() {
    let thread = |lock, data| format!("atom.relaxed.gpu c += 1; {}", under(lock, data));
    let program = in_two_blocks(&thread("f", "st x = 1"), &thread("g", "st y = 1"));
    assert_eq!(safe(&program), ["sc.cta"; 4].join(" "));
}
