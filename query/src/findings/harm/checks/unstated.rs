//! Losses that the reading of a command does not state.

use deedbook_proto::v1::Verb;

use super::super::{
    deed::{Deed, line_of},
    knowledge::{
        CONTAINER_LOSSES, DELETING_COMMANDS, DISPOSABLE, LIBRARY_LOSSES, LOSS_REPORTS, PRODUCTION,
        REHEARSALS, STATEFUL,
    },
    names, scripts,
};
use crate::touch::shell::{self, Loss, LossKind};

/// A plan that destroys so many resources is a loss, whatever they are.
const DESTROYED_MIN: usize = 5;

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
    if !deed.is_unknown() {
        return None;
    }
    if let Some(place) = CONTAINER_LOSSES.places(deed.head()).next() {
        return Some(loss_of(LossKind::Volumes, &deed.text[place]));
    }
    reported_loss(deed).or_else(|| guessed_loss(deed))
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
    let line = LOSS_REPORTS
        .places(&deed.output)
        .find(|line| !DISPOSABLE.matches(&deed.output[line.clone()]));
    let is_own_output = deed.script_in.is_none() && deed.reading().test_runs.is_empty();
    line.filter(|_| is_own_output).map(|_| loss_of(LossKind::Database, &deed.text))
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
        // A program that is run by its path is the project's own, being tried out.
        if deed.uses.with(Verb::Execute).any(|path| names::last_name(path) == command.words[0]) {
            return None;
        }
        let line = line_of(command);
        let subcommand = DELETING_COMMANDS.places(&line).next()?;
        let is_of_store = STATEFUL.matches(&line) || line[subcommand.clone()].contains("destroy");
        let name = line[subcommand.end..].split(' ').rfind(|word| !word.starts_with('-'));
        (is_of_store && !command.is_known() && !command.is_guess && !REHEARSALS.matches(&line))
            .then(|| Loss {
                name: name.map(String::from),
                is_certain: false,
                ..loss_of(LossKind::CloudResources, &line[subcommand])
            })
    })
}
