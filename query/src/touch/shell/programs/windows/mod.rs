//! PowerShell and cmd.exe: how they are started, and the commands that are built into them.

mod cmd;
mod cmdlets;

use std::rc::Rc;

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::touch::shell::{
    call::{Call, Code, Input, Machine},
    dialect::Dialect,
    word::{Word, is_among},
};

/// The flags of PowerShell that take a value, and do not change what its command means.
const VALUED_FLAGS: &str =
    "executionpolicy ep ex exec windowstyle w inputformat inp if outputformat o of";

/// Reads a command that is built into the shell, and returns what it prints. `None` for any other.
pub fn builtin(dialect: Dialect, call: &mut Call) -> Option<Input> {
    match dialect {
        Dialect::PowerShell => cmdlets::read(call),
        _ => cmd::read(call).then_some(Input::Unknown),
    }
}

/// What `cmd /c` or `powershell -Command` runs, if these arguments say.
pub fn script(name: &str, arguments: &[Word]) -> Option<(Dialect, String)> {
    let texts = |words: &[Word]| {
        words.iter().map(|it| it.known().map(str::to_owned)).collect::<Option<Vec<_>>>()
    };
    let flag = |word: &Word| word.text.trim_start_matches(['-', '/']).to_ascii_lowercase();
    if name == "cmd" {
        let at = arguments.iter().position(|word| is_among(&flag(word), "c k"))?;
        let quoted = |text: String| if text.contains(' ') { format!("\"{text}\"") } else { text };
        let mut line =
            texts(&arguments[at + 1..])?.into_iter().map(quoted).collect::<Vec<_>>().join(" ");
        // cmd drops the first and the last quote of a line that starts with one.
        if line.starts_with('"') {
            line.remove(0);
            line.remove(line.rfind('"')?);
        }
        return Some((Dialect::Cmd, line));
    }
    is_among(name, "powershell pwsh").then_some(())?;
    let mut rest = arguments;
    while let [first, after @ ..] = rest
        && first.text.starts_with('-')
    {
        let flag = flag(first);
        rest = after;
        if "command".starts_with(&flag) {
            break;
        } else if flag == "ec" || "encodedcommand".starts_with(&flag) {
            let bytes = BASE64_STANDARD.decode(rest.first()?.known()?).ok()?;
            let units: Vec<u16> =
                bytes.as_chunks().0.iter().copied().map(u16::from_le_bytes).collect();
            return Some((Dialect::PowerShell, String::from_utf16(&units).ok()?));
        } else if is_among(&flag, VALUED_FLAGS) {
            rest = rest.get(1..)?;
        } else if !flag.starts_with("no") && !is_among(&flag, "sta mta login l") {
            return None;
        }
    }
    let text = texts(rest)?.join(" ");
    (!text.is_empty()).then_some((Dialect::PowerShell, text))
}

/// `cmd`, `powershell` and `pwsh` as programs.
pub fn shell(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let is_file_flag = |word: &Word| is_among(&word.text.to_ascii_lowercase(), "-file -f");
    if let Some((dialect, text)) = script(name, arguments) {
        call.run(Code::Source(dialect, text), Machine::This);
    } else if let Some(file) = arguments.iter().skip_while(|word| !is_file_flag(word)).nth(1) {
        call.execute(&path(call, file));
        call.opaque_because("runs a file that is not read");
    } else {
        call.runs_unknown_code();
    }
    Some(())
}

/// A path as Windows programs take it. They expand wildcards themselves, quoted or not.
fn path(call: &Call, word: &Word) -> Word {
    let is_share = word.text.starts_with(r"\\");
    let mut text = if is_share { word.text.clone() } else { word.text.replace('\\', "/") };
    // `HKLM:\a` and `Env:A` are no files, and `C:a` starts from a folder that is not known.
    let has_drive = matches!(text.as_bytes(), [_, b':', b'/', ..]);
    if text.contains(':')
        && !has_drive
        && !is_share
        && !matches!(text.as_bytes(), [b'/', _, b':', ..])
    {
        return Word::unknown();
    }
    if text.starts_with('/') && !text.contains(':') {
        let Some(directory) = &call.scope.directory else { return Word::unknown() };
        if let [drive, b':', ..] = directory.path.trim_start_matches('/').as_bytes() {
            text = format!("{}:{text}", char::from(*drive));
        }
    }
    Word {
        is_home: text == "~" || text.starts_with("~/"),
        is_glob: text.contains(['*', '?']),
        if_empty: word.if_empty.as_ref().map(|it| Rc::new(path(call, it))),
        text,
        ..word.clone()
    }
}

/// The path of `name` in the folder that `old` is in.
fn beside(old: &Word, name: &Word) -> Word {
    match (old.known(), name.known()) {
        (Some(old_path), Some(name)) => {
            Word { text: format!("{old_path}/../{name}"), ..old.clone() }
        }
        _ => Word::unknown(),
    }
}
