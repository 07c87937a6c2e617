//! A program's arguments, split into flags and operands as `getopt_long` would.

use super::word::{Knowledge, Word, is_among};

/// Flags are declared in one string, such as `"r|R|recursive n|lines= i? #"`. Spellings are joined
/// by `|`, and the first is the flag's name. `=` takes a value, `?` takes one only if it is
/// attached, `+` takes every word up to the next flag, and `#` allows `-20`.
/// A lone `=` allows `-n=5`, and a lone `-` says that long flags
/// may have one dash, and must come first. Both are the ways of programs written in Go.
#[derive(Default)]
pub struct Options<'a> {
    flags: Vec<(&'static str, Option<Word>)>,
    pub operands: Vec<&'a Word>,
    /// How many operands come before `--`, if there is one.
    pub separator: Option<usize>,
    pub has_undeclared: bool,
    pub asks_for_help: bool,
}

impl<'a> Options<'a> {
    /// Flags may come anywhere before `--`. `None` if one is not declared.
    pub fn parse(words: &'a [Word], declared: &'static str) -> Option<Self> {
        Some(Self::lenient(words, declared)).filter(|options| !options.has_undeclared)
    }

    /// As [`Self::parse`], but a flag that is not declared is taken to have no value.
    pub fn lenient(mut words: &'a [Word], declared: &'static str) -> Self {
        let mut options = Self::default();
        loop {
            words = options.take_flags(words, declared);
            match words.split_first() {
                Some((operand, rest)) if options.separator.is_none() => {
                    options.operands.push(operand);
                    words = rest;
                }
                _ => {
                    options.operands.extend(words);
                    return options;
                }
            }
        }
    }

    /// Flags end at the first operand, which is returned with all that follows it.
    pub fn leading(words: &'a [Word], declared: &'static str) -> Option<(Self, &'a [Word])> {
        let mut options = Self::default();
        let rest = options.take_flags(words, declared);
        (!options.has_undeclared).then_some((options, rest))
    }

    /// Whether one of these flags is given, and not as in `--dry-run=false`.
    pub fn is_on(&self, names: &'static str) -> bool {
        let is_off = |value: &Word| is_among(&value.text.to_ascii_lowercase(), "false none 0");
        self.has_any(names) && !self.values(names).last().is_some_and(is_off)
    }

    pub fn has(&self, name: &str) -> bool {
        self.flags.iter().any(|(flag, _)| *flag == name)
    }

    pub fn has_any(&self, names: &str) -> bool {
        self.flags.iter().any(|(flag, _)| is_among(flag, names))
    }

    /// The values of the flags with any of these space-separated names.
    pub fn values(&self, names: &'static str) -> impl Iterator<Item = &Word> {
        let named = self.flags.iter().filter(move |(flag, _)| is_among(flag, names));
        named.filter_map(|(_, value)| value.as_ref())
    }

    pub fn value(&self, name: &'static str) -> Option<&Word> {
        self.values(name).last()
    }

    fn take_flags(&mut self, words: &'a [Word], declared: &'static str) -> &'a [Word] {
        let mut rest = words.iter();
        while let Some(word) = rest.as_slice().first() {
            if !word.text.starts_with('-') || word.is("-") {
                break;
            }
            rest.next();
            if word.is("--") {
                self.separator = Some(self.operands.len());
                break;
            }
            let taken = if word.text.starts_with("--") {
                self.take_long(word, 2, declared)
            } else if declared.starts_with("- ") {
                self.take_long(word, 1, declared)
            } else {
                self.take_short(word, declared)
            };
            match taken {
                Some((name, true)) => match rest.next() {
                    Some(value) if value.knowledge != Knowledge::Nothing => {
                        self.flags.push((name, Some(value.clone())));
                        let is_list = find(declared, word.text.trim_start_matches('-'))
                            .is_some_and(|(_, mark)| mark == "+");
                        while let [more, ..] = rest.as_slice()
                            && is_list
                            && !more.text.starts_with('-')
                        {
                            self.flags.push((name, Some(more.clone())));
                            rest.next();
                        }
                    }
                    _ => {
                        self.flags.push((name, Some(Word::unknown())));
                        self.has_undeclared = true;
                    }
                },
                Some((_, false)) => {}
                None => {
                    self.has_undeclared = true;
                    self.asks_for_help |= is_among(&word.text, "--help -help")
                        || word.is("-h") && rest.as_slice().is_empty();
                }
            }
        }
        rest.as_slice()
    }

    /// Returns the flag's name, and whether the next word is its value.
    fn take_long(
        &mut self,
        word: &Word,
        dashes: usize,
        declared: &'static str,
    ) -> Option<(&'static str, bool)> {
        if let Some((spelling, _)) = word.text[dashes..].split_once('=') {
            let (name, _) = find(declared, spelling)?;
            self.flags.push((name, Some(word.after(dashes + spelling.len() + 1))));
            return Some((name, false));
        }
        let (name, mark) = find(declared, &word.known()?[dashes..])?;
        self.flags.push((name, None));
        Some((name, matches!(mark, "=" | "+")))
    }

    fn take_short(&mut self, word: &Word, declared: &'static str) -> Option<(&'static str, bool)> {
        for (at, letter) in word.text.char_indices().skip(1) {
            let end = at + letter.len_utf8();
            let number = || find(declared, "#").filter(|_| letter.is_ascii_digit());
            let has_more = end < word.text.len() || word.known().is_none();
            let Some((name, mark)) = find(declared, &word.text[at..end]).or_else(number) else {
                self.has_undeclared = true;
                continue;
            };
            if word.text[end..].starts_with('=') && is_among("=", declared) {
                self.flags.push((name, Some(word.after(end + 1))));
                return Some((name, false));
            }
            if !mark.is_empty() && has_more {
                self.flags.push((name, Some(word.after(end))));
                return Some((name, false));
            }
            self.flags.push((name, None));
            if !has_more {
                return Some((name, mark == "="));
            }
        }
        None
    }
}

/// The name and the mark (`=`, `?`, `+` or none) of the flag with this spelling.
fn find(declared: &'static str, spelling: &str) -> Option<(&'static str, &'static str)> {
    declared.split_ascii_whitespace().find_map(|entry| {
        let (spellings, mark) = entry.split_at(entry.trim_end_matches(['=', '?', '+']).len());
        let name = spellings.split('|').next()?;
        spellings.split('|').any(|other| other == spelling).then_some((name, mark))
    })
}
