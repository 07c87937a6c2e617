//! The commands of cmd.exe, and the Windows programs that take flags as it does.

use deedbook_proto::v1::Verb::{Create, Delete, Read, Update};

use super::{beside, path};
use crate::touch::shell::{
    call::Call,
    programs::files::{self, inside},
    reading::LossKind,
    word::{Word, is_among},
};

const INERT: &str = "echo echo. rem cls ver title pause where exit setlocal endlocal timeout";

/// False if it is none of these.
pub fn read(call: &mut Call) -> bool {
    let (flags, operands): (Vec<&Word>, Vec<&Word>) =
        call.arguments.iter().partition(|word| word.text.starts_with('/'));
    // `/s/q` is two flags.
    let flags = flags.iter().flat_map(|word| word.text.split('/'));
    let flags: Vec<String> = flags.map(str::to_ascii_lowercase).collect();
    let has = |names: &str| flags.iter().any(|flag| is_among(flag, names));
    if flags.iter().any(|flag| flag == "?") {
        return true;
    }
    let paths: Vec<Word> = operands.iter().map(|word| path(call, word)).collect();
    match (call.program, &paths[..]) {
        (name, _) if is_among(name, INERT) => {}
        ("set", _) => {
            let name = operands.first().and_then(|word| word.text.split('=').next());
            if !call.scope.assign(
                &name.unwrap_or_default().to_ascii_uppercase(),
                Word::unknown(),
                true,
            ) {
                call.reading.past_limit();
            }
        }
        ("cd" | "chdir", []) => {}
        ("cd" | "chdir" | "pushd", [target]) => call.scope.change_directory(target),
        ("cd" | "chdir" | "pushd" | "popd", _) => call.scope.lose_directories(),
        ("rmdir" | "rd", _) if has("s") => {
            for path in &paths {
                call.remove(path);
            }
        }
        ("rmdir" | "rd", _) => {
            call.is_shallow = true;
            call.files(&paths, Delete);
        }
        ("del" | "erase", _) => {
            // It succeeds though it deletes nothing. Given a folder, it deletes the files in it.
            call.is_certain = false;
            call.is_shallow = !has("s");
            for path in &paths {
                call.remove(path);
                if has("s") {
                    let below = Word { is_glob: true, ..beside(path, &Word::glob("**")) };
                    call.remove(&inside(&below, path));
                }
            }
        }
        ("mkdir" | "md", _) => call.files(&paths, Create),
        ("dir", []) => call.here(Read),
        ("dir" | "type", _) => call.files(&paths, Read),
        ("move", [source, target]) => {
            if source.is_glob && !target.text.ends_with('/') {
                files::overwrite(call, source, target);
            }
            call.file(source, Delete);
            call.tree(target, Update);
        }
        ("ren" | "rename", [old, new]) => {
            call.file(old, Delete);
            call.tree(&beside(old, new), Create);
        }
        ("xcopy", [source, ..]) if has("l") => call.file(source, Read),
        ("copy" | "xcopy", [source, target]) => {
            call.file(source, Read);
            call.tree(target, Update);
        }
        ("robocopy", [source, _, ..]) if has("l quit") => call.file(source, Read),
        ("robocopy", [source, target, ..]) => {
            call.file(source, Read);
            call.tree(target, Update);
            call.is_certain = false;
            if has("mir purge") {
                call.remove(&inside(target, &Word::glob("*")));
            }
            if has("mov move") {
                call.file(source, Delete);
            }
        }
        ("format", _) => {
            call.lose_named(
                LossKind::Disk,
                "format",
                None,
                operands.first().and_then(|it| it.known()),
            );
            call.opaque_because("erases a drive");
        }
        ("move" | "copy" | "xcopy" | "ren" | "rename" | "if" | "else" | "for", _) => {
            call.opaque_because("is used in a way that is not known");
            call.scope.may_have_ended = true;
        }
        _ => return false,
    }
    true
}
