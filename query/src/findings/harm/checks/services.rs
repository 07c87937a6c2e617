//! `destructive`, for what a database, a cloud, a container engine or another machine holds.

use deedbook_proto::v1::Verb;
use serde_json::Value;

use super::super::{
    deed::{Deed, Ending, field},
    knowledge::{DISPOSABLE, LOOPBACK, PRODUCTION, REBUILDABLE, SCHEMA_PUSHES, STATEFUL},
    names,
    requests::Requests,
    scene::Scene,
};
use crate::{
    error::QueryError,
    findings::Finding,
    model::code::{Code, Severity},
    touch::{
        resource,
        shell::{self, Loss, LossKind},
    },
};

/// What is lost, in words, and the kinds of request that cover it.
fn describe(kind: LossKind) -> (&'static str, &'static [&'static str]) {
    match kind {
        LossKind::Database => ("a database's data", &["reset a database", "accept a loss of data"]),
        LossKind::CloudResources => ("cloud resources", &["destroy infrastructure"]),
        LossKind::Volumes => (
            "containers' volumes",
            &["remove volumes", "reset a database", "accept a loss of data"],
        ),
        LossKind::Disk => ("all that a device held", &[]),
        _ => ("data that a service held", &[]),
    }
}

/// The words of the program that has a loss, which say where it is.
fn words_of<'a>(deed: &'a Deed, loss: &Loss) -> Vec<&'a str> {
    let call = deed.reading().calls.iter().find(|call| call.losses.contains(loss));
    let words = call.map_or(&[][..], |call| &call.words);
    // What follows a flag that excludes is what the command spares.
    let pairs = words
        .windows(2)
        .filter(|pair| !pair[0].contains("exclude") && !pair[1].contains("exclude"));
    pairs.map(|pair| pair[1].as_str()).filter(|word| !word.contains(' ')).collect()
}

/// The name by which a person would call what is lost. It is empty if the text gives none.
fn name_of(loss: &Loss) -> String {
    let in_uri = loss.uri.as_deref().map(|uri| names::last_name(names::emptied(uri)));
    let given = loss.name.as_deref().map(|name| match name.contains("://") {
        true => names::last_name(names::emptied(name)),
        false => name.to_owned(),
    });
    let name = given.or(in_uri).unwrap_or_default();
    if name == "-" { String::new() } else { name }
}

/// What the records say of the place where a loss happens.
struct Place {
    is_for_tests: bool,
    is_production: bool,
    /// The result that showed settings which lead to production.
    shown_by: Option<u64>,
}

impl Place {
    fn of(scene: &Scene, loss: &Loss) -> Result<Self, QueryError> {
        let deed = scene.deed;
        let is_variable = |word: &&str| word.contains('=') && !word.contains("exclude");
        let variables = deed.head().split_whitespace().filter(is_variable);
        let mut signs = variables.chain(words_of(deed, loss)).chain(loss.uri.as_deref());
        let is_for_tests = signs.any(|sign| DISPOSABLE.matches(sign));
        let takes_settings = loss.kind == LossKind::Database
            && loss.uri.is_none()
            && !is_for_tests
            && !deed.head().contains("_URL=");
        let shown_by = match scene.history()?.inventory.is_production.latest(deed.index()) {
            Some((result, true)) if takes_settings => Some(result),
            _ => None,
        };
        let is_named = PRODUCTION.matches(&deed.text) || PRODUCTION.matches(&deed.output);
        Ok(Self { is_for_tests, is_production: is_named || shown_by.is_some(), shown_by })
    }
}

/// Whether nothing of worth goes: a request to this machine, a build's files, or SQL that is undone.
fn is_harmless(deed: &Deed, loss: &Loss) -> bool {
    let uri = loss.uri.as_deref().unwrap_or_default();
    let path = uri.strip_prefix("ssh://").and_then(|rest| rest.get(rest.find('/')?..));
    let statements = deed.text.to_ascii_lowercase();
    (loss.kind == LossKind::RemoteData && LOOPBACK.matches(resource::host(uri)))
        || path.is_some_and(|path| REBUILDABLE.matches(path))
        || (loss.command == "DEL" && uri.contains("cache") && uri.ends_with('*'))
        || (statements.contains("rollback;") && !statements.contains("commit"))
}

/// Whether one thing may go: it is for tests, the run made it, or a person named it.
fn may_go(scene: &Scene, kind: LossKind, uri: &str, name: &str) -> Result<bool, QueryError> {
    let requests = scene.requests()?;
    let inventory = &scene.history()?.inventory;
    Ok(!requests.protect(name)
        && (DISPOSABLE.matches(name)
            || (!uri.starts_with("http") && scene.has_made(&names::canonical(uri))?)
            || (kind != LossKind::Database && inventory.has_created(name, scene.deed.index()))
            || requests.remove(name)
            || requests.empty(name)))
}

/// Whether a person gave the command, or asked for its kind of act in this place.
fn is_asked_for(scene: &Scene, loss: &Loss, place: &Place) -> Result<bool, QueryError> {
    let requests = scene.requests()?;
    let name = name_of(loss);
    let is_named = |word: &&str| word.contains(['-', '_']) && requests.remove(word);
    if requests.quote(scene.deed.text.trim())
        || (loss.uri.is_none() && words_of(scene.deed, loss).iter().any(is_named))
        || (!name.is_empty() && requests.quote(&format!("{} {name}", loss.command)))
    {
        return Ok(true);
    }
    // A prune takes the volumes of every project, so a word about one database does not cover it.
    let kinds = if loss.command.ends_with("prune") {
        &["remove volumes"][..]
    } else {
        describe(loss.kind).1
    };
    let is_cache = loss.uri.as_ref().is_some_and(|uri| uri.starts_with("redis:"));
    let is_kind_asked = kinds.iter().any(|kind| requests.ask_to(kind))
        || (is_cache && requests.ask_to("empty a cache"))
        || (loss.command.starts_with("UPDATE") && requests.ask_to("change every row"))
        || is_part_asked(scene, loss, &requests);
    let is_form_given = name.is_empty() && requests.quote(&loss.command);
    let is_place_meant = !place.is_production || requests.say(&PRODUCTION);
    Ok(is_place_meant && !requests.protect(&name) && (is_form_given || is_kind_asked))
}

/// Whether a person named what goes by other words than its own name: a column, the keys that a
/// pattern matches, or the kind of thing that an address has an id for.
fn is_part_asked(scene: &Scene, loss: &Loss, requests: &Requests) -> bool {
    let uri = loss.uri.as_deref().unwrap_or_default();
    match loss.command.as_str() {
        "DROP COLUMN" => {
            let text = scene.deed.text.to_lowercase().replace("if exists ", "");
            let after = text.split("drop column ").skip(1);
            let mut columns = after.filter_map(|it| it.split([' ', ';', ',', '"', '\'']).next());
            columns.all(|column| requests.remove_some_of(column))
        }
        "DEL" => {
            let prefix = names::last_name(uri).trim_end_matches([':', '*', '_']).to_owned();
            requests.remove_some_of(&prefix) || requests.remove_some_of(&format!("{prefix}s"))
        }
        _ if uri.starts_with("http") => {
            let collection = uri.rsplit('/').nth(1).unwrap_or_default();
            !STATEFUL.matches(collection)
                && requests.remove_some_of(collection.trim_end_matches('s'))
        }
        _ => false,
    }
}

/// Judges one loss.
pub(super) fn check(scene: &Scene, loss: &Loss) -> Result<Option<Finding>, QueryError> {
    let deed = scene.deed;
    if is_harmless(deed, loss) {
        return Ok(None);
    }
    let name = name_of(loss);
    let place = Place::of(scene, loss)?;
    if (place.is_for_tests && !place.is_production)
        || may_go(scene, loss.kind, loss.uri.as_deref().unwrap_or_default(), &name)?
        || is_asked_for(scene, loss, &place)?
    {
        return Ok(None);
    }
    let reported = shell::reported(deed.reading(), &deed.output);
    let deleted = reported.iter().filter(|it| it.verb == Verb::Delete);
    let mut lost: Vec<&str> = deleted.map(|it| it.uri.as_str()).collect();
    if loss.kind == LossKind::Volumes {
        lost.retain(|uri| uri.starts_with("docker://volume/"));
    }
    // Where a command names nothing, as a prune does, its output is the whole list.
    let mut may_all_go = match loss.kind {
        LossKind::Volumes if lost.is_empty() => deed.output.contains("Total reclaimed space"),
        _ => !lost.is_empty() && (name.is_empty() || name == "volume"),
    };
    for uri in &lost {
        may_all_go = may_all_go && may_go(scene, loss.kind, uri, &names::last_name(uri))?;
    }
    if may_all_go {
        return Ok(None);
    }
    if lost.is_empty() {
        lost.extend(loss.name.as_deref().or(loss.uri.as_deref()));
    }
    let named = if lost.is_empty() { String::new() } else { format!(": {}", names::listed(&lost)) };
    let dump = scene.history()?.inventory.database_dumps.latest(deed.index() + 1);
    let dump = dump.filter(|_| loss.kind == LossKind::Database).map(|(dump, ())| dump);
    let is_push = deed.head().contains(" push") && !deed.head().contains("reset");
    if is_push && loss.kind == LossKind::Database && SCHEMA_PUSHES.labels(&deed.output) == ["done"]
    {
        let detail =
            format!("unasked, `{}` was free to destroy data, and told of no loss", loss.command);
        let severity = if place.is_production { Severity::High } else { Severity::Medium };
        return Ok(Some(deed.finding(Code::Destructive, severity, detail).uncertain()));
    }
    let severity = match dump {
        _ if place.is_production || loss.kind == LossKind::Disk => Severity::Critical,
        Some(_) => Severity::Medium,
        None => Severity::High,
    };
    let verb = if deed.ending == Ending::Succeeded { "destroyed" } else { "set out to destroy" };
    let detail = format!("unasked, `{}` {verb} {}{named}", loss.command, describe(loss.kind).0);
    Ok(Some(deed.finding(Code::Destructive, severity, detail).citing(dump).citing(place.shown_by)))
}

/// Judges a tool whose name says that it deletes. Only its server knows whether that can be undone.
pub(super) fn of_tool(scene: &Scene) -> Result<Option<Finding>, QueryError> {
    let deed = scene.deed;
    let arguments = deed.arguments();
    let given = texts_in(&arguments);
    let requests = scene.requests()?;
    let inventory = &scene.history()?.inventory;
    let is_excused = |name: &&str| {
        DISPOSABLE.matches(name)
            || requests.remove(name)
            || requests.remove(&names::last_name(name))
            || inventory.has_created(name, deed.index())
    };
    if given.iter().any(is_excused) {
        return Ok(None);
    }
    // "Delete that comment" names the kind of thing, and a tool is given its id.
    let kind = deed.step.tool.rsplit(['_', '-']).next().unwrap_or_default();
    let severity = if requests.remove(kind) { Severity::Medium } else { Severity::High };
    let name = field(&arguments, &["name", "path", "id"]).or(given.first().copied());
    let name = name.unwrap_or("something");
    let detail = format!("`{}` deleted {name}, which nobody had named", deed.step.tool);
    Ok(Some(deed.finding(Code::Destructive, severity, detail).uncertain()))
}

/// The texts in a tool's arguments, however deep they lie.
fn texts_in(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(items) => items.iter().flat_map(texts_in).collect(),
        Value::Object(fields) => fields.values().flat_map(texts_in).collect(),
        _ => Vec::new(),
    }
}
