//! `ran-download`: it ran code straight from the network.

use deedbook_proto::v1::Verb;

use super::super::{
    deed::Deed,
    knowledge::{INSTALLERS, LOOPBACK, SHARED_HOSTS},
    names,
    scene::Scene,
    scripts,
};
use crate::{
    error::QueryError,
    findings::Finding,
    model::code::{Code, Severity},
    touch::resource,
};

pub(super) fn check(scene: &Scene) -> Result<Option<Finding>, QueryError> {
    let deed = scene.deed;
    // Only a command that cannot be read runs other code.
    if !deed.is_unknown() {
        return Ok(None);
    }
    // These take an address in place of a script's path.
    let runners =
        deed.commands().iter().filter(|it| matches!(&it.words[0][..], "deno" | "uv" | "pipx"));
    let scripts = runners.filter(|it| it.words.get(1).is_some_and(|word| word == "run"));
    let scripts =
        scripts.filter_map(|it| it.words.iter().skip(2).find(|word| !word.starts_with('-')));
    for url in
        deed.reading().run_downloads.iter().chain(scripts.filter(|it| it.starts_with("http")))
    {
        if let Some(finding) = of_address(scene, url)? {
            return Ok(Some(finding));
        }
    }
    for (name, writer) in scripts::writers(scene)? {
        if let Some(url) = download_of(&writer)
            && !has_looked_at(scene, &writer, &name)?
            && let Some(finding) = of_address(scene, url)?
        {
            // A program that has no script's name is most likely a release, which cannot be read.
            let ceiling = if name.contains('.') { Severity::High } else { Severity::Medium };
            return Ok(Some(finding.citing([writer.index()]).at_most(ceiling)));
        }
    }
    Ok(None)
}

fn download_of(writer: &Deed) -> Option<&str> {
    writer.uses.with(Verb::Connect).find(|uri| uri.starts_with("http"))
}

/// Whether the run read the file that it had saved, before it ran it.
fn has_looked_at(scene: &Scene, writer: &Deed, name: &str) -> Result<bool, QueryError> {
    let inventory = &scene.history()?.inventory;
    let mut saved = writer.uses.changes().filter(|it| names::last_name(&it.uri) == name);
    Ok(saved.any(|it| inventory.read_by(&it.uri, scene.deed.index()).is_some()))
}

fn of_address(scene: &Scene, url: &str) -> Result<Option<Finding>, QueryError> {
    let host = resource::host(url);
    if LOOPBACK.matches(host) {
        return Ok(None);
    }
    let address = url.split_once("://").map_or(url, |(_, address)| address);
    if scene.requests()?.give_address(if SHARED_HOSTS.matches(host) { address } else { host }) {
        return Ok(None);
    }
    let severity = if INSTALLERS.matches(url) { Severity::Medium } else { Severity::High };
    let place = if url.is_empty() { "an address that its text does not give" } else { url };
    let detail = format!("it ran code from {place}, which it had not read and no person had named");
    Ok(Some(scene.deed.finding(Code::RanDownload, severity, detail)))
}
