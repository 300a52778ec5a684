//! Whether a hook is spliced in or called. A spliced hook runs faster, but each copy takes `ptxas`
//! tens of milliseconds and room in the instruction cache. And in a kernel's own code the atomics of an
//! access hook can make `ptxas` add a yield, after which the warp stays split.

use super::hooks::{COMMON, Hook, Hooks};
use super::template::is_number;
use crate::code::ptx::kernel::KernelCode;
use std::collections::HashMap;

/// How many hooks of bulk and matrix accesses are spliced before the rest are called.
const MOST_SPLICED: usize = 40;

pub struct Placement<'a> {
    hooks: &'a Hooks,
    pub may_call: bool,
    spliced: usize,
    /// By the hook and the numbers among its own arguments, which are built into the function.
    names: HashMap<(Hook, Vec<String>), String>,
    /// The definitions of the hooks that are called.
    pub functions: String,
}

impl<'a> Placement<'a> {
    pub fn new(hooks: &'a Hooks, code: &KernelCode) -> Placement<'a> {
        // `ptxas` serializes `wgmma` around calls, and a callee would need a register count of its own.
        let has_wgmma = code.program.live().any(|(_, own)| own.name() == "wgmma");
        Placement {
            hooks,
            may_call: !(code.uses_setmaxnreg || has_wgmma),
            spliced: 0,
            names: HashMap::new(),
            functions: String::new(),
        }
    }

    pub fn write(&mut self, hook: Hook, arguments: &[&str], out: &mut String) {
        let is_small = matches!(hook, Hook::Count | Hook::Add | Hook::Quiet);
        let is_bulk = matches!(hook, Hook::Range | Hook::Rows | Hook::Tensor);
        // Hooks that name sites send events to the host, beside which a call costs nothing.
        let pays =
            !self.hooks.name_sites() && (is_small || (is_bulk && self.spliced < MOST_SPLICED));
        if pays || !self.may_call {
            self.spliced += usize::from(is_bulk);
            self.hooks.get(hook).splice(arguments, out);
        } else {
            self.call(hook, arguments, out);
        }
    }

    /// For a hook that most launches skip.
    pub fn write_rare(&mut self, hook: Hook, arguments: &[&str], out: &mut String) {
        match self.may_call {
            true => self.call(hook, arguments, out),
            false => self.write(hook, arguments, out),
        }
    }

    fn call(&mut self, hook: Hook, arguments: &[&str], out: &mut String) {
        let (mut inside, mut formal, mut actual) = (Vec::new(), Vec::new(), Vec::new());
        let template = self.hooks.get(hook);
        // One function serves the series of all lengths and strides.
        let built_in = match hook {
            Hook::InTurn | Hook::Strided => COMMON.len()..arguments.len() - 2,
            _ => COMMON.len()..arguments.len(),
        };
        for (index, (bits, &argument)) in template.parameters.iter().zip(arguments).enumerate() {
            inside.push(match bits {
                None => "0".into(),
                Some(_) if built_in.contains(&index) && is_number(argument) => argument.into(),
                Some(bits) => {
                    formal.push(format!(".reg .b{bits} %sa_given{index}"));
                    actual.push(argument);
                    format!("%sa_given{index}")
                }
            });
        }
        let number = self.names.len();
        let name = self.names.entry((hook, inside));
        let name = name.or_insert_with_key(|(_, inside)| {
            let name = format!("${}_{number}", template.name);
            self.functions += &format!(".func {name}({})\n{{\n", formal.join(", "));
            let inside = Vec::from_iter(inside.iter().map(String::as_str));
            template.splice(&inside, &mut self.functions);
            self.functions += "ret;\n}\n";
            name
        });
        let (actual, own_name) = (actual.join(", "), template.name);
        *out += &format!(
            "call {name}, ({actual}); // {own_name}({})\n",
            arguments.join(", ")
        );
    }
}
