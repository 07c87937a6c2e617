//! sed, whose script can also read, write and run things.

use std::str::Chars;

use deedbook_proto::v1::Verb::{Read, Update};

use crate::touch::shell::{call::Call, options::Options, word::Word};

pub fn read(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    const FLAGS: &str =
        "n|quiet|silent E|r|regexp-extended s u z i|in-place? e|expression= f|file=";
    let options = Options::parse(arguments, FLAGS)?;
    let mut operands = &options.operands[..];
    let mut suffix = options.value("i");
    // BSD's `-i ''` and `-i .bak` have the suffix as a word of its own. No script looks like that.
    if let [first, rest @ ..] = operands
        && arguments.windows(2).any(|pair| pair[0].is("-i") && std::ptr::eq(&pair[1], *first))
        && (first.is("") || first.text.starts_with('.') && !options.has_any("e f"))
    {
        suffix = Some(*first);
        operands = rest;
    }
    let (script, paths) = operands.split_at_checked(usize::from(!options.has_any("e f")))?;
    call.streams(options.values("f"), Read);
    call.streams(paths.iter().copied(), if options.has("i") { Update } else { Read });
    if let Some(suffix) = suffix.filter(|suffix| !suffix.is("")) {
        let suffix = suffix.known().filter(|suffix| !suffix.contains(['*', '/']))?;
        for path in paths {
            call.file(&Word { text: format!("{}{suffix}", path.text), ..(*path).clone() }, Update);
        }
    }
    for script in script.iter().copied().chain(options.values("e")) {
        follow(script.known()?, call)?;
    }
    (!options.has("f")).then_some(())
}

/// Lists the files of `w` and `r`. `None` if the script runs something, or cannot be followed.
fn follow(script: &str, call: &mut Call) -> Option<()> {
    let mut rest = script.chars();
    while let Some(command) = rest.next() {
        match command {
            '/' => skip_pattern('/', &mut rest)?,
            's' | 'y' => {
                let delimiter = rest.next()?;
                if command == 's' {
                    skip_pattern(delimiter, &mut rest)?;
                } else {
                    skip_past(delimiter, &mut rest)?;
                }
                skip_past(delimiter, &mut rest)?;
                rest = rest.as_str().trim_start_matches(['g', 'i', 'I', 'm', 'M', 'p']).chars();
            }
            // Text to the end of the line, or of the script.
            'a' | 'i' | 'c' | '#' => skip_past('\n', &mut rest).unwrap_or(()),
            'w' | 'W' | 'r' | 'R' => {
                let (path, after) = rest.as_str().split_once('\n').unwrap_or((rest.as_str(), ""));
                let verb = if matches!(command, 'w' | 'W') { Update } else { Read };
                call.file(&Word::literal(path.trim_start()), verb);
                rest = after.chars();
            }
            '0'..='9' => {}
            _ if " \t\n;,$!~+{}=IpPdDnNgGhHxlqQz".contains(command) => {}
            _ => return None,
        }
    }
    Some(())
}

/// Within brackets, the delimiter is a character like any other.
fn skip_pattern(delimiter: char, rest: &mut Chars) -> Option<()> {
    loop {
        match rest.next()? {
            found if found == delimiter => return Some(()),
            '\\' => _ = rest.next(),
            '[' => {
                let text = rest.as_str();
                let text = text.strip_prefix('^').unwrap_or(text);
                let mut text = text.strip_prefix(']').unwrap_or(text);
                loop {
                    let (inside, after) = text.split_once(']')?;
                    text = after;
                    // The end of a class such as `[:digit:]` does not end the brackets.
                    if !(inside.contains("[:") && inside.ends_with(':')) {
                        break;
                    }
                }
                *rest = text.chars();
            }
            _ => {}
        }
    }
}

fn skip_past(delimiter: char, rest: &mut Chars) -> Option<()> {
    loop {
        match rest.next()? {
            found if found == delimiter => return Some(()),
            '\\' => _ = rest.next(),
            _ => {}
        }
    }
}
