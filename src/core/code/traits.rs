//! How a kernel can affect the work beside it, by a scan of its code. Each answer errs towards yes.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    /// It has a read that a loop could repeat to see another's store.
    pub may_poll: bool,
    /// It has such a read, or a strong write.
    pub has_strong_access: bool,
    /// It has `griddepcontrol.launch_dependents`.
    pub triggers_dependents: bool,
    /// It can end before the launch that it depends on, as it has no `griddepcontrol.wait`.
    pub may_overtake: bool,
    /// It may call the device runtime to launch a kernel.
    pub may_launch: bool,
}

impl Traits {
    /// For code that cannot be read.
    pub const ANY: Traits = Traits {
        may_poll: true,
        has_strong_access: true,
        triggers_dependents: true,
        may_overtake: true,
        may_launch: true,
    };
}

/// Whether it is one of the device runtime's functions that launch a kernel.
pub(super) fn launches_child(name: &str) -> bool {
    const PREFIXES: [&str; 5] = [
        "cudaLaunchDevice",
        "cudaGetParameterBuffer",
        "__cudaCDP2LaunchDevice",
        "__cudaCDP2GetParameterBuffer",
        "cudaGraphLaunch",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
