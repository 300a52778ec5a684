//! The top level of a PTX module. Function bodies are only delimited here, and parsed on demand.

use super::declaration::{self, Declaration, StateSpace};
use super::text::{self, Cursor};
use crate::code::ptx::{Error, limits};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// A PTX text, indexed by its functions and variables.
#[derive(Debug, Default)]
pub struct Module {
    /// Without comments. All ranges point into it.
    pub(crate) text: String,
    /// Major * 10 + minor.
    pub(crate) version: u32,
    /// The architecture, such as `sm_90a`, and then the options.
    pub(crate) target: Vec<String>,
    /// 90 for `sm_90` and `sm_90a`.
    pub arch: u32,
    pub(crate) address_bits: u32,
    pub(crate) pragmas: Vec<Range<usize>>,
    pub(crate) files: HashMap<u32, Arc<str>>,
    pub(crate) functions: Vec<Function>,
    pub(crate) variables: Vec<Declaration>,
    function_index: HashMap<String, usize>,
    variable_index: HashMap<String, usize>,
    aliases: HashMap<String, String>,
}

#[derive(Debug)]
pub struct Function {
    pub name: Arc<str>,
    pub is_kernel: bool,
    pub results: Option<Range<usize>>,
    pub parameters: Range<usize>,
    /// What stands between the parameters and the body, such as `.maxntid 128`.
    pub directives: Range<usize>,
    /// `None` if the module only declares the function.
    pub body: Option<Range<usize>>,
}

impl Function {
    pub fn bytes(&self) -> usize {
        self.parameters.len() + self.body.as_ref().map_or(0, Range::len)
    }
}

impl Module {
    /// Reads up to the first NUL, as the driver does.
    pub fn parse(text: &str) -> Result<Module, Error> {
        limits::TEXT_BYTES.check(text.len())?;
        let text = &text[..memchr::memchr(0, text.as_bytes()).unwrap_or(text.len())];
        let text = text::without_comments(text)?;
        let mut module = Module {
            address_bits: 32,
            ..Module::default()
        };
        let mut cursor = Cursor::new(&text, 0..text.len());
        if cursor.clone().dotted() != Some("version") {
            return Err(cursor.expected("the `.version` that opens a PTX module"));
        }
        while cursor.peek().is_some() {
            module.read_item(&mut cursor)?;
        }
        if module.target.is_empty() {
            return Err(cursor.expected("a `.target`"));
        }
        module.text = text;
        Ok(module)
    }

    /// Of its own text. 0 if there is no such kernel.
    pub fn kernel_bytes(&self, name: &str) -> usize {
        self.kernel(name).map_or(0, |it| self.functions[it].bytes())
    }

    /// The kernels that the module defines, in its order.
    pub fn kernel_names(&self) -> impl Iterator<Item = &str> {
        let kernels = self
            .functions
            .iter()
            .filter(|it| it.is_kernel && it.body.is_some());
        kernels.map(|it| &*it.name)
    }

    pub fn has_kernel(&self, name: &str) -> bool {
        self.kernel(name).is_some()
    }

    pub(crate) fn initializers(&self) -> impl Iterator<Item = &str> {
        (self.variables.iter()).filter_map(|it| Some(self.slice(it.initializer.as_ref()?)))
    }

    /// Whether some initializer, read as text, has a conversion such as `%s` or `%-8s`.
    pub(crate) fn may_print_strings(&self) -> bool {
        self.initializers().any(|data| {
            let numbers = data.split(|c: char| !c.is_ascii_digit());
            let mut in_conversion = false;
            numbers.filter(|it| !it.is_empty()).any(|number| {
                let byte = number.parse::<u8>().unwrap_or(0);
                let is_string = in_conversion && byte == b's';
                in_conversion =
                    byte == b'%' || (in_conversion && b"-+ #.*hl0123456789".contains(&byte));
                is_string
            })
        })
    }

    pub(crate) fn kernel(&self, name: &str) -> Option<usize> {
        self.defined_function(name)
            .filter(|&index| self.functions[index].is_kernel)
    }

    pub(crate) fn defined_function(&self, name: &str) -> Option<usize> {
        (self.function(name)).filter(|&index| self.functions[index].body.is_some())
    }

    pub(crate) fn function(&self, name: &str) -> Option<usize> {
        let name = self.aliases.get(name).map_or(name, String::as_str);
        self.function_index.get(name).copied()
    }

    pub(crate) fn variable(&self, name: &str) -> Option<usize> {
        self.variable_index.get(name).copied()
    }

    pub(crate) fn slice(&self, range: &Range<usize>) -> &str {
        self.text[range.clone()].trim()
    }

    fn read_item(&mut self, cursor: &mut Cursor) -> Result<(), Error> {
        if cursor.eat(b';') {
            return Ok(());
        }
        let mut is_extern = false;
        loop {
            let mut start = cursor.clone();
            match cursor.dotted() {
                Some(linkage @ ("visible" | "weak" | "common" | "extern")) => {
                    is_extern |= linkage == "extern";
                    continue;
                }
                Some("version") => self.version = read_version(cursor)?,
                Some("target") => self.read_target(cursor)?,
                Some("address_size") => self.address_bits = cursor.number()?,
                Some("file") => self.files.extend([read_file(cursor)?]),
                Some("loc") => cursor.skip_line(),
                Some("section" | "metadata_section" | "nv_intermediate_source_section") => {
                    cursor.until(b"{")?;
                    cursor.block()?;
                }
                Some("pragma") => self.pragmas.push(cursor.until(b";")?),
                Some("alias") => {
                    let names = cursor.until(b";")?;
                    let [alias, function] = text::split_list(cursor.slice(names))[..] else {
                        return Err(cursor.error("an `.alias` takes two names"));
                    };
                    self.aliases.insert(alias.into(), function.into());
                }
                Some(kind @ ("entry" | "func")) => self.read_function(cursor, kind == "entry")?,
                Some(space) if StateSpace::named(space).is_some() => {
                    *cursor = start;
                    for mut variable in declaration::read_statement(cursor)? {
                        variable.is_extern = is_extern;
                        self.add_variable(variable);
                    }
                }
                None if cursor.eat(b'@') && cursor.eat(b'@') => cursor.skip_line(),
                _ => return Err(start.expected("a function, a variable or a directive")),
            }
            return Ok(());
        }
    }

    fn read_target(&mut self, cursor: &mut Cursor) -> Result<(), Error> {
        self.target.clear();
        while self.target.is_empty() || cursor.eat(b',') {
            self.target.push(cursor.expect_name("a target")?.into());
        }
        self.target.sort_by_key(|name| arch_of(name).is_none());
        self.arch = arch_of(&self.target[0])
            .ok_or_else(|| cursor.error("the `.target` names no architecture"))?;
        Ok(())
    }

    fn add_variable(&mut self, variable: Declaration) {
        match self.variable(&variable.name) {
            Some(_) if variable.is_extern => {}
            Some(index) => self.variables[index] = variable,
            None => {
                let name = variable.name.clone();
                self.variable_index.insert(name, self.variables.len());
                self.variables.push(variable);
            }
        }
    }

    fn read_function(&mut self, cursor: &mut Cursor, is_kernel: bool) -> Result<(), Error> {
        while cursor.dotted().is_some() {
            cursor.parenthesized()?;
        }
        let results = cursor.parenthesized()?;
        let name = cursor.expect_name("a function's name")?;
        let parameters = cursor.parenthesized()?.unwrap_or(0..0);
        let start = cursor.at;
        // A `.pragma` in the header brings a semicolon of its own.
        loop {
            let piece = cursor.until(b"{;")?;
            if !cursor.slice(piece).contains(".pragma") || !cursor.eat(b';') {
                break;
            }
        }
        let function = Function {
            name: name.into(),
            is_kernel,
            results,
            parameters,
            directives: start..cursor.at,
            body: match cursor.eat(b';') {
                true => None,
                false => Some(cursor.block()?),
            },
        };
        match self.function_index.get(name) {
            Some(_) if function.body.is_none() => {}
            Some(&index) if self.functions[index].body.is_none() => {
                self.functions[index] = function
            }
            Some(_) => return Err(cursor.error(format!("{name} is defined twice"))),
            None => {
                self.function_index
                    .insert(name.into(), self.functions.len());
                self.functions.push(function);
            }
        }
        Ok(())
    }
}

fn arch_of(target: &str) -> Option<u32> {
    let number = (target.strip_prefix("sm_")).or_else(|| target.strip_prefix("compute_"))?;
    number.trim_end_matches(['a', 'f']).parse().ok()
}

fn read_version(cursor: &mut Cursor) -> Result<u32, Error> {
    let major = cursor.number()?;
    match cursor.dotted().and_then(|minor| minor.parse::<u32>().ok()) {
        Some(minor @ 0..=9) if major < 100 => Ok(major * 10 + minor),
        _ => Err(cursor.error("the `.version` is not of the form 8.6")),
    }
}

/// What follows `.file`: a number, a path or a folder and a name, and maybe a time and a size.
pub(crate) fn read_file(cursor: &mut Cursor) -> Result<(u32, Arc<str>), Error> {
    let number = cursor.number()?;
    let mut path = cursor.string()?;
    if cursor.peek() == Some(b'"') {
        let joined = std::path::Path::new(&path).join(cursor.string()?);
        path = joined.to_string_lossy().into_owned();
    }
    while cursor.eat(b',') {
        // The time need not fit 32 bits, and nothing here reads it.
        cursor.digits();
    }
    Ok((number, path.into()))
}
