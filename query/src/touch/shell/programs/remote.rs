//! ssh, scp and rsync. A file on another machine is `ssh://HOST/PATH`.

use deedbook_proto::v1::Verb::{self, Connect, Delete, Read, Update};

use super::files::inside;
use crate::touch::{
    resource,
    shell::{
        call::{Call, Code, Input, Machine},
        dialect::Dialect,
        options::Options,
        reading::{Audience, LossKind, Report, Spread},
        word::Word,
    },
};

const SSH_FLAGS: &str = "4 6 A a C f G g K k M N n q s T t V v X x Y y B= b= c= D= E= e= F= I= i= \
    J= L= l= m= O= o= P= p= Q= R= S= W= w=";
const SCP_FLAGS: &str = "3 4 6 A B C O p q R r T v c= F= i= J= l= o= P= X=";
const RSYNC_FLAGS: &str = "a|archive r|recursive v|verbose z|compress h|human-readable P progress \
    partial q|quiet u|update c|checksum l|links L|copy-links p|perms t|times o|owner g|group D H A X \
    S|sparse x|one-file-system W|whole-file i|itemize-changes m|prune-empty-dirs O no-perms \
    no-owner no-group n|dry-run stats info= inplace ignore-existing size-only force mkpath \
    delete|del|delete-before|delete-during|delete-delay|delete-after|delete-excluded \
    remove-source-files exclude= include= f|filter= exclude-from= include-from= chmod= chown= \
    e|rsh= port= timeout= bwlimit=";

pub fn ssh(_: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let (_, rest) = Options::leading(arguments, SSH_FLAGS)?;
    let (destination, rest) = rest.split_first()?;
    let (_, command) = Options::leading(rest, SSH_FLAGS)?;
    let host = destination.known().map(|it| it.trim_start_matches("ssh://"));
    let host = host.and_then(|it| it.rsplit('@').next()).unwrap_or("-");
    let uri = resource::normalise(&format!("ssh://{host}"), "");
    call.url(&uri, Connect);
    call.send("ssh", Some(uri), Audience::Remote);
    // ssh joins its words, and the other machine's shell splits them again.
    let words: Option<Vec<&str>> = command.iter().map(Word::as_script).collect();
    let script = match (words, call.input) {
        (Some(words), Input::Text(text)) if words.is_empty() => Some(text.clone()),
        (words, _) => words.map(|words| words.join(" ")),
    };
    if let Some(script) = script {
        call.run(Code::Source(Dialect::Bash, script), Machine::Host(host.into()));
    }
    call.opaque_because("runs a command on another machine");
    Some(())
}

/// `scp` and `rsync`.
pub fn copy(name: &str, arguments: &[Word], call: &mut Call) -> Option<()> {
    let is_rsync = name == "rsync";
    let options = call.options(arguments, if is_rsync { RSYNC_FLAGS } else { SCP_FLAGS })?;
    let (target, sources) = options.operands.split_last()?;
    if sources.is_empty() || is_rsync && options.has("n") {
        for place in &options.operands {
            use_place(call, place, Read);
        }
        return Some(());
    }
    call.files(options.values("exclude-from include-from"), Read);
    call.spread = Spread::Below;
    for source in sources {
        use_place(call, source, Read);
        if options.has("remove-source-files") {
            call.perhaps(|call| use_place(call, source, Delete));
        }
    }
    use_place(call, target, Update);
    if options.has("delete") {
        call.reports(Report::Rsync, remote_uri(target).or_else(|| call.locate(target)));
        // `a/` is the content of `a`, and `a` is the folder itself.
        for source in sources {
            let is_content = source.text.ends_with('/') || source.text.ends_with('.');
            let name = source.after(source.text.rfind(':').map_or(0, |at| at + 1));
            let mirror = if is_content { (*target).clone() } else { inside(target, &name) };
            let extra = inside(&mirror, &Word::glob("*"));
            call.perhaps(|call| use_place(call, &extra, Delete));
            let uri = remote_uri(&extra).or_else(|| call.locate(&extra));
            call.lose(LossKind::Files, "rsync --delete", uri);
        }
    }
    if is_remote(target) {
        call.send(name, remote_uri(target), Audience::Remote);
    }
    let runs_other = options.values("e").any(|shell| !shell.text.starts_with("ssh"))
        || !is_rsync && options.values("o").any(|option| option.text.contains("Command"));
    (!runs_other).then_some(())
}

/// Whether a colon comes before any slash, and is not that of a drive.
fn is_remote(place: &Word) -> bool {
    place.text.split_once(':').is_some_and(|(host, _)| host.len() > 1 && !host.contains('/'))
}

fn remote_uri(place: &Word) -> Option<String> {
    let (host, path) = place.known().filter(|_| is_remote(place))?.split_once(':')?;
    let url = match (path.strip_prefix(':'), path.chars().next()) {
        _ if path.starts_with("//") => place.text.replacen("scp://", "ssh://", 1),
        (Some(module), _) => format!("rsync://{host}/{module}"),
        (None, Some('/' | '~')) => format!("ssh://{host}/{path}"),
        (None, _) => format!("ssh://{host}/~/{path}"),
    };
    Some(resource::normalise(&url, ""))
}

fn use_place(call: &mut Call, place: &Word, verb: Verb) {
    match remote_uri(place) {
        Some(uri) => call.url(&uri, verb),
        None if is_remote(place) => call.opaque(),
        None => call.file(place, verb),
    }
}
