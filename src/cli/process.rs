//! Running one program at a time as if the command were not in between: the program gets the
//! signals that the command is sent, and does not outlive it.

use crate::Exit;
use crate::signals::{self, relay, send};
use anyhow::Context;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::Duration;
use std::{fmt, io};
use wait_timeout::ChildExt;

#[derive(Debug)]
pub struct CannotStart {
    pub program: OsString,
    pub cause: io::Error,
}

impl fmt::Display for CannotStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot run {}: {}", self.program.display(), self.cause)?;
        let bare = !self.program.as_encoded_bytes().contains(&b'/');
        let path = std::path::Path::new(&self.program);
        if path.is_file() && path.extension().is_some_and(|it| it == "cu") {
            f.write_str("; this is source, so build it first, with `nvcc -lineinfo`")?;
        } else if bare && path.is_file() {
            write!(f, "; write ./{} for the file here", self.program.display())?;
        }
        Ok(())
    }
}

impl std::error::Error for CannotStart {}

impl CannotStart {
    /// As a shell would end.
    pub fn exit(&self) -> Exit {
        match self.cause.kind() {
            io::ErrorKind::NotFound => Exit::Code(127),
            _ => Exit::Code(126),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Ending {
    pub pid: u32,
    pub exit: Exit,
    /// The limit, if the program was killed for passing it.
    pub timed_out: Option<Duration>,
}

/// What happened to the program, as a predicate.
impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.timed_out {
            Some(limit) => write!(f, "timed out after {} s", limit.as_secs_f64()),
            None => self.exit.fmt(f),
        }
    }
}

impl Ending {
    pub fn has_failed(&self) -> bool {
        self.timed_out.is_some() || self.exit != Exit::SUCCESS
    }
}

/// The signal, if one has asked the command to stop. No further program should be started.
pub fn interruption() -> Option<Exit> {
    relay().stopped_by().map(Exit::Signal)
}

/// Runs a program to its end. With a `limit` it gets a process group, which is killed at the limit.
pub fn run(command: &mut Command, limit: Option<Duration>) -> anyhow::Result<Ending> {
    let mut child = start(command, limit.is_some())?;
    let waited = wait(&mut child, limit);
    relay().ended();
    waited.context("cannot wait for the program")
}

fn start(command: &mut Command, own_group: bool) -> anyhow::Result<Child> {
    if own_group {
        command.process_group(0);
    }
    // SAFETY: the closure makes only system calls that are safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            signals::at_start::restore();
            Ok(())
        });
    }
    // Held until the target is known, so that no signal falls in between.
    let mut relay = relay();
    relay.listen().context("cannot handle signals")?;
    let child = command.spawn().map_err(|cause| CannotStart {
        program: command.get_program().into(),
        cause,
    })?;
    let pid = child.id() as libc::pid_t;
    relay.started(if own_group { -pid } else { pid });
    Ok(child)
}

fn wait(child: &mut Child, limit: Option<Duration>) -> io::Result<Ending> {
    let mut timed_out = None;
    // `wait_timeout` needs it, and the caller may have blocked it.
    signals::set_mask(libc::SIG_UNBLOCK, [libc::SIGCHLD]);
    if let Some(limit) = limit
        && child.wait_timeout(limit)?.is_none()
    {
        timed_out = Some(limit);
        send(-(child.id() as libc::pid_t), libc::SIGKILL);
    }
    Ok(Ending {
        pid: child.id(),
        exit: child.wait()?.into(),
        timed_out,
    })
}
