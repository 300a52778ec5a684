//! The command, end to end and without a GPU. Shell scripts stand in for CUDA programs: they put
//! into the spool what the preload library would.

mod cases;
mod copies;
mod damage;
mod endings;
mod graphs;
mod injection;
mod inspect;
mod inspect_triton;
mod later_cuda;
mod limits;
mod machine;
mod merging;
mod mistakes;
mod modes;
mod preload;
mod recordings;
mod reread;
mod run;
mod sass;
mod stand_in;
mod streams;
mod support;
mod tune;
mod unchanged;
mod verify;
mod wording;
mod wrap;
