//! A folder to run the command in, and recordings of a small kernel.

use scope_advice_core::model::*;
use scope_advice_core::{code::source, recording};
use serde_json::Value;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

pub const TOOL: &str = env!("CARGO_BIN_EXE_scope-advice");

pub const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");

pub const SOURCE: &str = "\
__global__ void count(int *lock, int *counter) {
  while (atomicCAS(lock, 0, 1) != 0) {}
  __threadfence();
  *counter += 1;
  __threadfence();
  atomicExch(lock, 0);
}
";
pub const FENCE_LINES: [u64; 2] = [3, 5];

/// Holds `lock.cu`, and two recordings of it: `private.sarec`, where each block has its own lock,
/// and `shared.sarec`, where the fences are needed.
pub struct Lab {
    folder: PathBuf,
    /// Holds nothing but `folder`.
    _parent: TempDir,
}

pub struct Done {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Lab {
    pub fn new() -> Lab {
        let parent = tempfile::tempdir().unwrap();
        let lab = Lab {
            folder: parent.path().join("lab"),
            _parent: parent,
        };
        lab.write("lock.cu", SOURCE);
        lab.save("private.sarec", &lab.recording(Scope::Block));
        lab.save("shared.sarec", &lab.recording(Scope::Gpu));
        lab
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    pub fn save(&self, name: &str, recording: &Recording) {
        recording::write(recording, &self.path(name)).unwrap();
    }

    pub fn load(&self, name: &str) -> Recording {
        recording::read(&self.path(name)).unwrap()
    }

    /// A program in which `leave NAME [FILE]` leaves `NAME.sarec` as a process's recording.
    pub fn script(&self, name: &str, body: &str) {
        let leave = r#"leave() { cp "$LAB/$1.sarec" "$SCOPE_ADVICE_SPOOL/${2:-host-1}.sarec"; }"#;
        self.executable(name, format!("#!/bin/bash\n{leave}\n{body}\n"));
    }

    pub fn executable(&self, name: &str, content: impl AsRef<[u8]>) {
        self.write("draft", content);
        fs::set_permissions(self.path("draft"), fs::Permissions::from_mode(0o755)).unwrap();
        // A file that this process wrote may still be open in another test's fork, and could not run.
        let copied = Command::new("install")
            .arg("-D")
            .args([self.path("draft"), self.path(name)])
            .status();
        assert!(copied.unwrap().success());
    }

    /// The command with these words, split as a shell would, in an environment of its own.
    pub fn command(&self, words: &str) -> Command {
        self.command_of(Path::new(TOOL), words)
    }

    pub fn command_of(&self, program: &Path, words: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(shlex::split(words).unwrap())
            .current_dir(&self.folder)
            .stdin(Stdio::null());
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap());
        command.env("LAB", &self.folder).env("TMPDIR", &self.folder);
        command
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("CUDA_VISIBLE_DEVICES", "");
        if let (true, Some(flags)) = (
            program.ends_with("nvcc"),
            std::env::var_os("NVCC_APPEND_FLAGS"),
        ) {
            command.env("NVCC_APPEND_FLAGS", flags);
        }
        command
    }

    pub fn run(&self, words: &str) -> Done {
        finish(&mut self.command(words))
    }

    pub fn wait_for(&self, name: &str) {
        eventually(name, || self.path(name).exists());
    }

    /// The lock and the counter of `lock.cu`, shared at this level.
    pub fn recording(&self, level: Scope) -> Recording {
        let group = |classes: [u32; 2], address| Group {
            level,
            classes: classes.map(ClassId).into(),
            memory: MemoryKind::Device,
            words: 8,
            address: Address(address),
            allocation: None,
        };
        let facts = Facts {
            groups: vec![group([0, 3], 0x1000), group([1, 2], 0x2000)],
            executions: [1, 3, 6, 7].map(|site| (SiteId(site), 1000)).into(),
            ..Facts::of_launch(8, 128)
        };
        let kernels = vec![Kernel {
            name: "_Z5countPiS_".into(),
            module: Some("/opt/app".into()),
            build: "b1".into(),
            code: CodeKind::Ptx,
            arch: 90,
            ptx_version: Some(90),
            graph: graph(&self.path("lock.cu")),
            launched_from: None,
            facts: vec![facts],
            gaps: Vec::new(),
        }];
        let device = Device {
            ordinal: 0,
            name: "Test GPU".into(),
            arch: 90,
            multiprocessors: 4,
        };
        let run = Run {
            command: vec!["app".into()],
            devices: vec![device],
            launches: 1,
            ..Run::default()
        };
        Recording {
            runs: vec![run],
            sources: source::collect(&kernels),
            kernels,
        }
    }
}

fn graph(file: &Path) -> SiteGraph {
    let gpu = |order| Semantics {
        scope: Scope::Gpu,
        order,
    };
    let access = |kind, class, strength, steers: &[u32]| {
        Op::Access(Access {
            width: Some(4),
            class: Some(ClassId(class)),
            value_used: class < 2,
            steers: steers.iter().copied().map(SiteId).collect(),
            ..Access::new(kind, Space::Global, strength)
        })
    };
    let atomic = |class, steers| {
        access(
            AccessKind::Atomic,
            class,
            Strength::Scoped(gpu(Order::Relaxed)),
            steers,
        )
    };
    let sites = [
        (Op::Flow, 1, "", &[1][..]),
        (atomic(0, &[2]), 2, "atom.global.cas.b32", &[2]),
        (Op::Flow, 2, "bra", &[1, 3]),
        (Op::Fence(gpu(Order::Sc)), 3, "membar.gl", &[4]),
        (
            access(AccessKind::Load, 1, Strength::Plain, &[]),
            4,
            "ld.global.u32",
            &[5],
        ),
        (
            access(AccessKind::Store, 2, Strength::Plain, &[]),
            4,
            "st.global.u32",
            &[6],
        ),
        (Op::Fence(gpu(Order::Sc)), 5, "membar.gl", &[7]),
        (atomic(3, &[]), 6, "atom.global.exch.b32", &[8]),
        (Op::Exit, 7, "ret", &[]),
    ];
    let site = |(offset, (op, line, instruction, next)): (u32, (Op, u32, &str, &[u32]))| Site {
        op,
        next: next.iter().copied().map(SiteId).collect(),
        origin: Origin {
            frames: vec![Location {
                file: file.to_str().unwrap().into(),
                line,
                column: 3,
            }],
            possible_callers: Vec::new(),
            function: "_Z5countPiS_".into(),
            offset,
            instruction: instruction.into(),
        },
    };
    let mut sites = Vec::from_iter((0..).zip(sites).map(site));
    sites.iter_mut().for_each(Site::read_qualifiers);
    SiteGraph::new(sites, 4)
}

pub fn finish(command: &mut Command) -> Done {
    let output = command.output().unwrap();
    Done {
        status: output.status,
        stdout: String::from_utf8_lossy(&output.stdout).into(),
        stderr: String::from_utf8_lossy(&output.stderr).into(),
    }
}

impl Done {
    #[track_caller]
    pub fn exits(self, code: i32) -> Done {
        assert_eq!(
            self.status.code(),
            Some(code),
            "{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Done {
        assert!(
            self.stderr.contains(text),
            "no {text:?} on stderr:\n{}",
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Done {
        assert!(
            self.stdout.contains(text),
            "no {text:?} on stdout:\n{}",
            self.stdout
        );
        self
    }
}

pub fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(
            start.elapsed() < Duration::from_secs(60),
            "waited in vain for {what}"
        );
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Whether the process, whose number is the text, is gone or only waits to be reaped.
pub fn has_ended(pid: &str) -> bool {
    let state = fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    state.map_or(true, |state| state.contains(") Z "))
}

pub fn signal(child: &std::process::Child, signal: i32) {
    // SAFETY: kill takes no pointers, and the child has not been waited for.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

/// The lines of the fences that a JSON report narrows to block scope, with safe advice.
pub fn narrowed_fences(report: &Value) -> Vec<u64> {
    let narrows = |advice: &Value| advice["confidence"] == "safe" && advice["scope"] == "block";
    let sites = report["sites"].as_array().unwrap().iter();
    let mut lines: Vec<_> = sites
        .filter(|site| site["kind"] == "fence")
        .filter(|site| site["advice"].as_array().into_iter().flatten().any(narrows))
        .map(|site| site["line"].as_u64().unwrap())
        .collect();
    lines.sort();
    lines
}
