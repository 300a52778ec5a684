//! Code as people write it, where an edit of the obvious call would be wrong. nvcc checks that each
//! patch compiles and leaves no less than was advised; the rest must be left alone.

use super::project::{Outcome, Project, Row, make_patch, show_rows, try_rows, verdicts};
use super::{advise, at};
use scope_advice_core::model::Order::Relaxed;
use scope_advice_core::model::{Confidence, Scope};

const LIBCU: &str = "#include <cuda/atomic>\n";

fn outcomes(head: &str, codes: &[String], advice: &str) -> Vec<Outcome> {
    let rows = Vec::from_iter(codes.iter().map(|code| Row::new(code, advice)));
    try_rows("a.cu", "90", head, &rows)
}

#[test]
fn only_inert_operands_move_behind_a_fence_that_is_written_out() {
    let head = "#define SLOT p[1]\n#define TEN 10\n__device__ int global;\nconstexpr int ONE = 1;\n\
        __device__ int *pointer;\n__device__ int words[4];\n__device__ cuda::atomic<int> counter;\n\
        struct Proxy { int *at; __device__ operator int() const { return *at; } };\n\
        template <class T> __device__ T get(T *at) { return *at; }\n\
        template <class T> struct Holder { static __device__ int *at(int *p) { return p; } };";
    let call = |before: &str, word: &str, value: &str| {
        format!("{before}\n  cuda::atomic_ref<int>({word}).fetch_add({value});\n  p[9] = 1;")
    };
    let builtin = |value| format!("__nv_atomic_exchange(p, {value}, &v, __NV_ATOMIC_SEQ_CST);");
    let inert = [
        call("", "*p", "v * 2 + ONE - TEN"),
        call("int a = 1, b = 2;", "p[blockIdx.x * b]", "(unsigned)a"),
        call("for (int i = 0; i < v; ++i)", "*(p + i)", "i"),
        call("", "words[v]", "1"),
        call("", "global", "-1"),
        "counter.fetch_add(v);".into(),
        "cuda::atomic_ref<int> a(*pointer);\na.fetch_add(v);".into(),
        builtin("&v"),
    ];
    let reading = [
        call("int &slot = p[1];", "*p", "slot"),
        call("int a = 0, &slot = p[1];", "*p", "slot + a"),
        call("int a{0}, &slot = p[1];", "*p", "slot + a"),
        call("__shared__ int slot;\nslot = v;", "*p", "v * slot"),
        call("static int slot;\nslot += v;", "*p", "slot"),
        call("Proxy proxy{p + 1};", "*p", "proxy"),
        call("auto proxy = Proxy{p + 1};", "*p", "proxy"),
        call("for (int &v : words)", "*p", "v"),
        call("if (int &v = p[1])", "*p", "v"),
        call("auto &[v0, x] = *(int2 *)p;", "*p", "x + v0"),
        call("{ int global = 1; p[2] = global; }", "*p", "global"),
        call("", "*p", "global++"),
        call("", "*p", "SLOT"),
        call("", "*p", "(int)*p"),
        call("", "*p", "get<int>(p)"),
        call("", "*pointer", "1"),
        call("", "p[global]", "1"),
        call("", "*Holder<int>::at(p)", "1"),
        "[&v = p[1], p] {\ncuda::atomic_ref<int>(*p).fetch_add(v);\n}();".into(),
        builtin("p + 1"),
    ];
    let all = [&inert[..], &reading].concat();
    let advice = "fence=acq_rel.gpu atomic=relaxed.sys";
    let outcomes = outcomes(&format!("{LIBCU}{head}"), &all, advice);
    for (index, outcome) in outcomes.iter().enumerate() {
        let is_apart = outcome.code.contains("fence.acq_rel");
        assert_eq!(is_apart, index < inert.len(), "{}", outcome.code);
    }
}

#[test]
fn code_that_the_cpu_may_run_keeps_its_text_there() {
    let project = Project::new();
    project.write(
        "space.h",
        "#define ANYWHERE __host__ __device__\n#define ALSO __host__\n",
    );
    let head = format!(
        "{LIBCU}#include \"{}/space.h\"\n#define CALLABLE __host__ __device__\n\
         #define inlined CALLABLE inline\n#define ON_GPU __device__ __forceinline__\n\
         #ifdef __CUDACC__\n#define MAYBE __device__\n#else\n#define MAYBE\n#endif\n",
        project.root.display()
    );
    let store = "cuda::atomic_ref<int>(*p).store(1, cuda::memory_order_release);";
    let in_arm = format!("#ifdef __CUDA_ARCH__\n{store}\n#endif");
    let beside_arm = format!("#ifndef __CUDA_ARCH__\n*p = 0;\n#endif\n{store}");
    let in_lambda = format!("[=] {{\n{store}\n}}();");
    let functions = [
        ("__device__", store, true),
        ("ON_GPU", store, true),
        ("template <class T = int> __device__", &in_lambda, true),
        ("CALLABLE", &in_arm, true),
        ("CALLABLE", &beside_arm, false),
        ("CALLABLE", &in_lambda, false),
        ("inlined", store, false),
        ("ANYWHERE", store, false),
        ("ALSO __device__", store, false),
        ("MAYBE", store, false),
        ("#ifdef __CUDACC__\n__device__\n#endif\n", store, false),
        (
            "template <class T = int> constexpr __device__",
            store,
            false,
        ),
    ];
    let (mut text, mut calls) = (head, Vec::new());
    for (index, (space, body, _)) in functions.iter().enumerate() {
        text += &format!("{space} void f{index}(int *p) {{\n{body}\n}}\n");
        calls.push(format!("f{index}(p);"));
    }
    let outcomes = outcomes(&text, &calls, "store=relaxed.sys");
    for (function, outcome) in functions.iter().zip(outcomes) {
        assert_eq!(outcome.exact, function.2, "{function:?}");
    }
}

#[test]
fn an_intrinsic_in_a_function_of_unknown_space_is_edited_for_the_gpu_alone() {
    let project = Project::new();
    project.write("space.h", "#define DEVICE __device__\n");
    let text = "#include \"space.h\"\nDEVICE void f() {\n  __threadfence();\n}\n\
                __global__ void k() { f(); }\n";
    let file = project.write("a.cu", text);
    let recording = project.compile(&file, "90", false);
    let mut all = verdicts(&recording);
    advise(&mut all[0], Confidence::Safe, None, 1);
    project.apply(&make_patch(&recording, all, &project.root));
    let patched = std::fs::read_to_string(&file).unwrap();
    assert!(patched.contains("#ifdef __CUDA_ARCH__\n\n#else\n  __threadfence();\n#endif\n"));
    assert!(verdicts(&project.compile(&file, "90", true)).is_empty());
}

#[test]
fn a_cluster_scope_edit_still_builds_for_sm_80() {
    let project = Project::new();
    let text = r#"__global__ void k(int *p) {
  __threadfence();
  p[1] = atomicAdd(p, 1) + atomicExch(p + 2, 1);
  __nv_atomic_thread_fence(__NV_ATOMIC_ACQ_REL, __NV_THREAD_SCOPE_DEVICE);
  __nv_atomic_store_n(p, 1, __NV_ATOMIC_RELEASE, __NV_THREAD_SCOPE_DEVICE);
  asm volatile("red.relaxed.gpu.add.s32 [%0], 1;"
               :: "l"(p));
  asm volatile("fence.sc.gpu;");
}"#;
    let file = project.write("a.cu", text.replace('\n', "\r\n"));
    let recording = project.compile(&file, "90", false);
    let mut all = verdicts(&recording);
    for verdict in &mut all {
        let to = at(verdict.semantics.order, Scope::Cluster);
        advise(verdict, Confidence::Safe, Some(to), 1);
    }
    project.apply(&make_patch(&recording, all, &project.root));
    for (arch, scope) in [("80", Scope::Gpu), ("90", Scope::Cluster)] {
        let all = verdicts(&project.compile(&file, arch, true));
        let scopes = Vec::from_iter(all.iter().map(|verdict| verdict.semantics.scope));
        assert_eq!(scopes, [scope; 6]);
    }
}

#[test]
fn an_overload_in_another_header_keeps_a_template_from_being_edited() {
    let project = Project::new();
    let overload = "struct Pair { int a, b; };\n\
                    __device__ void atomicAdd(Pair *to, Pair by) {\n  ::atomicAdd(&to->a, by.a);\n}\n";
    project.write("pair.h", overload);
    let text = "#include \"pair.h\"\ntemplate <class T> __device__ void add(T *to) {\n  atomicAdd(to, T{1});\n}\n\
                __global__ void k(int *p, Pair *q) { add(p), add(q); }\n";
    let file = project.write("a.cu", text);
    let recording = project.compile(&file, "90", false);
    let mut all = verdicts(&recording);
    let to = at(Relaxed, Scope::Block);
    all.iter_mut()
        .for_each(|verdict| advise(verdict, Confidence::Safe, Some(to), 1));
    let patch = make_patch(&recording, all, &project.root);
    assert_eq!((patch.edited, patch.left_alone.len()), (1, 1));
    project.apply(&patch);
    project.compile(&file, "90", true);
}

#[test]
fn lines_with_more_on_them_than_the_call() {
    let head = "#include <cuda/atomic>\n#define FENCE() __threadfence()\n#define LEADER if (v)\n\
        #define BUMP() ref.fetch_add(1, cuda::memory_order_relaxed)\n#define twice(x) x; x\n\
        __device__ cuda::atomic<int> counter;\n\
        struct Gauge { __device__ int load() { return 1; } };\n\
        __device__ void use(cuda::atomic_ref<int> other) {}";
    #[rustfmt::skip]
    let rows = [
        ("  if (v) __threadfence(); else if (false) __threadfence();", "fence=none"),
        ("  atomicAdd(p, 1), atomicMax(p + 1, v);", "atomic=relaxed.block"),
        ("  atomicAdd(p, 1); __threadfence(); atomicAdd_system(p + 1, 1);", "atomic=relaxed.block fence=release.gpu"),
        ("  *p = (__threadfence(), v);", "fence=acq_rel.block"),
        ("  __threadfence(); *p = 1; FENCE();", "fence=sc.block"),
        ("  LEADER ::__threadfence();", "fence=sc.block"),
        ("  LEADER ::__threadfence();", "fence=none"),
        ("  twice(*p = v;\n    __threadfence());", "fence=sc.cluster"),
        ("  twice(__threadfence());", "fence=sc.cluster"),
        ("#if 1\n  *p = v; \\\n  __threadfence();\n#endif", "fence=none"),
        ("#if __CUDA_ARCH__ >= 900\n  __threadfence();\n#else\n  __threadfence_system();\n#endif", "fence=release.cluster"),
        ("#if __CUDA_ARCH__ >= 700\n  if (v) {\n#else\n  if (!v) {\n#endif\n  __threadfence();\n  }", "fence=none"),
        ("  if (v) counter.store(v); else *p = 1;\n  *(volatile int *)p = 2;", "fence=acq_rel.gpu"),
        ("  Gauge gauge;\n  *p = gauge.load() + counter;", "fence=none load=relaxed.sys"),
        ("  using cuda::memory_order_release, cuda::thread_scope_device;\n  cuda::atomic_ref<int, thread_scope_device>(*p).store(v, memory_order_release);", "store=relaxed.block"),
        ("  cuda::atomic_ref<int, false ? cuda::thread_scope_block : cuda::thread_scope_device>(*p).store(v, cuda::memory_order_relaxed);", "store=relaxed.block"),
        ("  cuda::atomic_ref<int> a(*p);\n  a.store(v, cuda::memory_order_relaxed);\n  use(a);", "store=relaxed.block"),
        ("  cuda::atomic_ref<int> a(*p);\n  auto b = a;\n  b.store(v, cuda::memory_order_relaxed);", "store=relaxed.block"),
        ("  cuda::atomic_ref<int> ref(*p);\n  ref.store(v, cuda::memory_order_relaxed);\n  BUMP();", "store=relaxed.block"),
    ];
    insta::assert_snapshot!(show_rows("a.cu", "90", head, &rows));
}

#[test]
fn libcu_is_named_in_full_beside_another_cuda_namespace() {
    let head = "#include <cuda/atomic>\nnamespace at::cuda {\n__device__ void f(int *p) {\n\
        ::cuda::atomic_ref<int>(*p).store(1);\n}\n__device__ void g() {\n\
        ::cuda::atomic_thread_fence(::cuda::memory_order_seq_cst);\n}\n}";
    let rows = [
        Row::new("at::cuda::f(p);", "fence=none store=relaxed.gpu"),
        Row::new("at::cuda::g();", "fence=acq_rel.gpu"),
    ];
    let outcomes = try_rows("a.cu", "90", head, &rows);
    assert!(outcomes.iter().all(|outcome| outcome.exact));
}
