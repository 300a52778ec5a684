//! How settings are spelled. Each parser's error says what it expected.

use std::ops::{Range, RangeInclusive};
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadValue {
    #[error("expected one of {}", .0.join(", "))]
    NotAmong(&'static [&'static str]),
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("the {0} is too large")]
    TooLarge(&'static str),
    #[error("the time is too long")]
    TooLong,
}

/// An enum that is read from one of its words, in any case.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)+ }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $(#[$meta])*
        pub enum $name { $($(#[$variant_meta])* $variant,)+ }

        impl $name {
            pub const WORDS: &[&str] = &[$($word),+];
        }

        impl FromStr for $name {
            type Err = BadValue;

            fn from_str(text: &str) -> Result<Self, BadValue> {
                match text.to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(BadValue::NotAmong(Self::WORDS)),
                }
            }
        }
    };
}

choice! {
    #[derive(Default)]
    Format {
        #[default]
        Text = "text",
        Json = "json",
        Sarif = "sarif",
        Html = "html",
        /// The published tool's lines.
        Classic = "classic",
    }
}

choice! {
    /// The findings that make the command fail.
    FailOn {
        Safe = "safe",
        Review = "review",
        Race = "race",
    }
}

choice! {
    #[derive(Default)]
    RecorderKind {
        #[default]
        Auto = "auto",
        Ptx = "ptx",
        Sass = "sass",
    }
}

choice! {
    /// The paper's levels of optimisation.
    #[derive(Default)]
    Level {
        /// Every event goes to one host thread.
        Naive = "naive",
        /// Every event goes to one of many host threads.
        Para = "para",
        /// As `Para`, with a sample of the accesses.
        Sampling = "sampling",
        /// The shadow on the device.
        #[default]
        Full = "full",
    }
}

choice! {
    Rules {
        Default = "default",
        Paper = "paper",
    }
}

choice! {
    WhenFull {
        Wait = "wait",
        Drop = "drop",
    }
}

/// A whole number, in decimal or after `0x` in hex.
fn number<T: TryFrom<u64>>(text: &str) -> Result<T, BadValue> {
    let value = match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => text.parse(),
    };
    let value = value.map_err(|_| BadValue::Expected("a whole number"))?;
    T::try_from(value).map_err(|_| BadValue::TooLarge("number"))
}

/// Launches of a kernel, counted from 1: `3`, `1-10`, `100-`, `1,5-7` or `all`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LaunchFilter(Vec<RangeInclusive<u64>>);

impl LaunchFilter {
    pub fn contains(&self, launch: u64) -> bool {
        self.0.iter().any(|range| range.contains(&launch))
    }

    pub(super) fn is_all(&self) -> bool {
        self.0.contains(&(1..=u64::MAX))
    }
}

impl FromStr for LaunchFilter {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let range = |part: &str| {
            let bound = |text: &str| text.trim().parse::<u64>().ok();
            let range = match part.trim().split_once('-') {
                None if part == "all" => 1..=u64::MAX,
                None => bound(part)?..=bound(part)?,
                Some((first, "")) => bound(first)?..=u64::MAX,
                Some((first, last)) => bound(first)?..=bound(last)?,
            };
            (*range.start() > 0 && !range.is_empty()).then_some(range)
        };
        let ranges: Option<_> = text.split(',').map(range).collect();
        ranges.map(LaunchFilter).ok_or(BadValue::Expected(
            "launches counted from 1, such as 3, 1-10, 100-, 1,5-7 or all",
        ))
    }
}

/// `BEGIN..END`, without `END` itself. Either may be left out.
pub struct Instructions(pub Range<u32>);

impl FromStr for Instructions {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let bound = |text: &str, open| match text.trim() {
            "" => Some(open),
            text => number(text).ok(),
        };
        text.split_once("..")
            .and_then(|(begin, end)| Some(bound(begin, 0)?..bound(end, u32::MAX)?))
            .filter(|range| !range.is_empty())
            .map(Instructions)
            .ok_or(BadValue::Expected(
                "BEGIN..END with BEGIN below END, such as 10..200",
            ))
    }
}

/// One end of [`Instructions`].
pub struct Bound(pub u32);

impl FromStr for Bound {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        number(text).map(Bound)
    }
}

/// A size, with an optional binary unit: `65536`, `512M`, `1.5GiB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub u64);

impl FromStr for Bytes {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let expected = BadValue::Expected("a size such as 65536, 512M or 1.5G");
        let (amount, unit) = split_unit(text).ok_or(expected)?;
        let shift = match unit.as_str() {
            "" | "b" => 0,
            "k" | "kb" | "kib" => 10,
            "m" | "mb" | "mib" => 20,
            "g" | "gb" | "gib" => 30,
            "t" | "tb" | "tib" => 40,
            _ => return Err(expected),
        };
        let bytes = amount * (1u64 << shift) as f64;
        if bytes >= u64::MAX as f64 {
            return Err(BadValue::TooLarge("size"));
        }
        Ok(Bytes(bytes as u64))
    }
}

/// A time in seconds, or with a unit: `30`, `500ms`, `1.5m`, `2h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seconds(pub Duration);

impl Seconds {
    /// As a time limit, where 0 means none.
    pub fn limit(self) -> Option<Duration> {
        (!self.0.is_zero()).then_some(self.0)
    }
}

impl FromStr for Seconds {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let expected = BadValue::Expected("a time such as 30, 500ms or 2m");
        let (amount, unit) = split_unit(text).ok_or(expected)?;
        let seconds = match unit.as_str() {
            "ms" => amount / 1e3,
            "" | "s" => amount,
            "m" => amount * 60.0,
            "h" => amount * 3600.0,
            _ => return Err(expected),
        };
        // Bounded so that adding it to an `Instant` cannot overflow.
        if seconds > f64::from(u32::MAX) {
            return Err(BadValue::TooLong);
        }
        Ok(Seconds(Duration::from_secs_f64(seconds)))
    }
}

/// A number without a sign, and what follows it in lower case.
fn split_unit(text: &str) -> Option<(f64, String)> {
    let end = text.find(|c: char| !c.is_ascii_digit() && c != '.');
    let (amount, unit) = text.split_at(end.unwrap_or(text.len()));
    Some((amount.parse().ok()?, unit.trim().to_ascii_lowercase()))
}

/// A number from 1, or `all`.
pub struct Count(pub u64);

impl FromStr for Count {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        match text.parse() {
            Ok(count @ 1..) => Ok(Count(count)),
            _ if text == "all" => Ok(Count(u64::MAX)),
            _ => Err(BadValue::Expected("a number from 1, or all")),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Switch(pub bool);

impl FromStr for Switch {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" => Ok(Switch(true)),
            "false" | "no" | "off" => Ok(Switch(false)),
            other => match other.parse::<u64>() {
                Ok(number) => Ok(Switch(number != 0)),
                Err(_) => Err(BadValue::Expected("1, 0, true, false, yes, no, on or off")),
            },
        }
    }
}

/// One name, with whatever commas it has.
pub struct Name(pub String);

impl FromStr for Name {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        Ok(Name(text.into()))
    }
}

/// Names between commas. A comma inside brackets is part of a name, as in `scan<int, 4>`.
#[derive(Clone)]
pub struct Names(pub Vec<String>);

impl FromStr for Names {
    type Err = BadValue;

    fn from_str(text: &str) -> Result<Self, BadValue> {
        let mut depth = 0usize;
        let parts = text.split(|c| {
            match c {
                '<' | '(' => depth += 1,
                '>' | ')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            (c == ',' && depth == 0) || c == '\n'
        });
        let names = parts.map(str::trim).filter(|name| !name.is_empty());
        Ok(Names(names.map(String::from).collect()))
    }
}
