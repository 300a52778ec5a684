//! Running one program at a time as if the command were not in between: the program gets the
//! signals that the command is sent, and does not outlive it.

use crate::Exit;
use anyhow::Context;
use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int};
use signal_hook::iterator::{SignalsInfo, exfiltrator::WithRawSiginfo};
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{fmt, io};
use wait_timeout::ChildExt;

const STOPPING: [c_int; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];
const OTHERS: [c_int; 3] = [SIGUSR1, SIGUSR2, SIGALRM];
/// A signal to the whole group may reach the command just after the program has died of it. For this
/// long, none cuts the report short.
const ECHO: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub struct CannotStart {
    pub program: OsString,
    pub cause: io::Error,
}

impl fmt::Display for CannotStart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot run {}: {}", self.program.display(), self.cause)?;
        let bare = !self.program.as_encoded_bytes().contains(&b'/');
        if bare && std::path::Path::new(&self.program).is_file() {
            write!(f, "; write ./{} for the file here", self.program.display())?;
        }
        Ok(())
    }
}

impl std::error::Error for CannotStart {}

#[derive(Clone, Copy, Debug)]
pub struct Ending {
    pub pid: u32,
    pub exit: Exit,
    /// The limit, if the program was killed for passing it.
    pub timed_out: Option<Duration>,
}

impl Ending {
    /// What went wrong, as a predicate.
    pub fn failure(&self) -> Option<String> {
        match self.timed_out {
            Some(limit) => Some(format!("timed out after {} s", limit.as_secs_f64())),
            None => (self.exit != Exit::SUCCESS).then(|| self.exit.to_string()),
        }
    }
}

struct Relay {
    listening: bool,
    /// As `kill` takes it: negative for a process group.
    target: Option<libc::pid_t>,
    last_ending: Option<Instant>,
    stopped_by: Option<c_int>,
}

fn relay() -> MutexGuard<'static, Relay> {
    static RELAY: Mutex<Relay> = Mutex::new(Relay {
        listening: false,
        target: None,
        last_ending: None,
        stopped_by: None,
    });
    RELAY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The signal, if one has asked the command to stop. No further program should be started.
pub fn interruption() -> Option<Exit> {
    relay().stopped_by.map(Exit::Signal)
}

/// Runs a program to its end. With a `limit` it gets a process group, which is killed at the limit.
pub fn run(command: &mut Command, limit: Option<Duration>) -> anyhow::Result<Ending> {
    let mut child = start(command, limit.is_some())?;
    let waited = wait(&mut child, limit);
    let mut relay = relay();
    (relay.target, relay.last_ending) = (None, Some(Instant::now()));
    waited.context("cannot wait for the program")
}

fn start(command: &mut Command, own_group: bool) -> anyhow::Result<Child> {
    if own_group {
        command.process_group(0);
    }
    // SAFETY: the closure makes one system call, which is safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            Ok(())
        });
    }
    // Held until the target is known, so that no signal falls in between.
    let mut relay = relay();
    if !std::mem::replace(&mut relay.listening, true) {
        listen().context("cannot handle signals")?;
    }
    let child = command.spawn().map_err(|cause| CannotStart {
        program: command.get_program().into(),
        cause,
    })?;
    let pid = child.id() as libc::pid_t;
    relay.target = Some(if own_group { -pid } else { pid });
    Ok(child)
}

fn wait(child: &mut Child, limit: Option<Duration>) -> io::Result<Ending> {
    let mut timed_out = None;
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

fn send(target: libc::pid_t, signal: c_int) {
    // SAFETY: kill takes no pointers. The target is this command's own child, or its group.
    unsafe { libc::kill(target, signal) };
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid sigaction, and with a null new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

fn listen() -> io::Result<()> {
    // A signal that is ignored, as under nohup, must stay so for the program to inherit that.
    let wanted = STOPPING.into_iter().chain(OTHERS);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(wanted.filter(|s| !is_ignored(*s)))?;
    let pass_on_all = move || signals.forever().for_each(|info| pass_on(&info));
    std::thread::Builder::new().spawn(pass_on_all).map(drop)
}

fn pass_on(info: &libc::siginfo_t) {
    let (signal, mut relay) = (info.si_signo, relay());
    if STOPPING.contains(&signal) {
        relay.stopped_by = Some(signal);
    }
    match relay.target {
        Some(target) => {
            // The terminal sends its keys' signals to the whole foreground group by itself.
            let from_keys = info.si_code == libc::SI_KERNEL && matches!(signal, SIGINT | SIGQUIT);
            if target < 0 || !from_keys {
                send(target, signal);
            }
        }
        None if OTHERS.contains(&signal) => {}
        None if relay.last_ending.is_some_and(|at| at.elapsed() < ECHO) => {}
        None => _ = Exit::Signal(signal).finish(),
    }
}
