//! The scope in the type of an atomic or a semaphore. Each program's operations are advised block
//! scope, but for those on a line that ends in `// gpu`. nvcc shows what the patch made of them.

use super::project::{Project, make_patch, verdicts};
use super::{advise, at};
use scope_advice_core::config::{Format, Reporting};
use scope_advice_core::fix::rewrite::{self, Definitions, Language, Program, Source, TextEdit};
use scope_advice_core::model::{Confidence, Findings, Recording, Scope, Verdict};
use scope_advice_core::report::Report;
use std::path::PathBuf;

const HEAD: &str = "#include <cuda/atomic>\n#include <cuda/semaphore>\n#include <new>\n";

/// In these programs `ATOMIC`, `REF` and `SEMAPHORE` stand for types with gpu scope.
fn spelled(text: &str) -> String {
    text.replace("ATOMIC", "cuda::atomic<int, cuda::thread_scope_device>")
        .replace("REF", "cuda::atomic_ref<int, cuda::thread_scope_device>")
        .replace(
            "SEMAPHORE",
            "cuda::binary_semaphore<cuda::thread_scope_device>",
        )
}

fn allowed_scope(recording: &Recording, verdict: &Verdict) -> Scope {
    let (file, line) = verdict.place.line().unwrap();
    match recording.sources[file].lines[&line].ends_with("// gpu") {
        true => Scope::Gpu,
        false => Scope::Block,
    }
}

fn advised(recording: &Recording) -> Vec<Verdict> {
    let mut all = verdicts(recording);
    for verdict in &mut all {
        let to = at(verdict.semantics.order, allowed_scope(recording, verdict));
        if to.scope < verdict.semantics.scope {
            advise(verdict, Confidence::Safe, Some(to), 1);
        }
    }
    all
}

/// The text before a line `----` goes into `own.cuh`. Line numbers start at 4 in both files.
fn write(project: &Project, folder: usize, program: &str) -> PathBuf {
    let (header, main) = program.split_once("\n----\n").unwrap_or(("", program));
    let write = |name, text| {
        let text = spelled(&format!("{HEAD}{text}\n"));
        project.write(&format!("{folder}/{name}"), text)
    };
    write("own.cuh", header);
    write("a.cu", main)
}

fn written(program: &str) -> (Project, PathBuf) {
    let project = Project::new();
    let file = write(&project, 0, program);
    (project, file)
}

fn is_narrowed(program: &str) {
    let (project, file) = written(program);
    let before = project.compile(&file, "90", false);
    let patch = make_patch(&before, advised(&before), &project.root);
    assert!(
        patch.edited > 0 && patch.left_alone.is_empty(),
        "{program}\n{:#?}",
        patch.left_alone
    );
    project.apply(&patch);
    let after = project.compile(&file, "90", true);
    for verdict in verdicts(&after) {
        let wanted = allowed_scope(&after, &verdict);
        assert_eq!(
            verdict.semantics.scope, wanted,
            "{program}\n{:?}",
            verdict.place
        );
    }
}

/// Each program, and the reason that its patch must give for leaving it alone.
fn stay(programs: &[(impl AsRef<str>, &str)]) {
    let project = Project::new();
    let texts = programs.iter().map(|it| it.0.as_ref()).enumerate();
    let files = Vec::from_iter(texts.map(|(index, text)| write(&project, index, text)));
    let recordings = project.compile_each(&files, "90", false);
    for ((program, reason), recording) in programs.iter().zip(recordings) {
        let patch = make_patch(&recording, advised(&recording), &project.root);
        let diff = String::from_utf8_lossy(&patch.diff);
        let is_given = patch.left_alone.iter().any(|it| it.reason.contains(reason));
        assert!(
            diff.is_empty() && is_given,
            "{}\n{diff}{:#?}",
            program.as_ref(),
            patch.left_alone
        );
    }
}

fn stays(program: &str, reason: &str) {
    stay(&[(program, reason)]);
}

const MEMBERS: &str = "typedef ATOMIC Word;
    using Counter = Word;
    template <class T> using Cell = cuda::atomic<T>;
    __device__ Counter hits[4][8], misses;
    __device__ Cell<unsigned> cell;
    __device__ ATOMIC total;
    struct Queue {
      __device__ Queue(int &word) : tail(0), view(word) {}
      __device__ int pop() {
        view.store(1);
        return this->head++;
      }
      ATOMIC head{0}, tail;
      REF view;
    };
    __global__ void k(Queue *queues, int *p) {
      hits[p[0]][1].fetch_add(1, cuda::memory_order_relaxed);
      misses |= 2;
      p[1] = cell;
      total += 1; // gpu
      p[2] = queues[blockIdx.x].pop();
      while ((*queues).tail < 3) {}
      queues->tail.wait(0);
      queues->tail.notify_all();
      { int misses = p[3]; p[4] = misses; }
    }";

#[test]
fn a_type_is_followed_through_aliases_members_and_arrays() {
    is_narrowed(MEMBERS);
}

const PARAMETERS: &str = "__device__ void bump(int by, ATOMIC &);
    template <class A> __device__ void clear(A *words) {
      words[1] = 0;
    }
    __global__ void k(ATOMIC *__restrict__ mine, ATOMIC *all, int *raw) {
      ATOMIC *own = mine + blockIdx.x, *none = nullptr;
      auto &first = *own;
      bump(1, first);
      clear(&own[2]);
      all->fetch_add(1); // gpu
      reinterpret_cast<ATOMIC *>(raw)->store(1);
      __shared__ ATOMIC local;
      --local;
    }
    __device__ void bump(int by, ATOMIC &word) {
      word.fetch_add(by, by ? cuda::memory_order_relaxed : cuda::memory_order_release);
    }
    int main() {
      ATOMIC *mine;
      ATOMIC *all;
      cudaMalloc((void **)&mine, 64 * sizeof(ATOMIC));
      cudaMalloc(&all, sizeof *all);
      cudaMemset(mine, 0, 256);
      k<<<dim3(2, 2), 32>>>(mine, all, nullptr);
      cudaFree(mine);
    }";

#[test]
fn every_spelling_that_an_object_reaches_changes_with_it() {
    is_narrowed(PARAMETERS);
}

#[test]
fn an_atomic_ref_is_followed_through_copies_and_aliases() {
    is_narrowed(
        "using View = REF;
        __device__ int read(View view) {
          return view;
        }
        __global__ void k(int *p) {
          View a(p[0]), b{p[1]};
          auto c = a;
          c += 2;
          b.store(1); p[5] = a.load();
          p[2] = read(View(p[3]));
          ++REF(p[4]);
        }",
    );
}

const SEMAPHORES: &str =
    "template <class T> T *allocate(int count) { return (T *)malloc(count * sizeof(T)); }
    using Lock = SEMAPHORE;
    __device__ cuda::counting_semaphore<cuda::thread_scope_system, 4> slots(4);
    __device__ cuda::std::binary_semaphore gate(1);
    __device__ cuda::std::counting_semaphore<> tokens(1);
    __device__ cuda::std::counting_semaphore<9> seats(1);
    __global__ void setup(Lock *locks) { new (&locks[blockIdx.x]) Lock(1); }
    __global__ void k(Lock *locks) {
      locks[blockIdx.x].acquire();
      slots.acquire();
      if (gate.try_acquire()) gate.release();
      tokens.release(2);
      seats.release();
      locks[blockIdx.x].release();
    }
    int main() {
      Lock *locks = allocate<Lock>(4);
      setup<<<4, 1>>>(locks);
      k<<<4, 32>>>(locks);
    }";

#[test]
fn every_kind_of_semaphore_is_narrowed() {
    is_narrowed(SEMAPHORES);
}

#[test]
fn a_type_stays_for_a_use_that_needs_it_or_was_not_judged() {
    let with = |rest: &str| format!("__device__ ATOMIC a;\n__global__ void k() {{ a++; }}\n{rest}");
    let beside = [
        (
            "__global__ void j() { a--; } // gpu",
            "line 6 may use the same type, and keeps gpu scope",
        ),
        (
            "__device__ void unused() { a.store(1); }",
            "line 6 was not analyzed",
        ),
        (
            "__global__ void j() {\n#ifdef OTHER\na = 1;\n#endif\n}",
            "line 8 was not analyzed",
        ),
        (
            "__global__ void j() { if (true) a.store(1); else a.store(2); }",
            "line 6 was not analyzed",
        ),
        ("#define RESET() a.store(0)", "followed at line 6"),
        (
            "__global__ void j() { decltype(a) b; }",
            "followed at line 6",
        ),
    ];
    stay(&beside.map(|(rest, reason)| (with(rest), reason)));
    stay(&[
        (
            "using Lock = SEMAPHORE;\n__device__ Lock mine(1), ours(1);
        __global__ void k() {\nmine.release();\nours.release(); // gpu\n}",
            "line 8 may use the same type",
        ),
        (
            "__managed__ ATOMIC a;\n__global__ void k() { a++; }\nint main() { return a.load(); }",
            "line 6 may run on the CPU",
        ),
        (
            "struct S { ATOMIC a; };\n__global__ void k(S *s) { s->a++; }
        __device__ void unused(S *s) { auto &[b] = *s; b++; }",
            "followed at line 6",
        ),
    ]);
}

#[test]
fn a_type_stays_if_the_program_might_not_compile_without_it() {
    stay(&[
        (
            "__device__ ATOMIC a;\n__device__ ATOMIC *get() { return &a; }\n__global__ void k() { a++; }",
            "followed at line 5",
        ),
        (
            "__device__ ATOMIC *get(int *p) { return (ATOMIC *)p; }
            __global__ void k(int *p) { ATOMIC *a = get(p);\na->store(1); }",
            "followed at line 4",
        ),
        ("__global__ void k(ATOMIC *a) { a->store(1); }", "followed at line 4"),
        (
            "__global__ void k(ATOMIC *a) { a->store(1); }\nvoid (*pointer)(ATOMIC *) = k;
            int main() { k<<<1, 1>>>(nullptr); }",
            "followed at line",
        ),
        (
            "__device__ void f(cuda::atomic<int, cuda::thread_scope_block> &) {}
            __device__ void f(ATOMIC &a) { a++; }\n__device__ ATOMIC a;\n__global__ void k() { f(a); }",
            "followed at line 4",
        ),
        (
            "struct Guard { SEMAPHORE &lock;\n__device__ Guard(SEMAPHORE &own) : lock(own) {} };
            __device__ SEMAPHORE lock(1);\n__global__ void k() { Guard guard(lock);\nlock.release(); }",
            "followed at line",
        ),
        (
            "struct View { ATOMIC *word; };\n__device__ ATOMIC a;
            __global__ void k() { View view{&a};\nview.word->store(1); }",
            "followed at line 6",
        ),
        (
            "__device__ REF get(int *p) { return REF(*p); }
            __global__ void k(int *p) { REF a(get(p));\na.store(1); }",
            "followed at line 4",
        ),
        (
            "__device__ ATOMIC a;\n__device__ ATOMIC b;
            __global__ void k() { auto *x = &a, *y = &b;\na++;\nb++; // gpu\n}",
            "followed at line 6",
        ),
        (
            "template <class A> __device__ void f(A &word) { word++; }\n__device__ ATOMIC a;
            __global__ void k() { f<ATOMIC>(a);\na--; }",
            "line 6",
        ),
        (
            "constexpr auto SCOPE = cuda::thread_scope_device;\n__device__ cuda::atomic<int, SCOPE> a;
            __global__ void k() { a++; }",
            "no literal scope can be written at line 5",
        ),
        (
            "__global__ void k(int *p) { auto *a = new (p) cuda::std::atomic<int>();\na->fetch_add(1); }",
            "starts at zero",
        ),
        ("__device__ cuda::atomic<int *> a;\n__global__ void k() { a++; }", "pointer arithmetic"),
    ]);
}

#[test]
fn a_type_stays_if_other_files_can_use_it() {
    let lock = |keyword: &str| {
        format!(
            "{keyword} Lock {{ ATOMIC word;\npublic: __device__ void free() {{ word = 0; }} }};\n----
            #include \"own.cuh\"\n__global__ void k(Lock *lock) {{ lock->free(); }}"
        )
    };
    is_narrowed(&lock("class"));
    stays(&lock("struct"), "other files may use `word`");
    stays(
        "template <class Q> __device__ void pop(Q *q) { q->head--; } // gpu\n----
        #include \"own.cuh\"\nstruct Queue { ATOMIC head; };
        __global__ void k(Queue *q) { q->head++;\npop(q); }",
        "other files may use `head`",
    );
    stays(
        "__global__ void k(ATOMIC *a);\n----\n#include \"own.cuh\"
        __global__ void k(ATOMIC *a) { a->store(1); }\nvoid start() { k<<<1, 1>>>(nullptr); }",
        "other files may use `k`",
    );
    stays(
        "#define FINISH() a.store(1)\n----\n#include \"own.cuh\"\n__device__ ATOMIC a;
        __global__ void k() { a++;\nFINISH(); // gpu\n}\nint main() {}",
        "line 7 may use the same type",
    );
}

#[test]
fn a_semaphore_is_shown_with_the_edit_of_its_type() {
    let (project, file) =
        written("__device__ SEMAPHORE lock(1);\n__global__ void k() { lock.release(); }");
    let recording = project.compile(&file, "90", false);
    let findings = Findings {
        verdicts: advised(&recording),
        ..Findings::default()
    };
    let report = Report::of(&recording, findings, &Reporting::default()).unwrap();
    let text = report.render(Format::Text, false);
    for said in [
        "this store needs only block scope",
        "binary_semaphore<cuda::thread_scope_block> lock",
    ] {
        assert!(text.contains(said), "{said}: {text}");
    }
}

/// A file can change after the build, and brackets in `#if` arms need not pair.
#[test]
fn text_that_is_cut_short_or_lacks_a_character_is_read_to_its_end() {
    let project = Project::new();
    let programs = [MEMBERS, PARAMETERS, SEMAPHORES].into_iter().enumerate();
    let files = Vec::from_iter(programs.map(|(index, text)| write(&project, index, text)));
    for (file, recording) in files.iter().zip(project.compile_each(&files, "90", false)) {
        let (name, verdicts) = (file.to_str().unwrap(), advised(&recording));
        let operations = rewrite::operations(&recording, &verdicts, name, Confidence::Safe);
        let program = Program {
            defined: &Definitions::default(),
            other_files: Vec::new(),
            is_header: false,
        };
        let text = std::fs::read_to_string(file).unwrap();
        let marks = text.match_indices(|c: char| c.is_ascii_punctuation() && c != '_');
        let damaged = marks.flat_map(|(at, _)| {
            [
                &text[..=at],
                &text[at..],
                &[&text[..at], &text[at + 1..]].concat(),
            ]
            .map(String::from)
        });
        for text in damaged {
            let code = Source::new(text, Language::Cpp);
            for &line in operations.keys() {
                let edits = rewrite::fix(&code, line, &operations, &program).edits;
                let is_inside = |edit: &TextEdit| code.text.get(edit.span.clone()).is_some();
                assert!(edits.iter().all(is_inside), "{}", code.text);
            }
        }
    }
}
