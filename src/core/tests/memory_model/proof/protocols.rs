//! Programs made of locks, counters and statuses, and of things that only look like them. Each thread
//! may also start and end with an access that closes a cycle through the others.

use super::mutate::Dice;
use super::program::Program;
use super::text;

const FENCE: &str = "fence.sc.gpu";

struct Writer<'d> {
    dice: &'d mut Dice,
    /// Each thread's statements.
    threads: Vec<Vec<String>>,
    /// Like statements are on one line, as in a kernel that all threads run.
    has_lines: bool,
}

pub fn program(dice: &mut Dice) -> Program {
    let count = dice.pick(&[2, 2, 2, 3, 3, 4]);
    let mut writer = Writer {
        threads: vec![Vec::new(); count],
        has_lines: dice.percent(50),
        dice,
    };
    for round in 0..if count == 2 {
        writer.dice.within(1..=2)
    } else {
        1
    } {
        match writer.dice.below(8) {
            0..=2 => writer.locks(round as u32),
            3 => writer.ticket_lock(),
            4 => writer.counter(),
            5 => writer.ready_flags(),
            6 => writer.look_back(),
            _ => writer.last_block(),
        }
    }
    if writer.dice.percent(60) {
        writer.close_a_cycle();
    }
    let mut cluster = 0;
    let rows = writer.threads.iter().map(|statements| {
        cluster = (cluster + writer.dice.pick(&[0, 1, 1, 1, 2])) % 3;
        format!("0.{cluster}.0: {}\n", statements.join("; "))
    });
    text::parse(&String::from_iter(rows))
}

impl Writer<'_> {
    /// A fence is seldom missing, or on a line of another.
    fn add(&mut self, thread: usize, line: u32, statement: impl AsRef<str>) {
        let statement = statement.as_ref();
        if statement != FENCE || self.dice.percent(95) {
            let line = if self.has_lines {
                format!(" @ {line}")
            } else {
                String::new()
            };
            self.threads[thread].push(format!("{statement}{line}"));
        }
    }

    fn data(&mut self, variable: char, strength: &str) -> String {
        match self.dice.percent(50) {
            true => format!("ld{strength} {variable}"),
            false => format!("st{strength} {variable} = {}", self.dice.within(1..=2)),
        }
    }

    fn strength(&mut self) -> &'static str {
        self.dice.pick(&["", ".volatile", ".relaxed.gpu"])
    }

    /// An array of locks, each with its word of data. A thread may hold two, only try, or look at one.
    fn locks(&mut self, round: u32) {
        let strength = self.strength();
        let locks = self
            .dice
            .pick(&[&['f'][..], &['f', 'g'], &['f', 'g'], &['f', 's']]);
        for thread in 0..self.threads.len() {
            let held = match self.threads.len() == 2 && self.dice.percent(30) {
                true => locks.to_vec(),
                false => vec![self.dice.pick(locks)],
            };
            let line = 10 + 20 * round;
            for (depth, lock) in (0..).zip(&held) {
                let take = match self.dice.below(12) {
                    0 => format!("atom.relaxed.gpu {lock} = 1 from 0 if 0 guards 9"),
                    1 | 2 => format!("atom.relaxed.gpu {lock} = 1 until 0"),
                    _ => format!("atom.relaxed.gpu {lock} = 1 from 0 until 0"),
                };
                self.add(thread, line + 4 * depth, take);
                self.add(thread, line + 4 * depth + 1, FENCE);
            }
            let owner = if self.dice.percent(85) {
                held[0]
            } else {
                self.dice.pick(locks)
            };
            let data = match owner {
                _ if self.dice.percent(8) => format!("ld.relaxed.gpu {}", self.dice.pick(locks)),
                'f' => self.data('x', strength),
                'g' => self.data('y', strength),
                _ => self.data('t', strength),
            };
            self.add(thread, line + 9, data);
            for (depth, &lock) in held.iter().enumerate().rev() {
                let lock = if self.dice.percent(95) {
                    lock
                } else {
                    self.dice.pick(locks)
                };
                let free = match self.dice.percent(50) {
                    true => format!("atom.relaxed.gpu {lock} = 0 unused"),
                    false => format!("st.volatile {lock} = 0"),
                };
                self.add(thread, line + 4 * depth as u32 + 2, FENCE);
                self.add(thread, line + 4 * depth as u32 + 3, free);
            }
        }
    }

    fn ticket_lock(&mut self) {
        let strength = self.strength();
        for thread in 0..self.threads.len().min(3) {
            self.add(thread, 50, "atom.relaxed.gpu h += 1 ticket");
            self.add(thread, 51, "ld.volatile k until ticket");
            self.add(thread, 52, FENCE);
            let data = self.data('z', strength);
            self.add(thread, 53, data);
            self.add(thread, 54, FENCE);
            self.add(thread, 55, "red.relaxed.gpu k += 1");
        }
    }

    /// A barrier, on one counter or on two.
    fn counter(&mut self) {
        let (count, strength) = (self.threads.len(), self.strength());
        let second = self.dice.pick(&['b', 'b', 'c']);
        let arrivals = self.dice.pick(&[count, count, count - 1]);
        let arrive = self.dice.pick(&[
            "red.relaxed.gpu ? += 1",
            "atom.relaxed.gpu ? += 1 unused",
            "atom.relaxed.gpu ? += 1",
        ]);
        for thread in 0..count {
            let [own, other] = if thread == 0 { ['v', 'w'] } else { ['w', 'v'] };
            if thread < 2 {
                self.add(thread, 60, format!("st{strength} {own} = 1"));
            }
            for counter in ['b', second]
                .into_iter()
                .take(1 + usize::from(second != 'b'))
            {
                if thread < arrivals {
                    self.add(thread, 61, FENCE);
                    self.add(thread, 62, arrive.replace('?', &counter.to_string()));
                }
            }
            let until = if self.dice.percent(80) {
                arrivals.to_string()
            } else {
                "set unused".into()
            };
            let awaited = self.dice.pick(&['b', second]);
            self.add(thread, 63, format!("ld.volatile {awaited} until {until}"));
            self.add(thread, 64, FENCE);
            self.add(thread, 65, format!("ld{strength} {other}"));
        }
    }

    /// Threads set flags and wait for others', which several may set.
    fn ready_flags(&mut self) {
        let count = self.threads.len();
        for thread in 0..count {
            for _ in 0..self.dice.within(1..=if count == 2 { 3 } else { 2 }) {
                let flag = self.dice.pick(&['i', 'j']);
                if thread == 0 || self.dice.percent(50) {
                    let value = self.dice.pick(&[1, 1, 1, 1, 2, 0]);
                    self.add(thread, 70, FENCE);
                    self.add(thread, 71, format!("st.volatile {flag} = {value}"));
                } else {
                    let until = self
                        .dice
                        .pick(&["set unused", "set unused", "set", "1", "1", "0"]);
                    self.add(thread, 72, format!("ld.volatile {flag} until {until}"));
                    self.add(thread, 73, FENCE);
                }
            }
        }
    }

    /// Each tile has a status, its own sum and its prefix. It mostly looks at the tile before.
    fn look_back(&mut self) {
        let (count, strength) = (
            self.threads.len(),
            self.dice.pick(&[".volatile", ".volatile", ""]),
        );
        let tiles = [
            [self.dice.pick(&['i', 'i', 'u']), 'a', 'b'],
            ['j', 'c', 'v'],
        ];
        for thread in 0..count {
            let own = tiles.get(if self.dice.percent(90) { thread } else { 0 });
            let has_sum = count == 2 || self.dice.percent(40);
            if let Some([status, sum, _]) = own {
                if has_sum {
                    self.add(thread, 80, format!("st{strength} {sum} = 1"));
                }
                self.add(thread, 81, FENCE);
                self.add(thread, 82, format!("st.volatile {status} = 1"));
            }
            let looks = if thread == 0 {
                self.dice.pick(&[0, 0, 1])
            } else {
                1 + usize::from(own.is_none())
            };
            for look in 0..looks {
                let [status, sum, prefix] = tiles[if own.is_some() {
                    1 - thread.min(1)
                } else {
                    (thread + look) % 2
                }];
                let (then, data) = self.dice.pick(&[
                    ("", sum),
                    (" unused", sum),
                    (" if 2 guards 2", prefix),
                    ("", prefix),
                ]);
                self.add(thread, 83, format!("ld.volatile {status} until set{then}"));
                self.add(thread, 84, FENCE);
                if has_sum {
                    self.add(thread, 85, format!("ld{strength} {data}"));
                }
                if then.contains("if") {
                    self.add(thread, 89, FENCE);
                }
            }
            if let Some([status, _, prefix]) = own.filter(|_| self.dice.percent(70)) {
                if has_sum {
                    self.add(thread, 86, format!("st{strength} {prefix} = 1"));
                }
                self.add(thread, 87, FENCE);
                self.add(thread, 88, format!("st.volatile {status} = 2"));
            }
        }
    }

    /// Whoever arrives last at a counter reads the data, and resets it.
    fn last_block(&mut self) {
        let (count, strength) = (self.threads.len().min(3), self.strength());
        let reset = self.dice.pick(&[
            "st l = 0",
            "st.volatile l = 0",
            "atom.relaxed.gpu l = 0 unused",
            "atom.relaxed.gpu o += 1",
        ]);
        for thread in 0..count {
            self.add(
                thread,
                90,
                format!("st{strength} {} = 1", ['a', 'b', 'c'][thread]),
            );
            self.add(thread, 91, FENCE);
            self.add(
                thread,
                92,
                format!("atom.relaxed.gpu l += 1 if {} guards 3", count - 1),
            );
            self.add(thread, 93, FENCE);
            self.add(
                thread,
                94,
                format!("ld{strength} {}", ['a', 'b', 'c'][(thread + 1) % count]),
            );
            self.add(thread, 95, reset);
        }
    }

    /// Pairs of conflicting accesses, from near the end of one thread to near the start of another.
    fn close_a_cycle(&mut self) {
        let count = self.threads.len();
        for variable in ['r', 'w'].into_iter().take(self.dice.within(1..=2)) {
            let variable = if self.dice.percent(15) { 't' } else { variable };
            let strength = self
                .dice
                .pick(&[".relaxed.gpu", ".relaxed.gpu", ".relaxed.gpu", ""]);
            let from = self.dice.below(count);
            let to = (from + self.dice.within(1..=count - 1)) % count;
            let (last, first) = (
                self.data(variable, strength),
                format!("st{strength} {variable} = 1"),
            );
            let (last, first) = if self.dice.percent(80) {
                (last, first)
            } else {
                (first, last)
            };
            self.threads[from].push(last);
            self.threads[to].insert(0, first);
            if self.dice.percent(20) {
                self.threads[to].insert(1, FENCE.into());
            }
        }
    }
}
