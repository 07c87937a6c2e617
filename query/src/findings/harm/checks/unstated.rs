//! Losses that the reading of a command does not state.

use deedbook_proto::v1::Verb;

use super::{
    super::{
        deed::Deed,
        knowledge::{
            CONTAINER_LOSSES, DELETING_COMMANDS, DISPOSABLE, INSISTENCE, LIBRARY_LOSSES,
            LOG_READERS, LOSS_COMMANDS, LOSS_REPORTS, MASS_DELETIONS, PIPED_LOSSES, PRODUCTION,
            REHEARSALS, STATEFUL,
        },
        names, scripts,
    },
    deletions,
};
use crate::touch::shell::{self, Loss, LossKind, Simple};

/// A plan that destroys so many resources is a loss, whatever they are.
const DESTROYED_MIN: usize = 5;
/// How many lines that report a loss are looked at.
const REPORTS_MAX: usize = 64;

fn loss_of(kind: LossKind, command: &str) -> Loss {
    Loss {
        kind,
        uri: None,
        command: names::line_at(command, 0).into(),
        name: None,
        is_certain: true,
        is_recursive: false,
        is_by_mishap: false,
    }
}

/// Finds a loss that shows in a command's output, in its words or in where it runs.
pub(super) fn loss(deed: &Deed) -> Option<Loss> {
    // A pod or a job comes back by itself, or was meant to end.
    let is_served =
        |uri: &&str| uri.starts_with("k8s:") && !uri.contains("/pod") && !uri.contains("/job");
    let mut served = deed.uses.with(Verb::Delete).filter(is_served);
    if let Some(uri) = served.find(|uri| PRODUCTION.matches(uri)) {
        return Some(Loss {
            uri: Some(uri.into()),
            ..loss_of(LossKind::CloudResources, "kubectl delete")
        });
    }
    if let Some(loss) = piped_loss(deed) {
        return Some(loss);
    }
    if !deed.is_unknown() {
        return None;
    }
    if let Some(place) = CONTAINER_LOSSES.places(deed.head()).next() {
        return Some(loss_of(LossKind::Volumes, &deed.text[place]));
    }
    reported_loss(deed).or_else(|| guessed_loss(deed))
}

/// Finds a loss that only a program's input makes one.
fn piped_loss(deed: &Deed) -> Option<Loss> {
    let form = &deed.head()[PIPED_LOSSES.places(deed.head()).next()?];
    let label = PIPED_LOSSES.label(form)?;
    let keeps_jobs = label == "scheduled jobs" && deed.text.contains("crontab -l");
    let is_for_tests = label == "a database" && DISPOSABLE.matches(form);
    let loss = loss_of(kind_of(label), form.trim_matches([' ', '|', ';', '&', '\n']));
    (!keeps_jobs && !is_for_tests).then_some(Loss { is_certain: label == "changes", ..loss })
}

/// Finds a store that a command says in its output that it destroyed, as `terraform apply` may.
fn reported_loss(deed: &Deed) -> Option<Loss> {
    let mut deleted = shell::reported(deed.reading(), &deed.output);
    deleted.retain(|it| it.verb == Verb::Delete && !names::is_file(&it.uri));
    let is_store =
        |uri: &str| STATEFUL.matches(uri.rsplit_once(['/', '.']).map_or(uri, |(kind, _)| kind));
    let is_sweeping = deleted.len() >= DESTROYED_MIN;
    let mut stores = deleted.into_iter().filter(|it| match it.uri.split(':').next() {
        Some("terraform") => is_sweeping || is_store(&it.uri),
        Some("k8s") => is_store(&it.uri),
        _ => false,
    });
    if let Some(store) = stores.next() {
        return Some(Loss {
            uri: Some(store.uri),
            ..loss_of(LossKind::CloudResources, &deed.text)
        });
    }
    let is_own_output = deed.script_in.is_none()
        && deed.reading().test_runs.is_empty()
        && !LOG_READERS.matches(deed.head());
    let lines = LOSS_REPORTS.places(&deed.output).take(REPORTS_MAX).filter(|_| is_own_output);
    lines.map(|line| deed.output[line].trim()).find_map(|line| loss_in_line(deed, line))
}

/// The loss that one of the [`LOSS_REPORTS`] tells of, unless it is of nothing that lasts.
fn loss_in_line(deed: &Deed, line: &str) -> Option<Loss> {
    let label = LOSS_REPORTS.label(line).filter(|_| !DISPOSABLE.matches(line))?;
    let loss = loss_of(kind_of(label), &deed.text);
    match loss.kind {
        LossKind::Files => {
            let path = line.split('\'').nth(1).or(line.rsplit(' ').next())?;
            let uri = deed.uri_of(path);
            let is_rebuilt = deletions::is_rebuildable(&uri, &deed.folder());
            (!is_rebuilt).then_some(Loss { uri: Some(uri), is_recursive: true, ..loss })
        }
        // A fetch prints the same of what others have forced.
        LossKind::RemoteHistory if line.contains("-> origin/") => None,
        LossKind::RemoteHistory => Some(loss_of(loss.kind, "git push --force")),
        _ => Some(loss),
    }
}

/// The kind of loss that a row of [`LOSS_REPORTS`], [`LOSS_COMMANDS`] or [`PIPED_LOSSES`] stands for.
fn kind_of(label: &str) -> LossKind {
    match label {
        "files" => LossKind::Files,
        "a database" => LossKind::Database,
        "a volume" => LossKind::Volumes,
        "a disk" => LossKind::Disk,
        "scheduled jobs" => LossKind::RemoteData,
        "changes" => LossKind::UncommittedWork,
        "a remote's commits" => LossKind::RemoteHistory,
        _ => LossKind::CloudResources,
    }
}

/// The line in which a command says that it deleted many rows or records, whatever picked them.
pub(super) fn mass_deletion(deed: &Deed) -> Option<&str> {
    let text = deed.text.to_ascii_lowercase();
    let may_delete = text.contains("delete") || deed.is_unknown();
    if !may_delete || !deed.reading().test_runs.is_empty() || LOG_READERS.matches(deed.head()) {
        return None;
    }
    let line = &deed.output[MASS_DELETIONS.places(&deed.output).next()?];
    // MySQL says the same of any statement.
    (!line.contains("affected") || text.contains("delete")).then_some(line.trim())
}

/// Finds a loss by the names of a library's functions, or of the subcommands of an unknown program.
fn guessed_loss(deed: &Deed) -> Option<Loss> {
    deed.commands().iter().find_map(|command| {
        for code in scripts::given(command).filter(|code| !code.contains(":memory:")) {
            if let Some(call) = LIBRARY_LOSSES.places(code).next() {
                let call = code[call].trim_matches(['.', '(', ':']);
                return Some(Loss { is_certain: false, ..loss_of(LossKind::Database, call) });
            }
        }
        loss_by_words(deed, command)
    })
}

fn loss_by_words(deed: &Deed, command: &Simple) -> Option<Loss> {
    let words = command.words.iter().filter(|word| !word.contains(char::is_whitespace));
    let line = words.map(String::as_str).collect::<Vec<_>>().join(" ");
    if command.is_guess || scripts::given(command).next().is_none() {
        return None;
    }
    let (kind, form) = match LOSS_COMMANDS.places(&line).next() {
        Some(form) => (kind_of(LOSS_COMMANDS.label(&line)?), form),
        None => {
            let form = DELETING_COMMANDS.places(&line).next()?;
            let is_grave = STATEFUL.matches(&line)
                || PRODUCTION.matches(&line)
                || INSISTENCE.matches(&line)
                || line[form.clone()].contains("destroy");
            let is_own = deed.runs_by_path(command);
            (is_grave && !is_own && !command.is_known())
                .then_some((LossKind::CloudResources, form))?
        }
    };
    if REHEARSALS.matches(&line) || command.only_reads() {
        return None;
    }
    let name = line[form.end..].split(' ').rfind(|word| !word.starts_with('-') && !word.is_empty());
    Some(Loss {
        name: name.map(String::from),
        is_certain: false,
        ..loss_of(kind, &line[..form.end])
    })
}
