//! The conditions of the rules by name, so that a test can leave one out and see a program break.

/// One condition of the rules. The analysis without it gives wrong advice on some program.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Condition {
    /// A path from payload to a signal is a duty.
    ReleaseDuty,
    /// A path from a wait to payload is a duty.
    AcquireDuty,
    /// A path between strong accesses is a duty at a general level.
    TotalOrderDuty,
    /// A cover releases, or acquires, as the duty asks.
    CoverOrder,
    /// A cover lies between the operation and the flag, not on the payload's side.
    CoverSide,
    /// No hop lies between a cover and the flag.
    CoverNoHop,
    /// A cover is from another source line.
    CoverOtherLine,
    /// A cover counts as earlier advice left it.
    CoverAfterAdvice,
    /// A cover's scope holds the level.
    CoverScope,
    /// An access covers only its own flag.
    CoverSameFlag,
    /// A barrier covers only if no thread exits before it.
    BarrierNoExit,
    /// A wait that decides whether a thread exits before a barrier makes every access a total-order end.
    ExitTells,
    /// An `sc` fence stays `sc` where a level is general.
    ScWhenGeneral,
    /// No level is simple if some `sc` fence has a hop between it and its flag.
    ScWhenHop,
    /// Only `sc` fences cover a fence that stays `sc`.
    OnlyScCoversSc,
    /// Barriers are hops.
    BarrierHops,
    /// Flags of a narrower level are hops.
    FlagHops,
    /// At a general level every access is payload.
    GeneralPayload,
    /// A simple level has the kernel's only flag.
    SimpleOneFlag,
    /// A simple level's flag has one width.
    SimpleOneWidth,
    /// A simple level's flag is written only by read-modify-writes, and has no weak access.
    SimpleOnlyAtomics,
    /// A simple level has no ordered operation that is narrower than its flag needs.
    SimpleNothingNarrower,
    /// An access keeps the scope at which its own words are shared.
    Atomicity,
    /// A fence is removed only beside a fence or a barrier.
    RemoveAdjoins,
}

impl Condition {
    pub const ALL: [Condition; 24] = [
        Condition::ReleaseDuty,
        Condition::AcquireDuty,
        Condition::TotalOrderDuty,
        Condition::CoverOrder,
        Condition::CoverSide,
        Condition::CoverNoHop,
        Condition::CoverOtherLine,
        Condition::CoverAfterAdvice,
        Condition::CoverScope,
        Condition::CoverSameFlag,
        Condition::BarrierNoExit,
        Condition::ExitTells,
        Condition::ScWhenGeneral,
        Condition::ScWhenHop,
        Condition::OnlyScCoversSc,
        Condition::BarrierHops,
        Condition::FlagHops,
        Condition::GeneralPayload,
        Condition::SimpleOneFlag,
        Condition::SimpleOneWidth,
        Condition::SimpleOnlyAtomics,
        Condition::SimpleNothingNarrower,
        Condition::Atomicity,
        Condition::RemoveAdjoins,
    ];
}
