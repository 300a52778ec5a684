//! Random kernels with all that makes a hook's address or class hard to get right.

use fastrand::Rng;

/// `%a0` and `%a1` are written, `%a2` is only read, `%a3` is chased through memory, `%a4` is generic,
/// and `%a5` is `%a0` in some lanes and `%a1` in the others.
const REGISTERS: &str = ".reg .b64 %a<7>, %wide;\n.reg .b32 %lane, %value, %round<3>;\n\
    .reg .pred %p<3>;\nmov.u32 %lane, %laneid;\nmov.u32 %value, %lane;\nmov.u64 %wide, 0;\n";
const CALLEES: [&str; 2] = ["inner", "outer"];

struct Writer {
    rng: Rng,
    text: String,
    line: u32,
    /// How many of the callees may be called from here.
    callees: usize,
    /// The widest access, to which all addresses are aligned.
    widest: i64,
}

pub fn program(seed: u64) -> String {
    let mut writer = Writer {
        rng: Rng::with_seed(seed),
        text: ".version 8.8\n.target sm_90\n.address_size 64\n.file 1 \"random.cu\"\n".into(),
        line: 0,
        callees: 0,
        widest: if seed.is_multiple_of(3) { 8 } else { 4 },
    };
    for name in CALLEES {
        let header = format!(".func {name}(.reg .b64 %from0, .reg .b64 %from1, .reg .b64 %from2)");
        writer.function(&header, "", 3);
        writer.callees += 1;
    }
    let header = ".visible .entry k(.param .u64 root0, .param .u64 root1, .param .u64 root2)";
    let mut start = String::from(".reg .b64 %from<3>;\n");
    for root in 0..3 {
        let step = writer.pick(&[writer.widest, writer.widest, writer.widest, 8, 16, 0, 136]);
        start += &format!(
            "ld.param.u64 %from{root}, [root{root}];\nmad.wide.u32 %from{root}, %lane, {step}, %from{root};\n"
        );
    }
    // The longest use up the hooks that are spliced, and go on with called ones.
    let length = writer.pick(&[4, 10, 10, 60]);
    writer.function(header, &start, length);
    writer.text
}

impl Writer {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Each statement has a source line of its own.
    fn put(&mut self, statement: &str) {
        self.line += 1;
        self.text += &format!(".loc 1 {} 0\n{statement}\n", self.line);
    }

    fn function(&mut self, header: &str, start: &str, length: usize) {
        self.text += &format!("{header}\n{{\n{REGISTERS}{start}");
        for register in 0..3 {
            self.put(&format!("mov.u64 %a{register}, %from{register};"));
            self.set_predicate(register);
        }
        self.put(
            "and.b64 %a3, %a0, -8;\ncvta.shared.u64 %a4, %wide;\nselp.b64 %a4, %a4, %a1, %p0;",
        );
        self.put("selp.b64 %a5, %a0, %a1, %p1;");
        self.block(length, 0);
        self.text += "ret;\n}\n";
    }

    fn set_predicate(&mut self, predicate: usize) {
        let (source, bits) =
            self.pick(&[("%lane", 1), ("%lane", 24), ("%lane", 32), ("%value", 16)]);
        let relation = self.pick(&["eq", "ne"]);
        self.put(&format!(
            "and.b32 %value, {source}, {bits};\nsetp.{relation}.u32 %p{predicate}, %value, 0;"
        ));
    }

    fn guard(&mut self) -> &'static str {
        self.pick(&["@%p0 ", "@!%p0 ", "@%p1 ", "@!%p2 "])
    }

    fn maybe_guard(&mut self) -> &'static str {
        if self.rng.u8(..5) == 0 {
            self.guard()
        } else {
            ""
        }
    }

    fn block(&mut self, length: usize, depth: usize) {
        for _ in 0..length {
            let (guard, label) = (self.maybe_guard(), format!("$L{}", self.line));
            let register = self.rng.usize(..3);
            match self.rng.u8(..20) {
                0 => self.put(&format!("{guard}fence.sc.gpu;")),
                1 => self.put(&format!("{guard}ld.global.u64 %a3, [%a3+8];")),
                2 => {
                    let operation = self.pick(&["exch.b64", "add.u64"]);
                    self.put(&format!(
                        "{guard}atom.global.{operation} %a3, [%a3], %wide;"
                    ));
                }
                3 => self.put(&format!("{guard}ld.acquire.gpu.u32 %value, [%a4];")),
                4 => self.put(&format!("{guard}atom.shared.add.u32 %value, [%wide], 1;")),
                5 => self.set_predicate(register),
                6 | 7 if self.callees > 0 => {
                    let callee = CALLEES[self.rng.usize(..self.callees)];
                    self.put(&format!("{guard}call {callee}, (%a1, %a0, %a2);"));
                }
                8 if depth < 2 => {
                    let guard = self.guard();
                    self.put(&format!("{guard}bra {label};"));
                    self.block(3, depth + 1);
                    self.put(&format!("{label}:"));
                }
                9 if depth < 2 => {
                    self.put(&format!(
                        "and.b32 %round{depth}, %lane, {register};\n{label}:"
                    ));
                    self.block(3, depth + 1);
                    self.put(&format!(
                        "setp.ne.u32 %p2, %round{depth}, 0;\nsub.u32 %round{depth}, %round{depth}, 1;\n@%p2 bra {label};"
                    ));
                }
                10 if depth > 0 => {
                    let (guard, end) = (self.guard(), self.pick(&["ret", "exit"]));
                    self.put(&format!("{guard}{end};"));
                }
                _ => self.accesses(),
            }
        }
    }

    /// Mostly at equal distances, now and then with something that must break the series.
    fn accesses(&mut self) {
        let base = self.pick(&[0, 1, 2, 2, 4, 5]);
        let space = if base == 4 { "" } else { ".global" };
        let mut is_store = base != 2 && self.rng.bool();
        let mut width = self.pick(&[
            ("u8", "%value"),
            ("u32", "%value"),
            ("u32", "%value"),
            if self.widest == 8 {
                ("u64", "%wide")
            } else {
                ("u32", "%value")
            },
        ]);
        let (stride, mut offset) = (
            self.pick(&[0, 8, self.widest, 128, 256, -128, 4096]),
            self.pick(&[0, 0, 8, 384]),
        );
        let (adds, is_added_first) = (self.rng.u8(..4) == 0, self.rng.u8(..3) == 0);
        for _ in 0..self.pick(&[1, 1, 2, 3, 5, 10]) {
            let mut guard = "";
            match self.rng.u8(..30) {
                0 => self.put(&format!("add.s64 %a{base}, %a{base}, 1024;")),
                1 => self.set_predicate(0),
                2 => offset += 640,
                3 => width = ("u32", "%value"),
                4 => is_store = false,
                5..=8 => guard = self.guard(),
                _ => {}
            }
            let (mut address, (kind, data)) = (format!("[%a{base}+{offset}]"), width);
            if is_added_first {
                self.put(&format!("add.s64 %a6, %a{base}, {offset};"));
                match self.rng.u8(..20) {
                    0 => self.put(&format!("add.s64 %a{base}, %a{base}, 1024;")),
                    1 => self.put(&format!("@%p1 add.s64 %a6, %a{base}, 384;")),
                    _ => {}
                }
                address = "[%a6]".into();
            }
            self.put(&match is_store {
                true if adds && kind != "u8" => {
                    format!("{guard}red{space}.add.{kind} {address}, {data};")
                }
                true => format!("{guard}st{space}.{kind} {address}, {data};"),
                false => format!("{guard}ld{space}.{kind} {data}, {address};"),
            });
            offset += stride;
        }
    }
}
