//! The conditions of the rules by name, so that a test can leave one out and see a program break.

/// One condition of the rules. The analysis without it gives wrong advice on some program.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, strum::VariantArray)]
pub enum Condition {
    /// A path from data to a flag write requires a release.
    NeedsRelease,
    /// A path from a flag read to data requires an acquire.
    NeedsAcquire,
    /// With general flags, a path between strong accesses requires the Fence-SC order.
    NeedsFenceScOrder,
    /// A subsuming operation releases, or acquires, as the path requires.
    SubsumerOrder,
    /// A subsuming operation lies between the operation and the flag, not on the data's side.
    SubsumerSide,
    /// A subsuming operation is in the thread that accesses the flag.
    SubsumerSameThread,
    /// A subsuming operation is from another source line.
    SubsumerOtherLine,
    /// A subsuming operation counts as earlier advice left it.
    SubsumerAfterAdvice,
    /// A subsuming operation's scope is wide enough.
    SubsumerScope,
    /// An access subsumes only its own flag.
    SubsumerSameFlag,
    /// A barrier subsumes only if no thread exits before it.
    BarrierNoExit,
    /// Nor does it subsume the acquire after a relaxed wait for a copy.
    CopyIsNoThread,
    /// If a flag read decides on an exit before a barrier, all accesses count for the Fence-SC order.
    ExitIsVisible,
    /// One end may be plain if a thread passes on what it read from one flag through another, with no acquire.
    RelayIsVisible,
    /// An `sc` fence stays `sc` where the flags are general.
    ScWhenGeneral,
    /// One `sc` fence does not stand for another across a wider fence that is not `sc`.
    ScAcrossWiderFence,
    /// The flags are general if some `sc` fence orders another thread's flag access.
    ScWhenCumulative,
    /// Only `sc` fences subsume a fence that stays `sc`.
    OnlyScSubsumesSc,
    /// Barriers are synchronizing edges.
    BarriersSynchronize,
    /// Flags of a narrower level are synchronizing edges.
    NarrowerFlagsSynchronize,
    /// With general flags every access is data.
    AllIsDataWhenGeneral,
    /// A single flag is the kernel's only flag.
    SingleFlagAlone,
    /// A single flag has one width.
    SingleFlagOneWidth,
    /// A single flag is written only by read-modify-writes, and has no weak access.
    SingleFlagOnlyAtomics,
    /// No ordered operation is narrower than a single flag needs.
    SingleFlagNothingNarrower,
    /// An access keeps the scope at which its own words are shared.
    Atomicity,
    /// A fence is removed only beside a fence or a barrier.
    RemovedHasNeighbour,
    /// A release is needed if a reader of the flag acquires, and an acquire if a writer releases.
    PartnerOrders,
    /// The nearest `sc` fences on both sides of a conflict that no protocol orders stay `sc`.
    ScNextToConflict,
    /// A barrier stands for those fences only if no thread exits before it.
    ConflictNoExit,
    /// They keep a wide scope if a release or an acquire leads from the conflict out of its block.
    ConflictLeavesBlock,
    /// No flag has a protocol if one of those fences is narrower than the widest flag.
    NearestScWideEnough,
    /// No narrower `sc` fence lies between a protocol's access and its release or acquire.
    NarrowScInTheWay,
    /// Each of a protocol's writes has its release just before it, and each spin its acquire just after.
    ProtocolFenced,
    /// Only its takers read a lock.
    LockNoOtherRead,
    /// Only its holder frees a lock.
    LockFreedByHolder,
    /// Only the holder of a ticket serves the next.
    TicketsServedByHolders,
    /// All accesses to a lock's data hold the same lock.
    DataHasOneLock,
    /// Nothing uses the value that ends a spin on a growing flag.
    WaitValueUnused,
    /// Any later write to a growing flag would end its spins too.
    WaitStaysPassed,
    /// Stores to a growing flag from different threads all have one value.
    ReadyOneValue,
    /// If the result of a counter's update is used, all its updates acquire.
    CounterResultUnused,
    /// No thread learns that a spin has ended, but by a release and an acquire.
    WaitThenFenced,
    /// A status, and each word of its data, has one first store.
    OneStoreEach,
    /// A status starts at zero.
    StatusStartsAtZero,
    /// Data is stored before each status that leads to a read of it.
    DataBeforeStatus,
    /// A status's later writes lead to no spin on a status.
    StatusOnNoCycle,
    /// A flag that needs no spin has only atomics that read.
    UpdatesOnlyAtomics,
    /// Each of those has its release and acquire in its own thread.
    UpdatesFenced,
    /// A word that a partner uses too is a flag, at the partner's scope.
    PartnerSharesFlags,
    /// A reduction that a partner also makes stays atomic at the partner's scope.
    PartnerReduces,
    /// An mbarrier that another block uses keeps cluster scope.
    MbarrierScope,
    /// A barrier keeps its order if accesses of two blocks conflict across it.
    BarrierBetweenBlocks,
    /// So it does if those of one block do, and no whole-block barrier orders them.
    BarrierWithinBlock,
    /// A whole-block barrier after it orders them only if the first thread cannot exit before that.
    BlockBarrierNoExit,
    /// One before an mbarrier's arrival does only if the waiting thread cannot exit without it.
    WaiterPassedBarrier,
    /// Nothing within a block orders two accesses if the path comes back from another by a flag.
    ReturnsByFlag,
    /// A block's exit conflicts with other blocks' accesses to its shared memory.
    ExitWritesShared,
    /// What a thread does between its arrival at the cluster barrier and its wait is not ordered by it.
    PendingIsUnordered,
    /// A later cluster barrier subsumes only if the thread that released arrives there with a release.
    LaterBarrierReleases,
    /// A cluster barrier subsumes only within its own cluster.
    SubsumerSameCluster,
    /// A barrier keeps its order between an access and a flag of a party outside the launch.
    BarrierToOutsiders,
    /// A path across a barrier or a proxy fence goes on from one `sc` fence to any other.
    ScFencesLink,
    /// A proxy fence is needed between a generic access and an async one to the same words.
    NeedsProxyFence,
    /// So it is between the async accesses of two blocks.
    ProxyBetweenBlocks,
    /// It keeps `.shared::cluster` if the words may be another block's.
    ProxyOfCluster,
    /// Only a proxy fence of the same thread, with all its state spaces, subsumes it.
    ProxySubsumerSpace,
    /// A proxy fence counts as data for a block's flags, as the barrier beyond it does not order it.
    ProxyFenceIsData,
    /// So does an exit, if other blocks or copies use the block's shared memory.
    ExitIsData,
    /// A barrier beyond a proxy fence subsumes no other between the two proxies.
    SubsumerBeforeProxyFence,
    /// That proxy fence may be in another block than both accesses.
    ProxyFenceElsewhere,
    /// The cluster barrier is a flag even in a cluster of one block, as a thread may wait for it late.
    ClusterBarrierIsFlag,
}
