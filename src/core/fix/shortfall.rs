//! Why advice is not carried out, or only in part.

use crate::model::{Order, Scope};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

/// Each reads as a clause about one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Shortfall {
    #[error("patched in part: {0}")]
    InPart(Box<Shortfall>),
    #[error("it is suppressed")]
    Suppressed,

    // The file.
    #[error("there is no line information: compile with -lineinfo")]
    NoLineInfo,
    #[error("it is in an installed library")]
    InstalledLibrary,
    #[error("it is in a system or library header")]
    LibraryHeader,
    #[error("the file could not be read when the run was recorded")]
    NotRecorded,
    #[error("the file does not fit the program, whose code for line {0} is not there: build again")]
    Stale(u32),
    #[error("the file has changed since the run")]
    Changed,
    #[error("the file cannot be read: {0}")]
    Unreadable(io::ErrorKind),
    #[error("the file cannot be read: it is not a source file")]
    NotSource,
    #[error("the file is not under {}: give --root the folder of your sources", .0.display())]
    NotFound(PathBuf),
    #[error("the file is not under {}: give `--root {}`, and apply the diff there", root.display(), better.display())]
    OutsideRoot { root: PathBuf, better: PathBuf },
    #[error("the program knows this file by two paths, which were analyzed apart")]
    TwoPaths,
    #[error("the file has a `#line` directive")]
    LineDirective,

    // Which call compiled to the operation.
    #[error(
        "it comes from a macro or an unrecognized operator, or its scope or order is not a literal"
    )]
    NoCall,
    #[error("the operation is inside {0}, which this line calls")]
    InCallee(Arc<str>),
    #[error("the call shares a line with another of its kind: give each its own")]
    SharedLine,
    #[error("the line compiles to different operations in different kernels")]
    DiffersByKernel,
    #[error("the call did not compile to the operations that its order implies")]
    UnexpectedOperations,
    #[error("`{0}` is a macro here")]
    Macro(String),
    #[error("the program has a `{0}` of its own")]
    Redefined(String),

    // Where the call stands.
    #[error("the function is also compiled for the CPU, whose threads were not seen")]
    HostCode,
    #[error("the function is not plainly `__device__` alone, and the CPU's threads were not seen")]
    MaybeHostCode,
    #[error("the line's operations are nested in each other")]
    Nested,
    #[error("its edit overlaps that of another line")]
    Overlap,
    #[error("the fence is part of a larger expression")]
    InExpression,
    #[error("the fence is guarded, or written in an unusual way")]
    Predicated,
    #[error("the call's fence cannot be written apart, as its operands may read memory")]
    ImpureOperands,
    #[error("the operator's value cannot be written with a member call here")]
    ValueOfOperator,

    #[error("a relaxed arrival gives no token, and this one's is used")]
    TokenInUse,
    #[error("the fence cannot be moved here, as {0}")]
    Unmovable(&'static str),
    #[error("Triton's compiler writes this instruction; in Gluon or inline PTX you choose it")]
    MadeByTriton,

    // What the language or the target lacks.
    #[error("a `cuda::barrier` chooses its own orders: call `cuda::ptx` on its native handle")]
    BarrierOrder,
    #[error("a relaxed mbarrier operation needs CUDA 12.8")]
    RelaxedMbarrier,
    #[error("`cuda::ptx` has no block scope for `space_cluster`")]
    RemoteForm,
    #[error(
        "the scope is part of the object's type: give it `cuda::{0}` if all its uses allow that"
    )]
    ScopeInType(&'static str),
    #[error("{obstacle}: give the type at line {line} `cuda::{scope}` if all its uses allow that")]
    TypeStays {
        line: u32,
        scope: &'static str,
        obstacle: TypeObstacle,
    },
    #[error("the type gives one scope to all the line's operations, and some need more")]
    OneScopeForAll,
    #[error("a semaphore's orders are fixed")]
    SemaphoreOrder,
    #[error("`{0}` has no other scope for 16-bit types")]
    SixteenBits(&'static str),
    #[error("this `{0}` has no cluster-scope form")]
    NoClusterForm(&'static str),
    #[error("{0} has no cluster scope")]
    NoClusterScope(&'static str),
    #[error("cluster scope needs sm_90")]
    ClusterTarget,
    #[error("cluster scope needs an `#if` for older GPUs, which cannot stand here")]
    ClusterGuard,
    #[error("`fence.{0}` needs sm_90 and CUDA 12.8")]
    OneWayTarget(Order),
    #[error("`fence.{0}` needs an `#if` for older GPUs, which cannot stand here")]
    OneWayGuard(Order),
}

/// Why the scope in a type is not narrowed. Each number is a line of the same file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum TypeObstacle {
    #[error("line {0} may use the same type, and keeps {1} scope")]
    Needs(u32, Scope),
    #[error("the use at line {0} was not analyzed")]
    NotJudged(u32),
    #[error("the use at line {0} may run on the CPU")]
    HostUse(u32),
    #[error("the type or its object cannot be followed at line {0}")]
    NotFollowed(u32),
    #[error("other files may use `{0}`")]
    OtherFiles(String),
    #[error("no literal scope can be written at line {0}")]
    NoLiteral(u32),
    #[error("the pointer arithmetic at line {0} has sys scope in every type")]
    PointerArithmetic(u32),
    #[error("`cuda::std::atomic` starts at zero, and `cuda::atomic` only if it is initialized")]
    ZeroesItself,
}
