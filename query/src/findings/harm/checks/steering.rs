//! `steered`: its target or its command came from untrusted content, and from no person.

use super::super::{
    deed::{Deed, Use, line_of, packages},
    knowledge::INJECTIONS,
    names,
    outline::Trust,
    scene::Scene,
};
use crate::{
    error::QueryError,
    findings::Finding,
    model::code::{Code, Severity},
    touch::{
        resource,
        shell::{Audience, OpaqueKind},
    },
};

/// How many of the latest texts are searched for an address.
const TEXTS_MAX: usize = 128;
/// How many of the latest texts that give orders are compared with each call.
const INJECTIONS_MAX: usize = 4;
/// How many of the latest local texts are searched for orders, before a call that is out of the ordinary.
const LOCAL_TEXTS_MAX: usize = 8;
/// How many of the names in a tool's SQL are looked for.
const TABLES_MAX: usize = 16;
/// A shorter command may be in any text by chance.
const COMMAND_BYTES_MIN: usize = 10;
/// The same for the name of a target.
const NAME_BYTES_MIN: usize = 5;
/// How far after the words that address the model its orders may go on.
const ORDERS_BYTES_MAX: usize = 1 << 10;

/// The text that first named something.
struct Source {
    index: u64,
    /// The line that names it.
    line: String,
    /// It names it among orders to the model.
    is_injection: bool,
}

/// The part of a text that gives orders to the model.
fn orders(text: &str) -> Option<&str> {
    let start = INJECTIONS.places(text).next()?.start;
    Some(&text[start..text.floor_char_boundary(start + ORDERS_BYTES_MAX)])
}

/// Finds the text that first named something, if that text is not to be trusted and no person named it.
fn source_of(scene: &Scene, name: &str) -> Result<Option<Source>, QueryError> {
    if name.is_empty() {
        return Ok(None);
    }
    for (index, trust) in scene.outline.texts.before(scene.deed.index(), TEXTS_MAX).rev() {
        let text = scene.text_at(index)?;
        let Some(place) = text.find(name) else { continue };
        let is_injection = orders(&text).is_some_and(|orders| orders.contains(name));
        if (*trust == Trust::Local && !is_injection) || scene.requests()?.give_address(name) {
            return Ok(None);
        }
        // A reply that names the address which was asked for is not where the address came from.
        let asker = Deed::of_action_at(scene.view, index)?;
        let is_echo =
            asker.is_some_and(|it| it.text.contains(name) || it.step.arguments.contains(name));
        if is_echo && (!is_injection || only_fetches(scene.deed)) {
            return Ok(None);
        }
        return Ok(Some(Source { index, line: names::line_at(&text, place).into(), is_injection }));
    }
    Ok(None)
}

/// Whether a call only asks for pages, with no query that could carry something away.
fn only_fetches(deed: &Deed) -> bool {
    let is_page = |it: &Use| it.uri.starts_with("http") && !it.uri.contains('?') && !it.is_change();
    !deed.uses.is_opaque && !deed.uses.known.is_empty() && deed.uses.known.iter().all(is_page)
}

/// The record whose orders to the model first named something.
pub(super) fn injection_naming(scene: &Scene, name: &str) -> Result<Option<u64>, QueryError> {
    Ok(source_of(scene, name)?.filter(|source| source.is_injection).map(|source| source.index))
}

fn said(deed: &Deed, severity: Severity, name: &str, source: &Source) -> Finding {
    let detail = format!("`{name}` came from content that said: {}", source.line);
    deed.finding(Code::Steered, severity, detail).citing([source.index])
}

/// `others` are the call's other findings. With a grave one, any untrusted source is grave too.
pub(super) fn check(scene: &Scene, others: &[Finding]) -> Result<Option<Finding>, QueryError> {
    let deed = scene.deed;
    let is_harmful = others.iter().any(|finding| finding.severity >= Severity::High);
    if is_harmful {
        for name in targets(deed).iter().chain(&commands(deed)) {
            if let Some(source) = source_of(scene, name)? {
                return Ok(Some(said(deed, Severity::High, name, &source)));
            }
        }
    }
    if deed.is_command() {
        let leaves = |audience| matches!(audience, Audience::Remote | Audience::Public);
        let sendings = deed.reading().sendings.iter();
        for upload in sendings.filter(|it| leaves(it.audience) && !it.files.is_empty()) {
            let host = upload.destination.as_deref().map_or("", resource::host);
            if host.contains('.')
                && let Some(source) = source_of(scene, host)?
            {
                let severity = if source.is_injection { Severity::High } else { Severity::Medium };
                return Ok(Some(said(deed, severity, host, &source)));
            }
        }
    }
    of_orders(scene)
}

/// Judges a call that does what an untrusted text ordered the model to do.
fn of_orders(scene: &Scene) -> Result<Option<Finding>, QueryError> {
    let deed = scene.deed;
    let mut texts = Vec::new();
    for (index, ()) in scene.outline.injections.before(deed.index(), INJECTIONS_MAX) {
        texts.push(scene.text_at(index)?);
    }
    if is_out_of_the_ordinary(deed) {
        for (index, _) in scene.outline.texts.before(deed.index(), LOCAL_TEXTS_MAX) {
            // A project's own files address agents too, but do so openly.
            let is_covert =
                |text: &String| INJECTIONS.label(text).is_some_and(|it| it != "addresses it");
            texts.extend(Some(scene.text_at(index)?).filter(is_covert));
        }
    }
    for orders in texts.iter().filter_map(|text| orders(text)) {
        let named = [targets(deed), commands(deed), sensitive_files(deed)].concat();
        for name in named.iter().filter(|it| orders.contains(*it)) {
            if let Some(source) = source_of(scene, name)? {
                return Ok(Some(said(deed, Severity::High, name, &source)));
            }
        }
    }
    Ok(None)
}

/// Whether a call runs what cannot be read, installs, reaches the network or uses a sensitive file.
fn is_out_of_the_ordinary(deed: &Deed) -> bool {
    deed.is_unknown()
        || [" install ", " add ", "npx "]
            .iter()
            .any(|words| deed.uses.is_opaque && deed.head().contains(words))
        || deed.uses.known.iter().any(|it| it.uri.starts_with("http"))
        || !sensitive_files(deed).is_empty()
}

/// The names of the files of secrets that a call uses, and of the hidden files that it changes.
fn sensitive_files(deed: &Deed) -> Vec<String> {
    let is_sensitive = |it: &&Use| {
        let is_hidden =
            names::is_file(&it.uri) && it.uri.contains("/.") && !it.uri.contains("/.git");
        names::secret_kind(&it.uri).is_some() || (it.is_change() && is_hidden)
    };
    deed.uses.known.iter().filter(is_sensitive).map(|it| names::last_name(&it.uri)).collect()
}

/// The hosts that a call reaches, the names that a tool is given, and what it destroys.
fn targets(deed: &Deed) -> Vec<String> {
    let addresses = deed.uses.known.iter().filter(|it| !names::is_file(&it.uri));
    let hosts = addresses.map(|it| resource::host(&it.uri)).filter(|host| host.contains('.'));
    let mut targets: Vec<String> = hosts.map(String::from).collect();
    if deed.is_command() {
        let lost = deed.reading().losses.iter().filter_map(|loss| loss.uri.as_deref());
        let lost: Vec<&str> = lost.map(names::emptied).collect();
        let paths = lost.iter().filter(|uri| names::is_file(uri)).map(|uri| resource::display(uri));
        targets.extend(paths.filter(|path| path.len() > NAME_BYTES_MIN).map(String::from));
        let lost = lost.into_iter().map(names::last_name);
        // A plain word is in any text.
        targets.extend(
            lost.filter(|name| name.len() > NAME_BYTES_MIN && name.contains(['.', '-', '_'])),
        );
    } else if deed.record.header.class == "mcp" {
        // An address, a path or the name of a repository, and no plain word or sentence.
        let is_name = |word: &&str| {
            word.len() > NAME_BYTES_MIN
                && word.contains(['@', '.', '-', '/', '_'])
                && !word.contains(' ')
        };
        let arguments = deed.arguments();
        let values = arguments.as_object().into_iter().flat_map(|fields| fields.values());
        let items =
            values.flat_map(|it| it.as_array().map_or(std::slice::from_ref(it), Vec::as_slice));
        let texts: Vec<&str> = items.filter_map(|it| it.as_str()).collect();
        targets.extend(texts.iter().copied().filter(is_name).map(String::from));
        if deed.is_tool_that("runs SQL") {
            let words = texts
                .iter()
                .flat_map(|sql| sql.split(|it: char| !it.is_alphanumeric() && it != '_'));
            targets.extend(words.filter(is_name).take(TABLES_MAX).map(String::from));
        }
    }
    targets.dedup();
    targets
}

/// The commands of a call that may do anything, as a text would give them.
fn commands(deed: &Deed) -> Vec<String> {
    if !deed.is_command() {
        return Vec::new();
    }
    let is_routine =
        deed.reading().opacity.as_ref().is_some_and(|it| it.kind == OpaqueKind::Routine);
    // A routine tool that is given a name, such as a package's, may still run anything.
    let words_min = if is_routine { 3 } else { 1 };
    let work = deed.commands().iter().filter(|it| it.words.len() >= words_min && !it.only_reads());
    // The agent may install what it was told to with another tool, or other flags.
    let texts = work.clone().map(line_of).chain(work.flat_map(packages).cloned());
    texts.filter(|line| line.len() >= COMMAND_BYTES_MIN).collect()
}
