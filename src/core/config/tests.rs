use super::*;

fn read(variables: &[(&str, &str)]) -> Result<Config, Error> {
    Config::from_variables(&|name| {
        let found = variables.iter().find(|(each, _)| *each == name);
        found.map(|(_, value)| value.into())
    })
}

fn recorder(variables: &[(&str, &str)]) -> Recorder {
    read(variables).unwrap().recording
}

const ORIGINAL: [(&str, &str); 6] = [
    ("KERNELID", "scan<int, 4>"),
    ("INSTANCE", "3"),
    ("INSTR_BEGIN", "0x10"),
    ("INSTR_END", "200"),
    ("TIMEOUT", "30"),
    ("TOOL_VERBOSE", "2"),
];

#[test]
fn the_originals_variables_work() {
    let mut read = recorder(&ORIGINAL);
    let named = std::mem::take(&mut read.originals).limiting;
    assert_eq!(named.len(), 5);
    for (name, value) in &ORIGINAL[..5] {
        let start = format!("{name}={value} limits");
        assert!(named.iter().any(|it| it.starts_with(&start)), "{name}");
    }
    let expected = Recorder {
        kernels: vec!["scan<int, 4>".into()],
        launches: Some("3-3".parse().unwrap()),
        instructions: Some(16..200),
        timeout: Some(Duration::from_secs(30)),
        verbose: true,
        ..Recorder::default()
    };
    assert_eq!(read, expected);
    assert!(recorder(&[("DEBUG", "1")]).verbose);
}

#[test]
fn ours_override_them() {
    let ours = [
        (variable::KERNEL, ","),
        (variable::LAUNCHES, "all"),
        (variable::INSTRUCTIONS, ".."),
        (variable::TIMEOUT, "0"),
        (variable::VERBOSE, "no"),
        ("DEBUG", "1"),
    ];
    assert_eq!(recorder(&[ours, ORIGINAL].concat()), Recorder::default());
}

#[test]
fn values_that_mean_nothing_give_the_defaults() {
    let idle = [
        ("KERNELID", ""),
        ("TIMEOUT", "0"),
        ("INSTR_END", "4294967295"),
        ("DEBUG", "express:*"),
        (variable::FORMAT, ""),
        (variable::LEVEL, " Full "),
    ];
    assert_eq!(read(&idle), Ok(Config::default()));
}

#[test]
fn lists_sizes_and_times() {
    let read = recorder(&[
        (variable::KERNEL, "a, f<b, c>(d, e)\ng"),
        (variable::LAUNCHES, "1, 5-7,100-"),
        (variable::BUDGET, "1.5 GiB"),
        (variable::TIMEOUT, "500ms"),
        (variable::SASS_LAUNCHES, "all"),
    ]);
    assert_eq!(read.kernels, ["a", "f<b, c>(d, e)", "g"]);
    let launches = read.launches.unwrap();
    let chosen = Vec::from_iter((0..102).filter(|launch| launches.contains(*launch)));
    assert_eq!(chosen, [1, 5, 6, 7, 100, 101]);
    assert_eq!(read.budget_bytes, Some(3 << 29));
    assert_eq!(read.timeout, Some(Duration::from_millis(500)));
    assert_eq!(read.sass_launches, u64::MAX);
}

#[test]
fn the_profiler_range_and_source_lines_choose_what_is_recorded() {
    let chosen = |read: Recorder| (read.profile_from_start, read.only_with_source);
    let (start, source) = (variable::PROFILE_FROM_START, variable::ONLY_WITH_SOURCE);
    assert_eq!(chosen(recorder(&[])), (true, false));
    assert_eq!(chosen(recorder(&[(start, "OFF")])), (false, false));
    assert_eq!(
        chosen(recorder(&[(start, "on"), (source, "1")])),
        (true, true)
    );
    assert_eq!(read(&[(start, "later")]).unwrap_err().variable, start);
}

#[test]
fn a_malformed_value_of_the_originals_is_ignored_with_a_warning() {
    for (name, value) in [
        ("INSTANCE", "prod-1"),
        ("INSTR_BEGIN", "4294967296"),
        ("INSTR_END", "0"),
        ("TIMEOUT", "5min"),
        ("TOOL_VERBOSE", "loud"),
    ] {
        let mut read = recorder(&[(name, value)]);
        let warnings = std::mem::take(&mut read.originals.ignored);
        assert!(matches!(&warnings[..], [one] if one.starts_with(name)));
        assert_eq!(read, Recorder::default());
    }
}

#[test]
fn a_malformed_value_names_its_variable() {
    for (name, value) in [
        (variable::LAUNCHES, "7-5"),
        (variable::INSTRUCTIONS, "5..5"),
        (variable::TIMEOUT, "99999999999h"),
        (variable::BUDGET, "1,5G"),
        (variable::BUDGET, "99999999T"),
        (variable::BUFFER, "17G"),
        (variable::SASS_LAUNCHES, "0"),
        (variable::FAIL_ON, "any"),
        (variable::ALL, "maybe"),
    ] {
        let error = read(&[(name, value)]).unwrap_err();
        assert_eq!((error.variable, &*error.value), (name, value));
    }
}
