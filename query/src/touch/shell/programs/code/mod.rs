//! Interpreters, and the plain file calls in Python and JavaScript that they are given.

mod evaluate;
mod library;
mod value;

pub use self::evaluate::read;
use super::table;
use crate::touch::shell::{
    call::{Call, Code, Input, Machine},
    dialect::Dialect,
    options::Options,
    word::Word,
};

const PYTHON_FLAGS: &str = "B E I O s S u q W= X= 3";
const NODE_FLAGS: &str = "code|e|eval|p|print= input-type= no-warnings test";

pub fn python(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    // All that follows the code or the module is its own.
    let at = arguments.iter().position(|word| word.is("-c") || word.is("-m"));
    let (own, more) = arguments.split_at(at.unwrap_or(arguments.len()));
    match (Options::leading(own, PYTHON_FLAGS)?.1, more) {
        ([], [flag, code, ..]) if flag.is("-c") => {
            code_or_unknown(Dialect::Python, code.known(), call)
        }
        ([], [_, command @ ..]) => {
            let module = command.first()?.known()?;
            let module = if module == "django" { "django-admin" } else { module };
            if module == "build" || module == "coverage" {
                call.routine(module);
            } else {
                table::knows(module).then_some(())?;
                let words = [&[Word::literal(module)], &command[1..]].concat();
                call.run(Code::Command(words), Machine::This);
            }
        }
        (rest, _) => script(Some(Dialect::Python), &arguments[own.len() - rest.len()..], call),
    }
    Some(())
}

pub fn node(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let (options, rest) = Options::leading(arguments, NODE_FLAGS)?;
    match options.value("code") {
        Some(code) => code_or_unknown(Dialect::JavaScript, code.known(), call),
        None if options.has("test") => call.runs_tests("node --test"),
        None => script(Some(Dialect::JavaScript), rest, call),
    }
    Some(())
}

/// An interpreter whose language is not read.
pub fn other(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    match arguments {
        [flag, code, ..] if flag.is("-e") && code.known().is_none() => call.runs_unknown_code(),
        [flag, ..] if flag.text.starts_with('-') && !flag.is("-") => {
            return table::read(name, arguments, call);
        }
        _ => script(None, arguments, call),
    }
    Some(())
}

fn code_or_unknown(dialect: Dialect, code: Option<&str>, call: &mut Call) {
    match code {
        Some(code) => call.run(Code::Source(dialect, code.into()), Machine::This),
        None => call.runs_unknown_code(),
    }
}

/// `words` are a script with its arguments. Without one, the interpreter runs its input.
fn script(dialect: Option<Dialect>, words: &[Word], call: &mut Call) {
    let Some((path, arguments)) = words.split_first().filter(|(path, _)| !path.is("-")) else {
        return match (dialect, call.input) {
            (Some(dialect), Input::Text(code)) => code_or_unknown(dialect, Some(code), call),
            _ => call.runs_unknown_code(),
        };
    };
    call.execute(path);
    match path.text.rsplit('/').next() {
        Some(name @ ("manage.py" | "artisan")) => {
            call.run(Code::Command([&[Word::literal(name)], arguments].concat()), Machine::This);
        }
        _ => call.opaque_because("runs a file that is not read"),
    }
}
